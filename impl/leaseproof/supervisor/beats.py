"""`run_supervisor_beat` and `run_loop_supervisor`: list the loops, work on all at once, rest."""

import contextlib
import itertools
import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Unpack

from leaseproof.errors import StoreError, describe
from leaseproof.lease.requests import valid_text
from leaseproof.passwords import refuse_password
from leaseproof.stores.base import LeaseStore
from leaseproof.supervisor.attendance import Loop, is_eligible, is_frozen
from leaseproof.supervisor.registry import list_loops
from leaseproof.supervisor.root import Root, open_store
from leaseproof.supervisor.shift import Shift
from leaseproof.supervisor.ticks import RunTick
from leaseproof.supervisor.worker import Setup, ShiftWorker
from leaseproof.system.caller import Caller, check_keywords, complete, this_task
from leaseproof.system.clock import wall_ms
from leaseproof.system.futures import resolve, uncancellable
from leaseproof.system.host import ThisProcess
from leaseproof.system.timers import log
from leaseproof.timing.supervisor import SupervisorTimingInput, resolve_supervisor_timing

_SIGNAL_POLL_MS = 50
_DOUBT_POLL_MS = 250
_LONGEST_HOLDER_BYTES = 1024


class LoopError(NamedTuple):
    """A loop that failed in a beat, and why."""

    loop_id: str
    """Empty if the loops could not even be listed."""
    error: str


@dataclass(frozen=True)
class SupervisorBeatSummary:
    """What one beat did. A beat is one pass over all the loops."""

    ticked: list[str] = field(default_factory=list)
    """The ids of the loops whose tick succeeded."""
    skipped_locked: list[str] = field(default_factory=list)
    """Another supervisor is ticking these, or has done so within its interval."""
    errored: list[LoopError] = field(default_factory=list)
    frozen: bool = False
    """The kill-switch `H2A_LOOP_AUTOTICK_OFF` was on, so nothing was ticked."""


class Signal(Protocol):
    """A `threading.Event` or an `asyncio.Event`."""

    def is_set(self) -> bool: ...


class LoopSupervisorOptions(SupervisorTimingInput, total=False):
    """The keyword arguments of `run_supervisor_beat` and `run_loop_supervisor`."""

    signal: Signal | None
    """A `threading.Event` or `asyncio.Event`. Once it is set, no tick starts and running ones are
    told to stop."""
    max: int | None
    """Stop after this many beats."""
    now: Callable[[], float] | None
    """The wall clock for stamps. Leases and timeouts never use it."""
    env: Mapping[str, str] | None
    """Where the kill-switch is read. The default is `os.environ`."""
    holder: str | None
    """This supervisor's name in stamps. The default is the host's name and the process id."""
    store: LeaseStore | None
    """For supervisors on several hosts. The default is a SQLite file under the root."""
    run_tick_fn: RunTick | None
    """`f(root, loop_id)`, sync or async, run in place of each loop's own command or call. It also
    gets those of `fencing_token`, `signal`, `write` and `execute` that it has keywords for."""
    on_beat: Callable[[SupervisorBeatSummary], object] | None
    """Called with the summary of each beat of `run_loop_supervisor`."""


def run_supervisor_beat(
    root: Root, **options: Unpack[LoopSupervisorOptions]
) -> SupervisorBeatSummary:
    """Tick every eligible loop whose lease is free. A loop's failure goes into `errored`."""
    return complete(Supervisor(root, Caller(ThisProcess()), options).beat_once())


async def run_supervisor_beat_async(
    root: Root, **options: Unpack[LoopSupervisorOptions]
) -> SupervisorBeatSummary:
    """`run_supervisor_beat`, from a task. Ticks that are coroutines run on its event loop."""
    return await Supervisor(root, this_task(ThisProcess()), options).beat_once()


def run_loop_supervisor(root: Root, **options: Unpack[LoopSupervisorOptions]) -> int:
    """Run beats until `signal` is set, or `max` times. Returns the number of beats.

    A beat ticks every eligible loop under `root` whose lease is free. `interval_ms` passes between
    the end of one beat and the next.
    """
    return complete(Supervisor(root, Caller(ThisProcess()), options).run())


async def run_loop_supervisor_async(root: Root, **options: Unpack[LoopSupervisorOptions]) -> int:
    """`run_loop_supervisor`, from a task. Ticks that are coroutines run on its event loop."""
    return await Supervisor(root, this_task(ThisProcess()), options).run()


