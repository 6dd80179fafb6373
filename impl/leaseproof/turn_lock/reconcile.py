"""`reconcile_stale_turn_lock`: the shell that gives the policy its probes, clock and release."""

import inspect
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import NotRequired, TypedDict, Unpack

from leaseproof.system.caller import Caller, Job, check_keywords, complete, this_task
from leaseproof.system.clock import wall_ms
from leaseproof.system.futures import resolve, running_loop, uncancellable
from leaseproof.system.host import ThisProcess
from leaseproof.system.timers import HeartbeatTimer, log
from leaseproof.timing.heartbeat import epoch_ms, whole_ms
from leaseproof.timing.turn_lock import (
    DEFAULT_PROBE_TIMEOUT_MS,
    DEFAULT_STALE_TURN_LOCK_GRACE_MS,
    DEFAULT_TERMINAL_TURN_LOCK_GRACE_MS,
)
from leaseproof.turn_lock import policy
from leaseproof.turn_lock.mistakes import check_probe, is_mistake
from leaseproof.turn_lock.policy import (
    Diagnostics,
    StaleTurnLockSandboxProbeResult,
    StaleTurnLockSessionProbeResult,
)

_LONGEST_AGE_MS = 10 * 365 * 86_400_000
_TIMEOUT_SLICES = 20

ProbeSandbox = Callable[
    [], StaleTurnLockSandboxProbeResult | Awaitable[StaleTurnLockSandboxProbeResult]
]
ProbeSession = Callable[
    [], StaleTurnLockSessionProbeResult | Awaitable[StaleTurnLockSessionProbeResult]
]


@dataclass(frozen=True)
class ReleaseFence:
    """Which lock was judged. Release only if `lock_token` is still the held lock's."""

    observed_at: float
    """Read before any probe. Alone it is not enough: a successor can be older than it."""
    lock_started_at: float
    lock_token: object


class ProbeOptions(TypedDict):
    probe_sandbox: ProbeSandbox
    """Asks whether the turn's sandbox is running."""
    probe_session: ProbeSession
    """Asks whether the turn has ended."""
    probe_timeout_ms: NotRequired[float | None]
    """After this long with no answer, a probe has failed."""
    context: NotRequired[Mapping[str, object] | None]
    """Facts to add to what is logged."""
    log: NotRequired[Callable[[str, Diagnostics], object] | None]
    """`log(message, facts)`. The default is a warning on the `leaseproof` logger."""


class ReconcileStaleTurnLockOptions(ProbeOptions):
    """The keyword arguments of `reconcile_stale_turn_lock`."""

    lock_started_at: float
    """When the lock was taken, in milliseconds since 1970."""
    release: Callable[[ReleaseFence], bool | Awaitable[bool]]
    """Releases the lock if it is still the one that was judged, and returns whether it did."""
    lock_token: NotRequired[object]
    """What identifies the held lock. `release` gets it back in its `ReleaseFence`."""
    grace_ms: NotRequired[int | None]
    terminal_grace_ms: NotRequired[int | None]
    now: NotRequired[Callable[[], float] | None]
    """The wall clock, in milliseconds since 1970."""


@dataclass(frozen=True)
class ReconcileStaleTurnLockResult:
    """Whether a reconciliation released the lock, and the facts that it went by."""

    released: bool
    diagnostics: Diagnostics


def check_probes(probes: ProbeOptions) -> None:
    check_probe("probe_sandbox", probes["probe_sandbox"])
    check_probe("probe_session", probes["probe_session"])


def reconcile_stale_turn_lock(
    **options: Unpack[ReconcileStaleTurnLockOptions],
) -> ReconcileStaleTurnLockResult:
    """Decide whether a held lock is stale and, if so, release it.

    Each probe runs on a thread of its own, and counts as failed after `probe_timeout_ms`.
    An error from `release` propagates, and so does a probe's bug, such as a `TypeError`.
    """
    return complete(reconcile(Caller(ThisProcess()), options))


async def reconcile_stale_turn_lock_async(
    **options: Unpack[ReconcileStaleTurnLockOptions],
) -> ReconcileStaleTurnLockResult:
    """`reconcile_stale_turn_lock`, from a task. Coroutines run on its event loop."""
    return await reconcile(this_task(ThisProcess()), options)


