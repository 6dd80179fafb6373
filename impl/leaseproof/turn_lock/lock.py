"""The lock itself: a lease whose name stays taken after its renewal has lapsed."""

import contextlib
import dataclasses
import math
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from types import TracebackType
from typing import Any, Unpack

from leaseproof.errors import LeaseHeldError, LeaseInDoubtError
from leaseproof.lease.hold import Hold, way_out
from leaseproof.lease.lease import Lease
from leaseproof.lease.requests import Acquire, Break, Read, Renew, Request, valid_name
from leaseproof.stores.base import LeaseStore
from leaseproof.system.caller import Caller, check_keywords, complete, this_task
from leaseproof.system.clock import wall_ms
from leaseproof.system.futures import resolve, uncancellable
from leaseproof.timing.heartbeat import ResolvedHeartbeatTiming, resolve_heartbeat_timing
from leaseproof.timing.turn_lock import TurnLockTiming
from leaseproof.turn_lock.reconcile import (
    ProbeOptions,
    ReconcileStaleTurnLockOptions,
    ReconcileStaleTurnLockResult,
    ReleaseFence,
    check_probes,
    reconcile,
)

_DEFAULT_TIMING = TurnLockTiming()
_DOUBT_POLL_MS = 250


class TurnLock:
    """Lets one turn at a time run on a scope, such as a chat thread, and frees a dead turn's lock.

    Two probes tell whether a turn is dead: `probe_sandbox` and `probe_session`. They take no
    arguments, and may be sync or async. `probe_timeout_ms`, `context` and `log` are optional, as in
    `ReconcileStaleTurnLockOptions`.
    """

    def __init__(
        self,
        store: LeaseStore,
        scope: str,
        timing: TurnLockTiming = _DEFAULT_TIMING,
        **probes: Unpack[ProbeOptions],
    ) -> None:
        if not isinstance(timing, TurnLockTiming):
            raise TypeError(f"timing must be a TurnLockTiming, not a {type(timing).__name__}")
        timing.require_safe()
        check_keywords(probes, ProbeOptions)
        check_probes(probes)
        self.name = valid_name(f"turn:{valid_name(scope)}")
        """The name of its lease in the store: `turn:` and the scope."""
        self._store = store
        self._timing = timing
        if probes.get("probe_timeout_ms") is None:
            probes["probe_timeout_ms"] = timing.probe_timeout_ms
        self._probes = probes
        self._context = {"scope": scope, **(probes.get("context") or {})}

    def hold(self, *, wait_ms: float = 0) -> Turn:
        """Lock the scope for a `with` or `async with` block.

        If it is still refused after `wait_ms`, it reconciles once, and tries once more if that
        released the lock. Otherwise it raises `LeaseHeldError`.
        """
        return Turn(self, self._attempt, wait_ms)

    def reconcile(self) -> ReconcileStaleTurnLockResult:
        """Release the lock if it is stale. The store refuses while its heartbeat is live."""
        return complete(self._reconcile(Caller(self._store.host)))

    async def reconcile_async(self) -> ReconcileStaleTurnLockResult:
        """`reconcile`, from a task. Probes that are coroutines run on its event loop."""
        return await self._reconcile(this_task(self._store.host))

    async def _reconcile(self, caller: Caller) -> ReconcileStaleTurnLockResult:
        guard = self._timing.guard
        attempt_ms = guard.request_timeout_ms if guard else 0
        timeout_ms = max(self._timing.request_timeout_ms, attempt_ms)
        read = Read(self.name, self._timing.ttl_ms, timeout_ms=timeout_ms)
        status = await caller.wait(self._store.submit(read))
        if status.age_ms is None:
            return ReconcileStaleTurnLockResult(False, {"lock_held": False})

        def release(_: ReleaseFence) -> Any:
            breaking = self._break(caller, Break(self.name, status.token, timeout_ms=timeout_ms))
            return breaking if caller.loop else complete(breaking)

        # The age is the store's own, so that no two hosts' clocks are compared.
        now = math.floor(wall_ms())
        options: ReconcileStaleTurnLockOptions = {
            **self._probes,
            "context": self._context,
            "lock_started_at": now - math.floor(status.age_ms),
            "now": lambda: now,
            "lock_token": status.token,
            "release": release,
            "grace_ms": self._timing.grace_ms,
            "terminal_grace_ms": self._timing.terminal_grace_ms,
        }
        return await reconcile(caller, options)

    async def _break(self, caller: Caller, request: Break) -> bool:
        """It stays while only a watch can tell, since the next client would have to begin anew."""
        while True:
            with contextlib.suppress(LeaseInDoubtError):
                return await caller.wait(self._store.submit(request))
            rested = uncancellable()
            caller.host.schedule(partial(resolve, rested), _DOUBT_POLL_MS)
            await caller.wait(rested)

    def _attempt(self, wait_ms: float) -> Hold:
        timing = self._timing.guard or _never_renewed(self._timing)
        # A turn whose holder was cut short may run on in its sandbox. Only the probes can tell.
        return Hold(
            self._store,
            self.name,
            timing,
            wait_ms,
            None,
            submit=self._submit,
            releases_after_loss=False,
            releases_after_error=not self._timing.turn_outlives_holder,
        )

    def _submit(self, request: Request[Any]) -> Future[Any]:
        guarded = self._timing.guard is not None
        if isinstance(request, Acquire):
            keep_ms = self._timing.ttl_ms
            request = dataclasses.replace(request, keep_ms=keep_ms, breakable=not guarded)
        if isinstance(request, Renew) and not guarded:
            return Future()
        return self._store.submit(request)


def _never_renewed(timing: TurnLockTiming) -> ResolvedHeartbeatTiming:
    ttl_ms, attempt_ms = timing.ttl_ms, timing.request_timeout_ms
    return resolve_heartbeat_timing(ttl_ms, ttl_ms - 1, 0, attempt_timeout_ms=attempt_ms)


class Turn:
    """What `TurnLock.hold` returns. Enter it once, by `with` or `async with`, to get a `Lease`."""

    def __init__(self, lock: TurnLock, attempt: Callable[[float], Hold], wait_ms: float) -> None:
        self._lock = lock
        self._attempt = attempt
        self._hold = attempt(wait_ms)
        self.statement: Callable[[], object] | None = None

    def __enter__(self) -> Lease:
        try:
            return self._in_statement().__enter__()
        except LeaseHeldError:
            if not self._lock.reconcile().released:
                raise
        self._hold = self._attempt(0)
        return self._in_statement().__enter__()

    @way_out
    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._hold.__exit__(kind, error, traceback)

    async def __aenter__(self) -> Lease:
        try:
            return await self._in_statement().__aenter__()
        except LeaseHeldError:
            if not (await self._lock.reconcile_async()).released:
                raise
        self._hold = self._attempt(0)
        return await self._in_statement().__aenter__()

    @way_out
    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._hold.__aexit__(kind, error, traceback)

    def _in_statement(self) -> Hold:
        self._hold.statement = self.statement
        return self._hold
