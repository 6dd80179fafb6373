"""The supervisor model's steps, taken by real supervisors on a real root folder."""

import dataclasses
import json
import math
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from leaseproof import Loop, SupervisorBeatSummary, loop_attendance, read_executor_heartbeat
from leaseproof.stores.requests import Acquire, Release, Renew, Write
from leaseproof.supervisor.beats import LoopSupervisorOptions, Supervisor
from leaseproof.supervisor.root import lease_name, loop_folder
from leaseproof.system.caller import Caller, complete
from leaseproof_model.protocols.lease import GONE, Call
from leaseproof_model.protocols.supervisor import model as supervisor
from leaseproof_model.protocols.supervisor.claims import SupervisorDesign
from leaseproof_model.protocols.supervisor.healthy import Healthy
from leaseproof_model.protocols.supervisor.model import Phase
from leaseproof_proofs.conformance.simulation.base import Binding, clock_rates
from leaseproof_proofs.conformance.simulation.cluster import progress_of
from leaseproof_proofs.conformance.simulation.process import Message, Process
from leaseproof_proofs.conformance.simulation.world import OpenStore, World
from leaseproof_proofs.sources.designs import runtime_supervisor_timing
from leaseproof_proofs.trace import Event

_OTHER = "other"
_EPOCH_MS = 1_800_000_000_000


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

    def view(self) -> tuple[Phase, Call, int]:
        if self.tick:
            stopping = self.signal and self.signal.is_set() and not self.is_beating
            return Phase.STOPPING if stopping else Phase.TICKING, Call.NONE, self.token
        last, request = self.last, self.last.request
        if not self.is_beating:
            return Phase.RESTING if self.process.timers else Phase.IDLE, Call.NONE, 0
        if last.done() or last.abandoned:
            return Phase.AWAITING_OTHERS, Call.NONE, 0
        if isinstance(request, Release):
            return (
                Phase.STAMPING if request.last_act else Phase.RELEASING,
                progress_of(last),
                self.token,
            )
        return Phase.ASKING, progress_of(last), last.reply if isinstance(last.reply, int) else 0