async def reconcile(
    caller: Caller, options: ReconcileStaleTurnLockOptions
) -> ReconcileStaleTurnLockResult:
    check_keywords(options, ReconcileStaleTurnLockOptions)
    check_probes(options)
    grace_ms = whole_ms(
        "grace_ms", options.get("grace_ms"), default=DEFAULT_STALE_TURN_LOCK_GRACE_MS, least=0
    )
    terminal_grace_ms = whole_ms(
        "terminal_grace_ms",
        options.get("terminal_grace_ms"),
        default=DEFAULT_TERMINAL_TURN_LOCK_GRACE_MS,
        least=0,
    )
    timeout_ms = options.get("probe_timeout_ms")
    if timeout_ms != math.inf:
        timeout_ms = whole_ms("probe_timeout_ms", timeout_ms, default=DEFAULT_PROBE_TIMEOUT_MS)
    started_at = epoch_ms("lock_started_at", options["lock_started_at"])
    observed_at = epoch_ms("now()", (options.get("now") or wall_ms)())
    # A lock that looks decades old would be released on the first failed probe. 0 has no unit.
    if started_at and abs(observed_at - started_at) > _LONGEST_AGE_MS:
        raise ValueError(
            f"lock_started_at is {started_at} and the clock reads {observed_at}; "
            "give both in milliseconds since 1970"
        )

    evidence = policy.from_sandbox(await _ask(caller, options["probe_sandbox"], timeout_ms))
    evidence = evidence or policy.from_session(
        await _ask(caller, options["probe_session"], timeout_ms)
    )
    verdict = policy.judge(evidence, started_at, observed_at, grace_ms, terminal_grace_ms)
    fence = ReleaseFence(observed_at, started_at, options.get("lock_token"))
    released = verdict.is_stale and bool(await caller.call(options["release"], fence))
    diagnostics = verdict.diagnostics(released)
    if line := verdict.log_line(released):
        try:
            meta = {**(options.get("context") or {}), **diagnostics}
            await caller.call(options.get("log") or _warn, line, meta)
        except Exception:  # the caller must still learn that the lock was released
            log.exception("could not log: %s", line)
    return ReconcileStaleTurnLockResult(released, diagnostics)


async def _ask(caller: Caller, probe: Callable[[], object], timeout_ms: float) -> object:
    """The probe's answer, or the error that stands for it."""
    # A coroutine may need the loop that we are blocking, and would then seem to have failed.
    blocks_a_loop = caller.loop is None and running_loop() is not None

    def checked() -> object:
        answer = probe()
        if blocks_a_loop and inspect.isawaitable(answer):
            if inspect.iscoroutine(answer):
                answer.close()
            raise RuntimeError("inside an event loop, async probes need the async form")
        return answer

    answer = await _within(caller, checked, timeout_ms)
    if isinstance(answer, BaseException) and is_mistake(answer):
        answer.add_note("This is taken for a bug in the turn lock's probe, so the lock is kept.")
        raise answer
    return answer


async def _within(caller: Caller, probe: Callable[[], object], timeout_ms: float) -> object:
    if timeout_ms == math.inf:
        try:
            return await caller.call(probe)
        except Exception as error:
            return error
    job, over = Job(caller, probe), uncancellable()
    timers: list[HeartbeatTimer] = []

    def count_down(slices: int) -> None:
        """In slices, so that a pause of this process uses up only one, and fails no probe."""
        if not slices:
            resolve(over)
        elif not over.done():
            slice_ms = timeout_ms / _TIMEOUT_SLICES
            timers.append(caller.host.schedule(lambda: count_down(slices - 1), slice_ms))

    job.ended.add_done_callback(lambda _: resolve(over))
    try:
        count_down(_TIMEOUT_SLICES)
        job.start()
        await caller.wait(over)
    finally:
        resolve(over)
        timers[-1].clear()
        answered = job.ended.done()
        job.cancel()
    if not answered:
        return TimeoutError(f"no answer within {timeout_ms} ms")
    return job.ended.exception() or job.ended.result()


def _warn(message: str, meta: Diagnostics) -> None:
    log.warning("%s %r", message, meta)