class Supervisor:
    def __init__(
        self,
        root: Root,
        caller: Caller,
        options: LoopSupervisorOptions,
        open_store: Callable[[Root], LeaseStore] = open_store,
    ) -> None:
        check_keywords(options, LoopSupervisorOptions)
        env, holder = options.get("env"), options.get("holder")
        holder = holder or f"{socket.gethostname()}:{os.getpid()}"
        self._setup = Setup(
            root=refuse_password("the root", root),
            caller=caller,
            timing=resolve_supervisor_timing(options),
            holder=refuse_password(
                "holder", valid_text("holder", holder, 1, _LONGEST_HOLDER_BYTES)
            ),
            env=os.environ if env is None else env,
            wall_ms=options.get("now") or wall_ms,
            run_tick_fn=options.get("run_tick_fn"),
            is_draining=self._is_draining,
        )
        self._options = options
        self._expects_one_loop = options.get("loops") == 1
        self._open_store = open_store
        self._store = options.get("store")
        if not isinstance(self._store, LeaseStore | None):
            raise TypeError("store must come from leaseproof.connect(url)")
        self._lock = threading.Lock()
        self._workers: set[ShiftWorker] = set()
        self._rested: Future[None] = uncancellable()
        self._ended = False

    async def beat_once(self) -> SupervisorBeatSummary:
        with self._running():
            return await self._beat(is_last=True)

    async def run(self) -> int:
        caller, most, beats = self._setup.caller, self._options.get("max"), 0

        def goes_on() -> bool:
            return not self._is_draining() and (most is None or beats < most)

        with self._running():
            while goes_on():
                summary = await self._beat(is_last=beats + 1 == most)
                beats += 1
                with self._resting(self._setup.timing.interval_ms * goes_on()) as rested:
                    # on_beat's time is part of the interval.
                    if on_beat := self._options.get("on_beat"):
                        try:
                            await caller.call(on_beat, summary)
                        except Exception:
                            log.exception("on_beat failed")
                    if goes_on():
                        await caller.wait(rested)
        return beats

    @contextlib.contextmanager
    def _resting(self, rest_ms: int) -> Iterator[Future[None]]:
        rested = self._rested = uncancellable()
        with contextlib.ExitStack() as timers:
            if rest_ms:
                host = self._setup.caller.host
                timers.callback(host.schedule(lambda: resolve(rested), rest_ms).clear)
            else:
                resolve(rested)
            yield rested

    async def _beat(self, is_last: bool) -> SupervisorBeatSummary:
        setup, summary = self._setup, SupervisorBeatSummary()
        if is_frozen(setup.env):
            return SupervisorBeatSummary(frozen=True)
        try:
            listed = list_loops(setup.root)
        except OSError as error:
            return SupervisorBeatSummary(errored=[LoopError("", describe(error))])
        summary.errored.extend(LoopError(*each) for each in listed if not isinstance(each, Loop))
        loops = [each for each in listed if isinstance(each, Loop) and is_eligible(each, setup.env)]
        if self._expects_one_loop and len(loops) > 1:
            self._expects_one_loop = False
            log.warning(
                "the timing has loops = 1 and there are %d, so false alarms are not ruled out; "
                "raise loops in [supervisor], and run `leaseproof check`",
                len(loops),
            )
        try:
            shifts = await self._work_on(loops)
            if is_last:
                await self._wait_out_doubts(loops, shifts)
        except StoreError as error:
            summary.errored.extend(LoopError(loop.id, describe(error)) for loop in loops)
            return summary
        for loop_id, shift in sorted(shifts.items()):
            match shift.outcome:
                case "ticked":
                    summary.ticked.append(loop_id)
                case "locked" if shift.doubt:
                    summary.errored.append(LoopError(loop_id, shift.doubt))
                case "locked":
                    summary.skipped_locked.append(loop_id)
                case "errored":
                    summary.errored.append(LoopError(loop_id, shift.error))
        return summary

    async def _wait_out_doubts(self, loops: Sequence[Loop], shifts: dict[str, Shift]) -> None:
        """No later beat will ask again, and a new process would have to begin its wait anew."""
        for asked_before in itertools.count():
            loops = [loop for loop in loops if loop.id in shifts and shifts[loop.id].doubt]
            if not loops or self._is_draining():
                return
            if not asked_before:
                log.warning("waiting, since %s", shifts[loops[0].id].doubt)
            with self._resting(_DOUBT_POLL_MS) as rested:
                await self._setup.caller.wait(rested)
            shifts |= await self._work_on(loops)

    async def _work_on(self, loops: Sequence[Loop]) -> dict[str, Shift]:
        shifts: dict[str, Shift] = {}
        all_reported, expected = uncancellable(), len(loops)

        def on_report(loop_id: str, shift: Shift) -> None:
            shifts[loop_id] = shift
            if len(shifts) == expected:
                resolve(all_reported)

        for begun, loop in enumerate(loops):
            if self._is_draining():
                expected = begun
                break
            self._store = self._store or self._open_store(self._setup.root)
            worker = ShiftWorker(self._setup, self._store, loop, on_report, self._forget)
            with self._lock:
                self._workers.add(worker)
            worker.begin()
        if len(shifts) < expected:
            await self._setup.caller.wait(all_reported)
        return shifts

    def _is_draining(self) -> bool:
        signal = self._options.get("signal")
        return self._ended or (signal is not None and signal.is_set())

    def _watch_signal(self) -> None:
        if self._is_draining():
            self._drain()
        if not self._ended:
            self._setup.caller.host.schedule(self._watch_signal, _SIGNAL_POLL_MS)

    def _drain(self) -> None:
        with self._lock:
            workers = [worker for worker in self._workers if not worker.signal.is_set()]
        for worker in workers:
            worker.signal.set()
        resolve(self._rested)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        if self._options.get("signal") is not None:
            self._watch_signal()
        try:
            yield
        finally:
            self._ended = True
            self._drain()
            self._forget(None)

    def _forget(self, worker: ShiftWorker | None) -> None:
        """The store stays open for as long as an overdue tick's lease needs renewing."""
        with self._lock:
            self._workers -= {worker}
            store = self._store if self._ended and not self._workers else None
        if store and not self._options.get("store"):
            store.close()
