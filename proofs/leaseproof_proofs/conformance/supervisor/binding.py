"""The supervisor model's steps, taken by real supervisors on a real root folder."""

import dataclasses
import json
import math
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from leaseproof import Loop, SupervisorBeatSummary, loop_attendance, read_executor_heartbeat
from leaseproof.stores.requests import Acquire, Release, Renew
from leaseproof.supervisor.beats import LoopSupervisorOptions, Supervisor
from leaseproof.supervisor.root import lease_name, loop_folder
from leaseproof.system.caller import Caller, complete
from leaseproof_model.protocols.lease import Call
from leaseproof_model.protocols.supervisor import model as supervisor
from leaseproof_model.protocols.supervisor.claims import SupervisorDesign
from leaseproof_model.protocols.supervisor.healthy import Healthy
from leaseproof_model.protocols.supervisor.model import Phase, Runner
from leaseproof_proofs.conformance.simulation.base import (
    Command,
    Fields,
    Setting,
    Simulation,
    require,
)
from leaseproof_proofs.conformance.simulation.cluster import progress_of
from leaseproof_proofs.conformance.simulation.process import Message, Process
from leaseproof_proofs.conformance.simulation.world import World
from leaseproof_proofs.sources.designs import runtime_supervisor_timing

_OTHER = "other"
_EPOCH_MS = 1_800_000_000_000
_HOLDING = (Phase.ASKING, Phase.TICKING, Phase.STOPPING, Phase.STAMPING, Phase.RELEASING)
_AFTER_THE_SUMMARY = ("tick_stops", "send_write", "land", "land_renewal", "answer_with_error")


class _View(NamedTuple):
    phase: Phase
    call: Call = Call.NONE
    token: int = 0


@dataclasses.dataclass
class _Running:
    """One real supervisor, and what can be seen of it from outside."""

    process: Process
    name: str
    summaries: list[SupervisorBeatSummary] = dataclasses.field(default_factory=list)
    beats_begun: int = 1
    tick: Future[None] | None = None
    signal: threading.Event | None = None
    token: int = 0
    told_ms: float | None = None

    def sent(self, *kinds: type) -> list[Message]:
        requests = ((message, message.request) for message in self.process.sent)
        return [m for m, r in requests if r.name == self.name and isinstance(r, kinds)]

    @property
    def last(self) -> Message:
        return self.sent(Acquire, Release)[-1]

    @property
    def is_beating(self) -> bool:
        return len(self.summaries) < self.beats_begun

    @property
    def lease_id(self) -> str:
        assert isinstance(self.last.request, Acquire | Release)
        return self.last.request.lease_id

    def for_other_loops(self) -> list[Message]:
        return [message for message in self.process.sent if message.request.name != self.name]

    def view(self) -> _View:
        if self.tick:
            stopping = self.signal and self.signal.is_set() and not self.is_beating
            return _View(Phase.STOPPING if stopping else Phase.TICKING, token=self.token)
        last, request = self.last, self.last.request
        if not self.is_beating:
            return _View(Phase.RESTING if self.process.timers else Phase.IDLE)
        if last.done() or last.abandoned:
            return _View(Phase.AWAITING_OTHERS)
        if isinstance(request, Release):
            phase = Phase.STAMPING if request.last_act else Phase.RELEASING
            return _View(phase, progress_of(last), self.token)
        granted = last.reply if isinstance(last.reply, int) else 0
        return _View(Phase.ASKING, progress_of(last), granted)