class SupervisorBinding(Binding[supervisor.Supervisor, World]):
    def __init__(
        self,
        design: SupervisorDesign,
        model: supervisor.Supervisor,
        open_store: OpenStore,
        root: Path,
        exact: bool,
    ) -> None:
        owner_rate, store_rate = clock_rates(design.assume, exact)
        self._loop = Loop(root.name, auto_tick=True)
        rates = [owner_rate] * len(model.owners)
        world = World(open_store, lease_name(self._loop.id), rates, store_rate)
        super().__init__(model, world, design.assume, exact)
        self._design = design
        self._root = root
        self._running: dict[str, _Running] = {}
        self._reserved_for: str | None = None
        self._tick_ended_ms = math.inf
        self._stamps: dict[int, tuple[str, float]] = {}
        for loop_id in [
            self._loop.id,
            *[_OTHER] * (isinstance(model, Healthy) and model.other_loops),
        ]:
            register(root, loop_id)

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

    def _views(self) -> tuple[object, object]:
        model, status = self.model, self.world.status()
        real: list[Any] = [status.lease_id and GONE, status.token]
        predicted: list[Any] = [model.holder, model.token]
        for o in model.owners:
            running = self._running.get(repr(o))
            view = running.view() if running else (Phase.IDLE, Call.NONE, 0)
            if running and view[0] in _HOLDING and _lease_id(running.last) == status.lease_id:
                real[0] = o
            real.append(view)
            predicted.append((o.phase, o.call, o.token))
        if model.stamps:
            real.append(sorted(self._readings()))
            predicted.append(
                ["attended"] * model.may_read_attended()
                + ["unattended"] * model.may_read_unattended()
            )
            real.append(self._reading_from_the_past())
            predicted.append("unattended")
        return real, predicted

    def _reading_from_the_past(self) -> str:
        """By a reader to whom the stamp is more than a period ahead."""
        stamp = read_executor_heartbeat(self._root, self._loop.id)
        now = (stamp.at_ms if stamp else 0) - self._design.tick_period - 1
        return loop_attendance(self._root, self._loop, {}, now)

    def _pass_time(self, until_ms: float, ahead: Sequence[Event]) -> None:
        self.world.time.now_ms = until_ms
        for running in self._running.values():
            if running.view()[0] in (Phase.ASKING, Phase.TICKING, Phase.RESTING):
                self._require_punctual(running.process)
            self._require_stopped_in_time(running.told_ms if running.tick else None)

    def _perform(self, event: Event) -> None:
        design, world = self._design, self.world
        match event.action:
            case "expire":
                self._run_store_clock_out(design.lease)
            case "end_reservation":
                self._run_store_clock_out(min(design.interval, design.tick_period))
            case "land_orphan_acquire":
                lease_id = f"an ended hold at step {len(self.story)}"
                world.apply(Acquire(world.name, lease_id, design.lease, party=self._reserved_for))
            case "land_orphan_renewal":
                world.apply(Renew(world.name, *self.grants[-1], design.lease))
            case "land_orphan_release":
                world.apply(Release(world.name, self.grants[-1][0]))
            case "begin_beat":
                self._begin_beat(event.members[0])
            case _:
                self.require(event.members[0] in self._running, "it is not running")
                self._perform_for(event.members[0], event)

    def _begin_beat(self, owner: str) -> None:
        if isinstance(self.model, Healthy) and owner in self._running:
            running = self._running[owner]
            self._fire(running.process)
            running.beats_begun += 1
        else:
            running = self._running[owner] = self._start(owner)
        # Another loop is granted and ticked at once. The reply to its release ends the beat.
        for message in running.process.sent[-2:]:
            if message.request.name != running.name and isinstance(message.request, Acquire):
                message.reply = 1
                self._deliver(running, message)

    def _start(self, owner: str) -> _Running:
        number = [repr(o) for o in self.model.owners].index(owner)
        process = self.world.new_process(self.world.clocks[number])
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
            "holder": owner,
            "env": {},
            "signal": None,
            "store": None,
            "now": self._wall_ms,
            "run_tick_fn": tick,
            "on_beat": running.summaries.append,
            "max": None if isinstance(self.model, Healthy) else 1,
        }
        real = Supervisor(self._root, Caller(process), options, lambda _: process)
        process.spawn(lambda: complete(real.run()))
        return running

    def _perform_for(self, owner: str, event: Event) -> None:
        running, world = self._running[owner], self.world
        phase, process, releases = running.view()[0], running.process, len(running.sent(Release))
        match event.action:
            case "hear_grant" | "hear_refusal" | "hear_error" | "hear_release":
                self.require(running.last.landed and not running.last.done(), "no reply is there")
                self._deliver(running, running.last)
            case "time_out" | "lose_patience":
                self._fire(process)
            case "abort":
                self._fire(process)
                running.told_ms = world.time.now_ms
            case "end_beat":
                others = [m for m in process.sent if m.request.name != running.name]
                self._deliver(running, others[-1])
            case "tick_succeeds" | "tick_fails" | "tick_stops":
                self._end_tick(running, owner, failing=event.action == "tick_fails")
            case "send_write":
                self.write = Write(world.name, running.token, "")
            case "crash":
                self._running.pop(owner).process.kill()
                return
            case "land":
                self._land(running, owner, event)
            case "land_renewal":
                self._land_renewal(running)
            case "answer_with_error":
                world.spoil(running.last)
        release = event.tags.get("sends_release")
        if release and not release["awaited"]:
            if not self.exact and running.view()[0] in (Phase.ASKING, Phase.TICKING):
                self._fire(process)  # it is not quite due on the slow clock
            running.last.abandoned = True
        if self.exact:
            sent = len(running.sent(Release)) - releases
            self.require(sent == bool(release), f"{sent} releases were sent")
            self._require_summary(running, phase, event)

    def _end_tick(self, running: _Running, owner: str, *, failing: bool) -> None:
        self.require(running.tick, "no tick is running")
        assert running.tick
        self._tick_ended_ms = self.world.time.now_ms
        self._stamps[running.token] = owner, self._wall_ms()
        if failing:
            running.tick.set_exception(OSError("the tick failed"))
        else:
            running.tick.set_result(None)
        # A healthy tick ends in time, if only by an instant.
        running.process.clock.offset_ms -= isinstance(self.model, Healthy)
        running.process.settle()
        running.process.clock.offset_ms += isinstance(self.model, Healthy)

    def _land(self, running: _Running, owner: str, event: Event) -> None:
        self.require(not running.last.landed, "no request is in flight")
        before = read_executor_heartbeat(self._root, self._loop.id)
        self.world.land(running.last)
        stamp = read_executor_heartbeat(self._root, self._loop.id)
        if "stamped" not in event.tags:
            self.require(not self.exact or stamp == before, "a stamp was written")
            return
        self._reserved_for = owner
        written = stamp and (stamp.fencing_token, stamp.holder, stamp.at_ms)
        expected = running.token, owner, math.floor(self._stamps[running.token][1])
        self.require(written == expected, f"the stamp is {written}, not {expected}")

    def _land_renewal(self, running: _Running) -> None:
        if all(message.landed for message in running.sent(Renew)):
            timer = running.process.next_timer()
            margin_ms = self._design.lease - self._design.tick_timeout
            soon = timer and timer.due_ms - running.process.now_ms() <= math.ceil(margin_ms / 2)
            self.require(soon, "an overdue tick's lease is not being renewed")
            self._fire(running.process, timed=False)
        pending = [message for message in running.sent(Renew) if not message.landed]
        self.require(pending, "no renewal was sent")
        self.world.land(pending[0])

    def _require_summary(self, running: _Running, phase: Phase, event: Event) -> None:
        if running.is_beating or self.model.other_loops or event.action not in _REPORTING:
            return
        summary = running.summaries[-1]
        real = [summary.ticked, summary.skipped_locked, [id for id, why in summary.errored if why]]
        place = 0 if phase is Phase.STAMPING else 1 if event.action == "hear_refusal" else 2
        expected = [[self._loop.id] * (place == each) for each in range(3)]
        self.require(real == expected, f"the beat reported {summary}")

    def _deliver(self, running: _Running, message: Message) -> None:
        message.deliver()
        running.process.settle()


_HOLDING = (Phase.ASKING, Phase.TICKING, Phase.STOPPING, Phase.STAMPING, Phase.RELEASING)
_REPORTING = (
    "hear_grant",
    "hear_refusal",
    "hear_error",
    "hear_release",
    "time_out",
    "abort",
    "lose_patience",
    "tick_succeeds",
    "tick_fails",
)


def _lease_id(message: Message) -> str:
    assert isinstance(message.request, Acquire | Release)
    return message.request.lease_id


def register(root: Path, loop_id: str, tick_ms: int | None = None) -> None:
    """Without the store and the syncs of `add_loop`, which would be most of a run's time."""
    record = {"id": loop_id, "status": "active", "policy": {"autoTick": True, "tickMs": tick_ms}}
    loop_folder(root, loop_id).mkdir(parents=True)
    (loop_folder(root, loop_id) / "loop.json").write_text(json.dumps(record))
