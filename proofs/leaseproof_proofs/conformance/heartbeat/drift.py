"""Holds on drifting clocks. No model can say when a timer fires there, so the runtime leads: it is
given timers, replies and late requests as inputs, and the model must explain what comes of each."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from hypothesis import strategies as st

from leaseproof import ExecutionAuthorityLostError
from leaseproof.stores.requests import Acquire, Release, Renew
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.heartbeat.model import Heartbeat, Hold, Owner
from leaseproof_model.protocols.heartbeat.networks import Healthy
from leaseproof_proofs.binding import Binding, Input
from leaseproof_proofs.conformance.heartbeat.binding import Holds
from leaseproof_proofs.conformance.simulation.base import Setting, require
from leaseproof_proofs.conformance.simulation.cluster import Cluster, Holder, plain_holds
from leaseproof_proofs.conformance.simulation.process import Message
from leaseproof_proofs.conformance.simulation.workers import Shell
from leaseproof_proofs.sources.designs import runtime_timing

Explanations = list[list[str]]

OWNERS = 2
_RATE_BITS = 2**16  # rates that floating point multiplies exactly
_SHELLS: tuple[Shell, ...] = ("thread", "asyncio")
_SCRIPTED = (
    *("land", "drop", "answer_with_error", "begin_outage", "end_outage"),
    *("send_write", "land_write", "work_dies", "crash"),
)
_ON_A_TIMER = ("give_up", "renew", "time_out", "acquire", "leave")
_ON_A_REPLY = ("hear_grant", "hear_renewal", "hear_refusal", "hear_error", "leave")
_WITHDRAWALS = [["withdraw"], ["withdraw", "leave"]]


@st.composite
def small_designs(draw: st.DrawFn) -> HeartbeatDesign:
    """Timings of a few milliseconds, where events often fall on the same instant."""
    lease = draw(st.integers(4, 40))
    margin = draw(st.integers(0, lease // 2))
    interval = draw(st.integers(1, lease - margin - 1))
    assume = Assumptions(
        pause=draw(st.sampled_from([0, 1, 3, 50])),
        stop=draw(st.sampled_from([0, 2, 50])),
        clock_drift=draw(st.sampled_from([Fraction(0), Fraction(1, 8)])),
        store_latency=draw(st.integers(0, 4)),
        store_outage=draw(st.integers(1, 20)),
    )
    retry, timeout = draw(st.integers(1, interval)), draw(st.integers(1, lease))
    pace = draw(st.sampled_from(["sent", "settled"]))
    return HeartbeatDesign(assume, lease, interval, margin, retry, timeout, pace)


def model_of(design: HeartbeatDesign, *, healthy: bool) -> Heartbeat:
    return design.model(design.bounds(), *[Healthy] * healthy, writes=True)(OWNERS)


class DriftingHolds(Holds[Heartbeat]):
    def __init__(
        self, design: HeartbeatDesign, model: Heartbeat, setting: Setting, skews: Sequence[int]
    ) -> None:
        """Each skew is -1, 0 or 1 times the drift: the store's, and then each owner's."""
        drift = math.floor(design.assume.clock_drift * _RATE_BITS) / _RATE_BITS
        store_rate, *rates = (1 + skew * drift for skew in skews)
        holds = plain_holds(setting.name, runtime_timing(design))
        cluster = Cluster(holds, setting.open_store, setting.name, rates, store_rate)
        super().__init__(design, model, setting, cluster)

    def binding(self) -> Binding:
        exact, each = super().binding(), self._for_each_holder
        return dataclasses.replace(
            exact,
            scripted={name: code for name, code in exact.scripted.items() if name in _SCRIPTED},
            spontaneous=["expire"],
            inputs={
                "a hold begins": lambda: [] if self.holders() else self._beginnings(),
                "a rival arrives": self._beginnings,
                "a timer fires": each(self._timers),
                "a reply arrives": lambda: [self._reply(m) for m in self._sent() if m.landed],
                "an abandoned request lands": self._late_requests,
                "the work ends": each(self._endings),
                "a thread works on": each(self._leftovers),
                "the wait is interrupted": each(self._interrupts),
                "the work checks its lease": each(self._checks),
                "the store restarts": lambda: [Input(self.world.restart_store, [[]])],
            },
            rare=[
                *("crash", "work_dies", "a thread works on", "begin_outage", "end_outage"),
                *("a rival arrives", "the work ends", "the wait is interrupted", "send_write"),
                *("the work checks its lease", "the store restarts"),
            ],
        )

    def pass_time(self, until_ms: float) -> None:
        """Punctuality is the model's to judge, since the runtime's timers are compared with it."""
        self.world.time.now_ms = until_ms

    # ---- The inputs

    def _for_each_holder(
        self, inputs: Callable[[Holder], list[Input]]
    ) -> Callable[[], list[Input]]:
        return lambda: [
            each._replace(members=(o,)) for o, h in self.holders().items() for each in inputs(h)
        ]

    def _beginnings(self) -> list[Input]:
        lease_ms, holders = self.heartbeat.lease, self.holders()
        waits_ms, most_ms = (
            (math.inf, 0, lease_ms // 2),
            (None, None, lease_ms // 2, lease_ms * 3 // 2),
        )
        return [
            Input(partial(self.world.start, number, *options), [["acquire"]], (o,))
            for number, o in enumerate(self.model.owners)
            if o not in holders
            for options in itertools.product(_SHELLS, waits_ms, most_ms)
        ]

    def _timers(self, holder: Holder) -> list[Input]:
        return [
            Input(partial(self.world.fire, holder, timer), _reactions(holder, _ON_A_TIMER))
            for timer in holder.process.due_timers()
        ]

    def _reply(self, message: Message) -> Input:
        holder, deliver = self.world.sender_of(message), partial(self.world.deliver, message)
        if holder.awaited is not message:
            return Input(deliver, [[]])
        return Input(deliver, _reactions(holder, _ON_A_REPLY), self._owning(holder))

    def _late_requests(self) -> list[Input]:
        def land(message: Message, action: list[str]) -> None:
            self.world.land(message)
            accepted = not isinstance(message.reply, Exception) and message.reply is not False
            require(accepted == bool(action), f"the store answered it with {message.reply!r}")

        inputs = []
        for message in self._sent():
            holder = self.world.sender_of(message)
            if not message.landed and holder.awaited is not message:
                action = self._late_action(message, holder)
                inputs.append(Input(partial(land, message, action), [action], self._owning(holder)))
        return inputs

    def _late_action(self, message: Message, holder: Holder) -> list[str]:
        """The model's step for a request that nobody awaits; none if the store must refuse it."""
        model, request, has_ended = self.model, message.request, holder.hold is Hold.NONE
        is_its_lease = model.holder is not None and self.grants[-1][0] == holder.lease_id
        if isinstance(request, Release):
            return ["land_orphan_release"] if is_its_lease else []
        if isinstance(request, Acquire) and model.holder is None:
            return ["land_orphan_acquire" if has_ended else "land_late"]
        if is_its_lease and (not isinstance(request, Renew) or request.token == model.token):
            return ["land_orphan_renewal" if has_ended else "land_late"]
        return []

    def _endings(self, holder: Holder) -> list[Input]:
        action = "work_dies" if holder.worker.was_cancelled else "finish"
        return [Input(partial(self.world.run, holder, "finish"), [[action]])] * holder.is_working

    def _leftovers(self, holder: Holder) -> list[Input]:
        lease, leave = holder.worker.lease, partial(self.world.leave_work_behind, holder)
        # Given no `stop`, the runtime takes it to be within the margin.
        stops_in_time = 2 * self.model.bounds.stop < self.heartbeat.margin
        if stops_in_time and holder.is_working and lease and lease.remaining_ms() > 0:
            return [Input(leave, [["leave_work_behind"]])] * (holder.hold is Hold.RENEWING)
        return []

    def _interrupts(self, holder: Holder) -> list[Input]:
        is_asking = holder.hold in (Hold.ACQUIRING, Hold.WAITING)
        return [Input(partial(self.world.run, holder, "interrupt"), _WITHDRAWALS)] * is_asking

    def _checks(self, holder: Holder) -> list[Input]:
        def check(is_in_time: bool) -> None:
            try:
                require(holder.worker.lease, "it has no lease").check()
                raised = False
            except ExecutionAuthorityLostError:
                raised = True
            self.world.run(holder)
            is_right = raised == holder.worker.told_to_stop and (raised or is_in_time)
            require(is_right, f"check() {'raised' if raised else 'passed'}")

        (o,) = self._owning(holder)
        checking = partial(check, o.age < self.model.bounds.give_up.latest)
        return [Input(checking, [[], *_reactions(holder, ["give_up"])])] * holder.is_working

    def _sent(self) -> list[Message]:
        return [message for message in self.world.network if not message.lost]

    def _owning(self, holder: Holder) -> tuple[Owner, ...]:
        return tuple(o for o, each in self.holders().items() if each is holder)

    # ---- The comparison

    def check(self) -> None:
        """Deadlines and expiry agree to the millisecond, and timers are due when they must be."""
        model, status, design = self.model, self.status, self.heartbeat
        require(status.value == self.written, f"the store holds {status.value!r}")
        if status.lease_id:
            left_ms = design.lease - model.lease_age * self.world.store_rate
            require(model.lease_age < model.expiry.latest, "the lease has outlived its expiry")
            require(
                status.expires_in_ms == left_ms, f"the lease must end in {left_ms} ms: {status}"
            )
        for holder in filter(None, self.world.holders):
            sent, worker = holder.process.sent, holder.worker
            if worker.stage == "left" and not (holder.crashed or worker.was_cancelled):
                may_hold = holder.lease_id == status.lease_id or not all(m.landed for m in sent)
                released = isinstance(sent[-1].request, Release)
                require(released or not may_hold, "a hold that may have the lease sent no release")
        for o, holder in self.holders().items():
            for deadline in (model.watchdog_fires, model.attempt_ends, model.renewal_leaves):
                if (due := deadline(o)) and due[1] - due[0] <= model.bounds.pause:
                    require(holder.process.due_timers(), f"no timer is due for {deadline.__name__}")
            if holder.worker.lease and o.hold is Hold.RENEWING:
                usable_ms = design.lease - design.margin - o.age * holder.process.clock.rate
                left_ms = min(usable_ms, holder.hold_ends_ms - holder.process.now_ms())
                real_ms = holder.worker.lease.remaining_ms()
                is_right = real_ms == max(0, math.floor(left_ms))
                require(is_right, f"remaining_ms() is {real_ms}, not {left_ms}")


def _reactions(holder: Holder, actions: Sequence[str]) -> Explanations:
    if holder.process.has_leftovers:  # a look at the thread
        return [[]]
    paths = [[action] for action in actions]
    if holder.wait_ms != math.inf:
        paths += [[*path, *end] for path in [*paths, []] for end in _WITHDRAWALS]
    return paths + [["reach_max_hold"]] * (holder.process.now_ms() >= holder.hold_ends_ms)
