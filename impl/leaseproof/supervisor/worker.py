"""The shell that gives one `Shift` its timer, its store and its tick. Nothing here blocks."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace

from leaseproof.errors import MayLingerError
from leaseproof.events import observers as events
from leaseproof.lease.requests import Acquire, Release, Renew, Request, Write, new_lease_id
from leaseproof.stores.base import LeaseStore
from leaseproof.supervisor.attendance import Loop, is_eligible
from leaseproof.supervisor.recorder import ShiftRecorder
from leaseproof.supervisor.registry import read_loop
from leaseproof.supervisor.root import Root, lease_name
from leaseproof.supervisor.shift import Effect, Effects, Phase, Shift
from leaseproof.supervisor.stamps import ExecutorHeartbeat, write_stamp
from leaseproof.supervisor.ticks import RunTick, StopSignal, Tick
from leaseproof.system.caller import Caller, Job
from leaseproof.system.timers import log
from leaseproof.system.waits import Waits
from leaseproof.timing.supervisor import SupervisorTiming

_LOOK_AGAIN_MS = 10


@dataclass(frozen=True)
class Setup:
    """What all the shifts of one supervisor share."""

    root: Root
    caller: Caller
    timing: SupervisorTiming
    holder: str
    env: Mapping[str, str]
    wall_ms: Callable[[], float]
    run_tick_fn: RunTick | None
    is_draining: Callable[[], bool]


class ShiftWorker:
    def __init__(
        self,
        setup: Setup,
        store: LeaseStore,
        loop: Loop,
        on_report: Callable[[str, Shift], None],
        on_finish: Callable[[ShiftWorker], None],
    ) -> None:
        """`on_finish` says that it needs the store no more, which can be long after its report."""
        host = setup.caller.host
        sent_ms = host.now_ms()
        self.loop = loop
        self.signal = StopSignal()
        self._on_report = on_report
        self._on_finish = on_finish
        self.shift = Shift(setup.timing, sent_ms)
        self._setup = setup
        self._timing = setup.timing
        self._host = host
        self._store = store
        self._name = lease_name(loop.id)
        self._lease_id = new_lease_id()
        self._token = 0
        self._ran = False
        self._lock = threading.Lock()
        self._alarm = host.alarm(self._on_time)
        self._job = Job(setup.caller, self._tick)
        self._waits = Waits()
        self._recorder: ShiftRecorder | None = None
        if events.are_wanted():
            self._recorder = ShiftRecorder(
                host.now_ms, self._name, self._lease_id, setup.timing, sent_ms
            )

    def begin(self) -> None:
        holder = self._setup.holder
        request = Acquire(self._name, self._lease_id, self._timing.lease_ms, party=holder)
        self._submit(request).add_done_callback(self._on_reply)
        self._on_time()

    def _on_time(self) -> None:
        if self._job.is_stranded and self.shift.phase is Phase.OVERDUE:
            if self._recorder:
                self._recorder.stop()
                self._recorder.emit("leave")
            self._on_finish(self)  # renewal ends, and the lease expires
        else:
            self._step(self.shift.on_time)

    def _on_reply(self, reply: Future[int]) -> None:
        error = reply.exception()
        self._token = 0 if error else reply.result()
        self._step(lambda now: self.shift.on_reply(now, error))

    def _on_tick_return(self, ended: Future[object]) -> None:
        self._waits.end()
        margin_ms = self._timing.lease_ms - self._timing.tick_timeout_ms
        self._end_tick(ended, self._host.now_ms() + margin_ms)

    def _end_tick(self, ended: Future[object], stopped_by_ms: float) -> None:
        """A thread that the tick gave up waiting for is told to stop, and has time for that."""
        lingers = self._waits.any_still_runs() and not self._may_linger()
        if lingers and self._host.now_ms() < stopped_by_ms:
            self.signal.set()
            self._host.schedule(lambda: self._end_tick(ended, stopped_by_ms), _LOOK_AGAIN_MS)
            return
        if self._recorder:
            self._recorder.stop()
        self._step(lambda now: self.shift.on_tick_end(now, self._ran, ended.exception()))

    def _on_released(self, reply: Future[bool]) -> None:
        if self._recorder:
            self._recorder.released(reply)
        if error := reply.exception():
            log.warning("could not release %r, so it will expire: %s", self._name, error)
        self._step(lambda _: self.shift.on_released())
        self._on_finish(self)

    def _step(self, decide: Callable[[float], Effects]) -> None:
        with self._lock:
            now = self._host.now_ms()
            effects = decide(now)
            self._alarm.set(self.shift.wake_ms, now)
            if self.shift.phase is Phase.DONE:
                self._alarm.clear()
            if self._recorder:
                self._recorder.shift_stepped(now, self.shift, self._token, effects)
        for effect in effects:
            self._perform(effect)

    def _perform(self, effect: Effect) -> None:
        match effect:
            case Effect.START_TICK:
                self._job.ended.add_done_callback(self._on_tick_return)
                try:
                    self._job.start()
                except RuntimeError as error:
                    self._job.ended.set_exception(error)
            case Effect.STOP_TICK:
                self.signal.set()
                self._job.cancel()
            case Effect.RENEW:
                self._submit(Renew(self._name, self._lease_id, self._token, self._timing.lease_ms))
            case Effect.RELEASE if self._may_linger():  # the lease is left to expire
                if self._recorder:
                    self._recorder.emit("leave")
                self._step(lambda _: self.shift.on_released())
                self._on_finish(self)
            case Effect.RELEASE:
                self._release(Release(self._name, self._lease_id))
            case Effect.STAMP_AND_RELEASE:
                self._release(self._stamping_release())
            case Effect.REPORT:
                self._on_report(self.loop.id, self.shift)
                if self.shift.outcome == "locked":
                    self._on_finish(self)

    def _submit[T](self, request: Request[T]) -> Future[T]:
        """The model has one timeout for requests, and `check` holds `store_latency` below it."""
        request.timeout_ms = request.usable_ms = self._timing.tick_timeout_ms
        return self._store.submit(request)

    def _release(self, request: Release) -> None:
        if self._recorder:
            self._recorder.emit("release")
        self._submit(request).add_done_callback(self._on_released)

    def _write(self, value: str) -> None:
        store, request = self._store, Write(self._name, self._token, value)
        if self._recorder:
            store.host.wait(self._recorder.write(lambda: self._submit(request)))
        else:
            store.host.drive(lambda: self._submit(request))

    def _may_linger(self) -> bool:
        ended = self._job.ended
        return self._job.may_linger or (
            ended.done() and isinstance(ended.exception(), MayLingerError)
        )

    def _tick(self) -> object:
        setup = self._setup

        def remaining_ms() -> float:
            return self.shift.deadline_ms - self._host.now_ms()

        loop = read_loop(setup.root, self.loop.id)  # it may have been paused since the listing
        wanted = loop and is_eligible(loop, setup.env) and not setup.is_draining()
        if not (loop and wanted and remaining_ms() > 0):
            return None
        self._ran = True
        if self._recorder:
            self._recorder.start()
        tick = Tick(
            setup.root,
            loop,
            self._token,
            self.signal,
            self._write,
            remaining_ms,
            setup.timing.kill_after_ms,
            self._recorder.stop if self._recorder else None,
        )
        self._waits.record()
        return tick.run(setup.run_tick_fn)

    def _stamping_release(self) -> Release:
        setup, timing = self._setup, self._timing
        try:
            stamp = ExecutorHeartbeat.of(setup.wall_ms(), setup.holder, self._token)
        except Exception:
            log.exception("could not read the clock to stamp the loop %r", self.loop.id)
            return Release(self._name, self._lease_id)
        stamp = replace(
            stamp, tick_period_ms=timing.tick_period_ms, unattended_ticks=timing.unattended_ticks
        )

        def write() -> None:
            try:
                write_stamp(setup.root, self.loop.id, stamp)
            except OSError as error:
                log.warning("could not stamp the loop %r: %s", self.loop.id, error)

        # Else each of a dozen supervisors would tick the loop in every interval.
        reserve_ms = int(min(timing.interval_ms, self.loop.tick_ms or timing.tick_period_ms))
        if self._store.is_remote:
            return Release(self._name, self._lease_id, None, setup.holder, reserve_ms, stamp.text())
        return Release(self._name, self._lease_id, write, setup.holder, reserve_ms)