class Supervisors(Simulation[supervisor.Supervisor, World]):
    def __init__(
        self, design: SupervisorDesign, model: supervisor.Supervisor, setting: Setting
    ) -> None:
        rates = setting.rates(design.assume, len(model.owners))
        world = World(setting.open_store, lease_name(setting.name), *rates)
        super().__init__(model, world, design.assume, setting)
        self._design = design
        self._is_healthy = isinstance(model, Healthy)
        self._loop = Loop(setting.name, auto_tick=True)
        self._root = setting.folder / setting.name
        self._running: dict[Runner, _Running] = {}
        self._reserved_for: str | None = None
        self._tick_ended_ms = math.inf
        self._ticks_ended_at: dict[int, float] = {}
        for loop_id in [self._loop.id, *[_OTHER] * (self._is_healthy and model.other_loops)]:
            register(self._root, loop_id)

    def commands(self) -> dict[str, Command]:
        design, world, running = self._design, self.world, self._running
        reserve_ms = min(design.interval, design.tick_period)
        return super().commands() | {
            "begin_beat": self._begin_beat,
            "hear_grant": self._hear,
            "hear_refusal": self._hear,
            "hear_error": self._hear,
            "hear_release": self._hear,
            "time_out": lambda o: self.fire(running[o].process),
            "lose_patience": lambda o: self.fire(running[o].process),
            "tick_succeeds": self._end_tick,
            "tick_fails": self._end_tick,
            "tick_stops": self._end_tick,
            "abort": self._abort,
            "end_beat": lambda o: running[o].for_other_loops()[-1].deliver(),
            "send_write": lambda o: self._send_write(running[o].token),
            "crash": lambda o: running.pop(o).process.kill(),
            "land": self._land,
            "land_renewal": self._land_renewal,
            "answer_with_error": lambda o: world.spoil(running[o].last),
            "expire": lambda: self._run_store_clock_out(design.lease),
            "end_reservation": lambda: self._run_store_clock_out(reserve_ms),
            "land_orphan_acquire": self._land_orphan_acquire,
            "land_orphan_renewal": lambda: world.apply(
                Renew(world.name, *self.grants[-1], design.lease)
            ),
        }

    def perform(self, command: Command, *members: Any) -> None:
        if not members or self.action in ("begin_beat", "crash"):
            command(*members)
            return
        running = require(self._running.get(members[0]), "it is not running")
        phase, releases = running.view().phase, len(running.sent(Release))
        command(*members)
        release = self.tags.get("sends_release")
        if release and not release["awaited"]:
            if not self.exact and running.view().phase in (Phase.ASKING, Phase.TICKING):
                self.fire(running.process)  # it is not quite due on the slow clock
            running.last.abandoned = True
        if self.exact:
            sent = len(running.sent(Release)) - releases
            require(sent == bool(release), f"{sent} releases were sent")
            self._require_summary(running, phase)

    def shows(self, invariant: str) -> bool:
        match invariant:
            case "no_double_tick":
                return sum(bool(each.tick) for each in self._running.values()) > 1
            case "no_false_alarm":
                stamped = read_executor_heartbeat(self._root, self._loop.id) is not None
                return stamped and "unattended" in self._readings()
            case "honest_attendance":
                late = self.world.time.now_ms - self._tick_ended_ms > self.model.bounds.notice
                return (
                    late and "unattended" not in self._readings() and "attended" in self._readings()
                )
        return super().shows(invariant)

    def _readings(self) -> set[str]:
        """By a reader whose clock is as far ahead as it can be, and by one as far behind."""
        stamp, now = read_executor_heartbeat(self._root, self._loop.id), self._wall_ms()
        drift_ms = (now - stamp.at_ms if stamp else 0) * float(self.assume.clock_drift)
        off_ms = min(self.assume.clock_skew, _EPOCH_MS) + drift_ms
        return {loop_attendance(self._root, self._loop, {}, now + s * off_ms) for s in (-1, 1)}

    def _wall_ms(self) -> float:
        return _EPOCH_MS + self.world.time.now_ms

    def fields(self) -> Fields:
        views = {o: running.view() for o, running in self._running.items()}
        holding = (o for o, view in views.items() if view.phase in _HOLDING)
        fields = {"holder": self._holder_among({o: self._running[o].lease_id for o in holding})}
        for o in self.model.owners:
            fields |= {f"{o}.{k}": v for k, v in views.get(o, _View(Phase.IDLE))._asdict().items()}
        return fields

    def check(self) -> None:
        model = self.model
        if model.stamps:
            may = {"attended": model.may_read_attended, "unattended": model.may_read_unattended}
            real, allowed = self._readings(), {word for word in may if may[word]()}
            require(real == allowed, f"readers see {sorted(real)}, not {sorted(allowed)}")
            stamp = read_executor_heartbeat(self._root, self._loop.id)
            long_before = (stamp.at_ms if stamp else 0) - self._design.tick_period - 1
            reading = loop_attendance(self._root, self._loop, {}, long_before)
            require(reading == "unattended", f"a stamp from the far future reads {reading}")

    def pass_time(self, until_ms: float) -> None:
        super().pass_time(until_ms)
        for running in self._running.values():
            if running.view().phase in (Phase.ASKING, Phase.TICKING, Phase.RESTING):
                self._require_punctual(running.process)
            self._require_stopped_in_time(running.told_ms if running.tick else None)

    # ---- The commands

    def _begin_beat(self, o: Runner) -> None:
        if self._is_healthy and o in self._running:
            running = self._running[o]
            self.fire(running.process)
            running.beats_begun += 1
        else:
            running = self._running[o] = self._start(o)
        # Another loop is granted and ticked at once. The reply to its release ends the beat.
        for message in running.for_other_loops()[-1:]:
            if isinstance(message.request, Acquire):
                message.answer(1)

    def _start(self, o: Runner) -> _Running:
        process = self.world.new_process(self.world.clocks[self.model.owners.index(o)])
        running = _Running(process, self.world.name)

        def tick(_: object, loop_id: str, signal: threading.Event, fencing_token: int) -> None:
            if loop_id != _OTHER:
                running.tick, running.signal, running.token = Future(), signal, fencing_token
                try:
                    process.wait(running.tick)
                finally:
                    running.tick = None

        options: LoopSupervisorOptions = {
            **runtime_supervisor_timing(self._design),
            "holder": repr(o),
            "env": {},
            "signal": None,
            "store": None,
            "now": self._wall_ms,
            "run_tick_fn": tick,
            "on_beat": running.summaries.append,
            "max": None if self._is_healthy else 1,
        }
        real = Supervisor(self._root, Caller(process), options, lambda _: process)
        process.spawn(lambda: complete(real.run()))
        return running

    def _hear(self, o: Runner) -> None:
        running = self._running[o]
        require(running.last.landed and not running.last.done(), "no reply is there")
        running.last.deliver()

    def _abort(self, o: Runner) -> None:
        self.fire(self._running[o].process)
        self._running[o].told_ms = self.world.time.now_ms

    def _end_tick(self, o: Runner) -> None:
        running = self._running[o]
        tick = require(running.tick, "no tick is running")
        self._tick_ended_ms = self.world.time.now_ms
        self._ticks_ended_at[running.token] = self._wall_ms()
        if self.action == "tick_fails":
            tick.set_exception(OSError("the tick failed"))
        else:
            tick.set_result(None)
        # A healthy tick ends in time, if only by an instant.
        running.process.clock.offset_ms -= self._is_healthy
        running.process.settle()
        running.process.clock.offset_ms += self._is_healthy

    def _land(self, o: Runner) -> None:
        running = self._running[o]
        require(not running.last.landed, "no request is in flight")
        before = read_executor_heartbeat(self._root, self._loop.id)
        self.world.land(running.last)
        stamp = read_executor_heartbeat(self._root, self._loop.id)
        if "stamped" not in self.tags:
            require(not self.exact or stamp == before, "a stamp was written")
            return
        self._reserved_for = repr(o)
        written = stamp and (stamp.fencing_token, stamp.holder, stamp.at_ms)
        expected = running.token, repr(o), math.floor(self._ticks_ended_at[running.token])
        require(written == expected, f"the stamp is {written}, not {expected}")

    def _land_renewal(self, o: Runner) -> None:
        running = self._running[o]
        if all(message.landed for message in running.sent(Renew)):
            timer = running.process.next_timer()
            margin_ms = self._design.lease - self._design.tick_timeout
            soon = timer and timer.due_ms - running.process.now_ms() <= math.ceil(margin_ms / 2)
            require(soon, "an overdue tick's lease is not being renewed")
            self.fire(running.process, timed=False)
        pending = [message for message in running.sent(Renew) if not message.landed]
        self.world.land(require(pending, "no renewal was sent")[0])

    def _land_orphan_acquire(self) -> None:
        lease_id, lease_ms = f"ended hold {self.steps_taken}", self._design.lease
        self.world.apply(Acquire(self.world.name, lease_id, lease_ms, party=self._reserved_for))

    def _require_summary(self, running: _Running, phase: Phase) -> None:
        """A beat that has just ended names the loop in the right one of its lists."""
        if running.is_beating or self.model.other_loops or self.action in _AFTER_THE_SUMMARY:
            return
        summary = running.summaries[-1]
        real = [summary.ticked, summary.skipped_locked, [id for id, why in summary.errored if why]]
        place = 0 if phase is Phase.STAMPING else 1 if self.action == "hear_refusal" else 2
        expected = [[self._loop.id] * (place == each) for each in range(3)]
        require(real == expected, f"the beat reported {summary}")


def register(root: Path, loop_id: str, tick_ms: int | None = None) -> None:
    """Without the store and the syncs of `add_loop`, which would be most of a run's time."""
    record = {"id": loop_id, "status": "active", "policy": {"autoTick": True, "tickMs": tick_ms}}
    loop_folder(root, loop_id).mkdir(parents=True)
    (loop_folder(root, loop_id) / "loop.json").write_text(json.dumps(record))
