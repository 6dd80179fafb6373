"""Each flaw that is ours to make, put into the real runtime, to show that conformance can fail."""

import contextlib
import dataclasses
import math
import sqlite3
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from leaseproof.lease.heartbeat import Attempt, Heartbeat
from leaseproof.lease.owner import Owner
from leaseproof.stores import ledger
from leaseproof.stores.requests import Acquire, Break, Release
from leaseproof.stores.sqlite import SqliteStore
from leaseproof.supervisor import stamps
from leaseproof.supervisor.shift import Effect, Phase, Shift
from leaseproof.turn_lock import policy


def _no_watchdog(on_time: Any, heartbeat: Heartbeat, now: float) -> Any:
    effect = None if heartbeat.attempt else on_time(heartbeat, now)
    if heartbeat.attempt:
        heartbeat.wake_ms = math.inf
    return effect


def _single_attempt(
    wait: Any, heartbeat: Heartbeat, now: float, settled: Attempt, wait_ms: int
) -> Any:
    if heartbeat.last_error:
        return wait(heartbeat, now, Attempt(now), heartbeat.timing.heartbeat_interval_ms)
    return wait(heartbeat, now, settled, wait_ms)


def _margin_only_on_a_tick(on_time: Any, heartbeat: Heartbeat, now: float) -> Any:
    return on_time(heartbeat, now) if now >= heartbeat.wake_ms else None


def _deadline_from_reply(
    renewed: Any, heartbeat: Heartbeat, now: float, attempt: Attempt, _: float
) -> Any:
    if attempt is heartbeat.attempt:
        attempt = heartbeat.attempt = Attempt(now)
    return renewed(heartbeat, now, attempt, math.inf)


def _release_before_stop(init: Any, owner: Owner, *, on_loss: Any, **rest: Any) -> None:
    init(owner, on_loss=lambda loss: (on_loss(loss), owner.end()), **rest)


def _silent_renewer(
    _: Any, heartbeat: Heartbeat, now: float, attempt: Attempt, error: Exception
) -> None:
    if attempt is heartbeat.attempt:
        heartbeat.stop()


def _orphan_renewer(init: Any, owner: Owner, **arguments: Any) -> None:
    init(owner, **arguments | {"work_is_alive": lambda: True})


def _client_clock_expiry(apply: Any, request: Any, row: ledger.Row, now: float) -> Any:
    if isinstance(request, Acquire) and request.lease_id != row.lease_id:
        rival_now = now + request.lease_ms / 2  # the rival's wall clock is ahead
        row = row._replace(lease_id=None) if rival_now >= row.expires_ms else row
    return apply(request, row, now)


def _store_forgets(close: Any, store: SqliteStore) -> None:
    close(store)
    with contextlib.closing(sqlite3.connect(store.path)) as connection, connection:
        connection.execute("UPDATE leaseproof_leases SET lease_id = NULL, token = 0, keep_ms = 0")


def _release_on_timeout(on_time: Any, shift: Shift, now: float) -> Any:
    effects = on_time(shift, now)
    return (*effects, Effect.RELEASE) if Effect.STOP_TICK in effects else effects


def _unbounded_tick(on_time: Any, shift: Shift, now: float) -> Any:
    if shift.phase is Phase.TICKING:
        shift.wake_ms = shift.deadline_ms = math.inf
    return on_time(shift, now)


def _release_anybodys(apply: Any, request: Any, row: ledger.Row, now: float) -> Any:
    if isinstance(request, Release) and row.lease_id:
        request = dataclasses.replace(request, lease_id=row.lease_id)
    return apply(request, row, now)


def _token_reset(freed: Any, row: ledger.Row) -> Any:
    return freed(row)._replace(token=0)


def _future_stamp(read: Any, loop: Any, env: Any, at: Any, now: float, *window: float) -> Any:
    return read(loop, env, at and min(at, now), now, *window)


def _no_terminal_grace(judge: Any, *arguments: Any) -> Any:
    return judge(*arguments[:-1], 0)


def _no_fence(apply: Any, request: Any, row: ledger.Row, now: float) -> Any:
    if isinstance(request, Break):
        request = dataclasses.replace(request, token=row.token)
    return apply(request, row, now)


def _age_overrides_live(judge: Any, evidence: Any, *arguments: Any) -> Any:
    aged = judge(dataclasses.replace(evidence, session="unreachable"), *arguments)
    return aged if aged.is_stale and evidence.session == "live" else judge(evidence, *arguments)


RUNTIME_FLAWS: dict[str, list[tuple[object, str, Callable[..., Any]]]] = {
    "no-watchdog": [(Heartbeat, "on_time", _no_watchdog)],
    "late-abort": [
        (Heartbeat, "on_time", _margin_only_on_a_tick),
        (Heartbeat, "_wait", _single_attempt),
    ],
    "deadline-from-reply": [(Heartbeat, "on_renewed", _deadline_from_reply)],
    "release-before-stop": [(Owner, "__init__", _release_before_stop)],
    "silent-renewer": [(Heartbeat, "on_error", _silent_renewer)],
    "orphan-renewer": [(Owner, "__init__", _orphan_renewer)],
    "single-attempt": [(Heartbeat, "_wait", _single_attempt)],
    "client-clock-expiry": [(ledger, "apply", _client_clock_expiry)],
    "store-forgets": [(SqliteStore, "close", _store_forgets)],
    "release-on-timeout": [(Shift, "on_time", _release_on_timeout)],
    "unbounded-tick": [(Shift, "on_time", _unbounded_tick)],
    "release-toctou": [(ledger, "apply", _release_anybodys)],
    "token-reset": [(ledger.Row, "freed", _token_reset)],
    "future-stamp": [(stamps, "attendance", _future_stamp)],
    "no-terminal-grace": [(policy, "judge", _no_terminal_grace)],
    "no-fence": [(ledger, "apply", _no_fence)],
    "age-overrides-live": [(policy, "judge", _age_overrides_live)],
}


@contextlib.contextmanager
def flawed_runtime(flaw: str) -> Iterator[None]:
    """Affects the whole process while it lasts."""
    with contextlib.ExitStack() as patches:
        for owner, name, replacement in RUNTIME_FLAWS[flaw]:
            patches.enter_context(mock.patch.object(owner, name, _around(owner, name, replacement)))
        yield


def _around(owner: object, name: str, replacement: Callable[..., Any]) -> Callable[..., Any]:
    original = getattr(owner, name)
    return lambda *arguments, **keywords: replacement(original, *arguments, **keywords)
