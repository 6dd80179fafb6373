"""Each heartbeat flaw, put into the real runtime, to show that conformance can fail."""

import contextlib
import math
import sqlite3
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from leaseproof.beat import Attempt, Beat
from leaseproof.stores import ledger
from leaseproof.stores.requests import Acquire
from leaseproof.stores.sqlite import SqliteStore
from leaseproof.tenure import Tenure
from leaseproof_model.protocols.heartbeat import Flaw


def _no_watchdog(on_time: Any, beat: Beat, now: float) -> Any:
    effect = None if beat.attempt else on_time(beat, now)
    if beat.attempt:
        beat.wake_ms = math.inf
    return effect


def _single_attempt(wait: Any, beat: Beat, now: float, settled: Attempt, wait_ms: int) -> Any:
    if beat.last_error:
        return wait(beat, now, Attempt(now), beat.timing.heartbeat_interval_ms)
    return wait(beat, now, settled, wait_ms)


def _margin_only_on_a_tick(on_time: Any, beat: Beat, now: float) -> Any:
    return on_time(beat, now) if now >= beat.wake_ms else None


def _deadline_from_reply(renewed: Any, beat: Beat, now: float, attempt: Attempt, _: float) -> Any:
    if attempt is beat.attempt:
        attempt = beat.attempt = Attempt(now)
    return renewed(beat, now, attempt, math.inf)


def _release_before_stop(init: Any, tenure: Tenure, *, on_loss: Any, **rest: Any) -> None:
    init(tenure, on_loss=lambda loss: (on_loss(loss), tenure.end()), **rest)


def _silent_renewer(_: Any, beat: Beat, now: float, attempt: Attempt, error: Exception) -> None:
    if attempt is beat.attempt:
        beat.stop()


def _orphan_renewer(init: Any, tenure: Tenure, **arguments: Any) -> None:
    init(tenure, **arguments | {"work_is_alive": lambda: True})


def _client_clock_expiry(apply: Any, request: Any, row: ledger.Row, now: float) -> Any:
    if isinstance(request, Acquire) and request.lease_id != row.lease_id:
        rival_now = now + request.lease_ms / 2  # the rival's wall clock is ahead
        row = row._replace(lease_id=None) if rival_now >= row.expires_ms else row
    return apply(request, row, now)


def _store_forgets(close: Any, store: SqliteStore) -> None:
    close(store)
    with contextlib.closing(sqlite3.connect(store.path)) as connection, connection:
        connection.execute("DELETE FROM leaseproof_leases")


_PATCHES: dict[Flaw, list[tuple[object, str, Callable[..., Any]]]] = {
    Flaw.NO_WATCHDOG: [(Beat, "on_time", _no_watchdog)],
    Flaw.LATE_ABORT: [(Beat, "on_time", _margin_only_on_a_tick), (Beat, "_wait", _single_attempt)],
    Flaw.DEADLINE_FROM_REPLY: [(Beat, "on_renewed", _deadline_from_reply)],
    Flaw.RELEASE_BEFORE_STOP: [(Tenure, "__init__", _release_before_stop)],
    Flaw.SILENT_RENEWER: [(Beat, "on_error", _silent_renewer)],
    Flaw.ORPHAN_RENEWER: [(Tenure, "__init__", _orphan_renewer)],
    Flaw.SINGLE_ATTEMPT: [(Beat, "_wait", _single_attempt)],
    Flaw.CLIENT_CLOCK_EXPIRY: [(ledger, "apply", _client_clock_expiry)],
    Flaw.STORE_FORGETS: [(SqliteStore, "close", _store_forgets)],
}


@contextlib.contextmanager
def flawed_runtime(flaw: Flaw) -> Iterator[None]:
    """Affects the whole process while it lasts."""
    with contextlib.ExitStack() as patches:
        for owner, name, replacement in _PATCHES[flaw]:
            patches.enter_context(mock.patch.object(owner, name, _around(owner, name, replacement)))
        yield


def _around(owner: object, name: str, replacement: Callable[..., Any]) -> Callable[..., Any]:
    original = getattr(owner, name)
    return lambda *arguments, **keywords: replacement(original, *arguments, **keywords)
