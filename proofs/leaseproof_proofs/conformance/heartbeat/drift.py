"""Does one thing to the real system, and requires the model to explain what came of it."""

import math
from collections.abc import Iterator, Sequence

from leaseproof import ExecutionAuthorityLostError, LeaseStatus, ResolvedHeartbeatTiming
from leaseproof.stores.requests import Acquire, Release, Renew, Write
from leaseproof_model.protocols.heartbeat.model import Heartbeat, Hold, Work
from leaseproof_model.protocols.heartbeat.networks import Healthy
from leaseproof_model.protocols.lease import GONE
from leaseproof_model.semantics.concrete import Concrete, State, Step
from leaseproof_model.semantics.layout import Call as Method
from leaseproof_proofs.conformance.simulation.cluster import Cluster, Holder, OwnerView
from leaseproof_proofs.conformance.simulation.process import Message
from leaseproof_proofs.conformance.simulation.workers import Shell
from leaseproof_proofs.conformance.simulation.world import MismatchError

_TIMER_ACTIONS = ("give_up", "renew", "time_out", "acquire", "leave")
_REPLY_ACTIONS = ("hear_grant", "hear_renewal", "hear_refusal", "hear_error", "leave")
_TIMER_DEADLINES = ("watchdog_fires", "attempt_ends", "renewal_leaves")
_FOLLOWED_BY = ((), ("withdraw",), ("withdraw", "leave"))

Path = Sequence[str]


class Lockstep:
    def __init__(self, cluster: Cluster, model: Heartbeat, timing: ResolvedHeartbeatTiming) -> None:
        self.cluster = cluster
        self.timing = timing
        self.model = model
        self.concrete = Concrete(model)
        self.state = self.concrete.initial
        self.fired: set[str] = set()
        self.story: list[str] = []
        self.write: Write | None = None
        self._written: str | None = None
        self._last_granted: str | None = None
        self._actions = {
            (call.name, model.owners.index(call.members[0]) if call.members else None): call
            for call in self.concrete.layout.calls("action")
        }

    # ---- What the driver may ask

    def allows(self, action: str, owner: int | None = None) -> bool:
        call = self._actions.get((action, owner))
        return call is not None and bool(self.concrete.steps(self.state, call))

    def live_holders(self) -> dict[int, Holder]:
        return {n: h for n, h in enumerate(self.cluster.holders) if h and h.hold is not Hold.NONE}

    def time_left(self) -> dict[Method, float]:
        return self.concrete.time_left(self.state)

    # ---- What the driver may do

    def start(self, owner: int, shell: Shell, wait_ms: float, max_hold_ms: int | None) -> None:
        self.cluster.start(owner, shell, wait_ms, max_hold_ms)
        self._explain(owner, [["acquire"]])

    def wait(self, delay_ms: float) -> None:
        """As far as the model's deadlines allow."""
        delay_ms = min(delay_ms, self.concrete.longest_delay(self.state))
        self.cluster.time.now_ms += delay_ms
        self.state = self.concrete.delayed(self.state, delay_ms)
        self._explain(None, [[], ["expire"]])

    def fire_timer(self, owner: int, pick: int = 0) -> None:
        holder = self.live_holders()[owner]
        due = holder.process.due_timers()
        self.cluster.fire(holder, due[pick % len(due)])
        self._explain(owner, self._reactions(holder, _TIMER_ACTIONS))

    def check(self, owner: int) -> None:
        holder = self.live_holders()[owner]
        assert holder.worker.lease
        try:
            holder.worker.lease.check()
            raised = False
        except ExecutionAuthorityLostError:
            raised = True
        self.cluster.run(holder)
        self._explain(owner, [[], *self._reactions(holder, ["give_up"])])
        must_stop = self._look().owners[owner].work is Work.STOPPING
        if raised != must_stop or not (raised or self._in_time(owner)):
            raise self._mismatch(f"check() {'raised' if raised else 'passed'}")

    def finish(self, owner: int) -> None:
        holder = self.live_holders()[owner]
        self.cluster.run(holder, "finish")
        self._explain(owner, [["work_dies" if holder.worker.was_cancelled else "finish"]])

    def leave_work_behind(self, owner: int) -> None:
        # Given no `stop`, the runtime takes it to be within the margin.
        if 2 * self.model.bounds.stop < self.timing.renewal_safety_margin_ms and self._may_go_on(
            owner
        ):
            self.cluster.leave_work_behind(self.live_holders()[owner])
            self._explain(owner, [["leave_work_behind"]])

    def kill_work(self, owner: int) -> None:
        self.cluster.run(self.live_holders()[owner], "die")
        self._explain(owner, [["work_dies"]])

    def cancel_acquire(self, owner: int) -> None:
        self.cluster.run(self.live_holders()[owner], "interrupt")
        self._explain(owner, _FOLLOWED_BY[1:])

    def crash(self, owner: int) -> None:
        self.cluster.crash(self.live_holders()[owner])
        self._explain(owner, [["crash"]])

    def land(self, message: Message) -> None:
        holder = self.cluster.sender_of(message)
        owner = self._owner_of(holder)
        if holder.awaited is message:
            self.cluster.land(message)
            self._explain(owner, [["land"]])
            return
        expected = self._late_action(message, holder, owner)
        self.cluster.land(message)
        accepted = not isinstance(message.reply, Exception) and message.reply is not False
        if accepted != bool(expected):
            raise self._mismatch(f"the store answered an abandoned request with {message.reply!r}")
        self._explain(owner, [expected])

    def deliver(self, message: Message) -> None:
        holder = self.cluster.sender_of(message)
        owner, awaited = self._owner_of(holder), holder.awaited is message
        self.cluster.deliver(message)
        self._explain(owner, self._reactions(holder, _REPLY_ACTIONS) if awaited else [[]])

    def spoil(self, owner: int) -> None:
        self.cluster.spoil(self._awaited(owner))
        self._explain(owner, [["answer_with_error"]])

    def lose(self, owner: int) -> None:
        self._awaited(owner).lost = True
        self._explain(owner, [["drop"] if isinstance(self.model, Healthy) else []])

    def switch_outage(self) -> None:
        self._explain(None, [["begin_outage"], ["end_outage"]])

    def send_write(self, owner: int) -> None:
        lease = self.live_holders()[owner].worker.lease
        assert lease
        self.write = Write(lease.name, lease.token, f"write {len(self.story)}")
        self._explain(owner, [["send_write"]])

    def land_write(self) -> None:
        assert self.write
        write, self.write = self.write, None
        accepted = self.cluster.apply(write) is None
        self._written = write.value if accepted else self._written
        if ("accepted" in self._explain(None, [["land_write"]])[0].tags) != accepted:
            raise self._mismatch(f"the store {'accepted' if accepted else 'refused'} a write")

    def restart_store(self) -> None:
        self.cluster.restart_store()
        self._explain(None, [[]])

    # ---- The comparison

    def _awaited(self, owner: int) -> Message:
        message = self.live_holders()[owner].awaited
        assert message
        return message

    def _in_time(self, owner: int) -> bool:
        return self._look().owners[owner].age < self.model.bounds.give_up.latest

    def _may_go_on(self, owner: int) -> bool:
        lease = self.live_holders()[owner].worker.lease
        return lease is not None and lease.remaining_ms() > 0

    def _owner_of(self, holder: Holder) -> int | None:
        return next((n for n, each in self.live_holders().items() if each is holder), None)

    def _look(self, state: State | None = None) -> Heartbeat:
        self.concrete.look_at(state or self.state)
        return self.model

    def _reactions(self, holder: Holder, actions: Sequence[str]) -> list[Path]:
        paths: list[Path] = [[action] for action in actions]
        if holder.process.has_leftovers:  # a look at the thread
            return [[]]
        if holder.wait_ms != math.inf:
            paths += [[*path, *end] for path in [*paths, []] for end in _FOLLOWED_BY[1:]]
        began_ms, most_ms = holder.work_began_ms, holder.max_hold_ms
        if began_ms is not None and most_ms and holder.process.now_ms() >= began_ms + most_ms:
            paths.append(["reach_max_hold"])
        return paths

    def _late_action(self, message: Message, holder: Holder, owner: int | None) -> Path:
        """The model's step for a request that nobody awaits; none if the store must refuse it."""
        model, request = self._look(), message.request
        is_its_lease = model.holder is not None and self._last_granted == holder.lease_id
        if isinstance(request, Release):
            return ["land_orphan_release"] if is_its_lease else []
        if isinstance(request, Acquire) and model.holder is None:
            return ["land_orphan_acquire" if owner is None else "land_late"]
        if is_its_lease and (not isinstance(request, Renew) or request.token == model.token):
            return ["land_orphan_renewal" if owner is None else "land_late"]
        return []

    def _explain(self, owner: int | None, paths: Sequence[Path]) -> list[Step]:
        """Take the first of the model's `paths` that ends in what the real system shows."""
        status = self.cluster.status()
        seen, offered = self._observed(status), []
        for path in paths:
            for steps in self._runs(self.state, owner, path):
                state = steps[-1].state if steps else self.state
                offered.append(self._predicted(state))
                if offered[-1] == seen:
                    self.state = state
                    self.fired.update(path)
                    self._last_granted = status.lease_id or self._last_granted
                    self._note(owner, path, steps)
                    self._compare_times(status)
                    return steps
        lines = ["the model cannot explain the runtime", f"runtime: {_show(seen)}"]
        lines += [f"model:   {_show(each)}" for each in dict.fromkeys(offered)]
        raise self._mismatch("\n    ".join(lines))

    def _runs(self, state: State, owner: int | None, path: Path) -> Iterator[list[Step]]:
        if not path:
            yield []
        elif call := self._actions.get((path[0], owner)) or self._actions.get((path[0], None)):
            for step in self.concrete.steps(state, call):
                yield from ([step, *rest] for rest in self._runs(step.state, owner, path[1:]))

    def _observed(self, status: LeaseStatus) -> tuple[object, ...]:
        live = self.live_holders()
        holder: object = status.lease_id and GONE
        holder = next((n for n, each in live.items() if each.lease_id == status.lease_id), holder)
        shows_loss = isinstance(self.model, Healthy)
        views = [
            live[n].view(shows_loss=shows_loss) if n in live else OwnerView()
            for n in range(len(self.model.owners))
        ]
        return holder, status.token, *views

    def _predicted(self, state: State) -> tuple[object, ...]:
        model = self._look(state)
        holder = next((n for n, o in enumerate(model.owners) if o is model.holder), model.holder)
        return holder, model.token, *map(OwnerView.in_model, model.owners)

    def _compare_times(self, status: LeaseStatus) -> None:
        """Deadlines and expiry agree to the millisecond, and timers are due when they must be."""
        timing, live = self.timing, self.live_holders()
        for holder in filter(None, self.cluster.holders):
            sent = holder.process.sent
            may_hold = holder.lease_id == status.lease_id or not all(m.landed for m in sent)
            left = holder.worker.stage == "left" and not (
                holder.crashed or holder.worker.was_cancelled
            )
            if left and may_hold and not isinstance(sent[-1].request, Release):
                raise self._mismatch("a hold that may have the lease ended without a release")
        for deadline, left_ms in self.time_left().items():
            if deadline.name == "lease_ends" and left_ms == 0:
                raise self._mismatch("the lease has outlived its expiry")
            if deadline.name in _TIMER_DEADLINES and left_ms <= self.model.bounds.pause:
                owner = self.model.owners.index(deadline.members[0])
                if not live[owner].process.due_timers():
                    raise self._mismatch(f"no timer is due for {deadline!r}")
        model = self._look()
        expected_ms = timing.lease_duration_ms - model.lease_age * self.cluster.store_rate
        if status.lease_id and status.expires_in_ms != expected_ms:
            raise self._mismatch(f"the lease ends in {status.expires_in_ms} ms, not {expected_ms}")
        if status.value != self._written:
            raise self._mismatch(f"the store holds {status.value!r}, not {self._written!r}")
        for owner, holder in live.items():
            if holder.worker.lease and model.owners[owner].hold is Hold.RENEWING:
                usable_ms = timing.lease_duration_ms - timing.renewal_safety_margin_ms
                expected_ms = usable_ms - model.owners[owner].age * self.cluster.owner_rates[owner]
                if holder.max_hold_ms and holder.work_began_ms:
                    held_ms = holder.process.now_ms() - holder.work_began_ms
                    expected_ms = min(expected_ms, holder.max_hold_ms - held_ms)
                remaining_ms = holder.worker.lease.remaining_ms()
                if remaining_ms != max(0, math.floor(expected_ms)):
                    raise self._mismatch(f"remaining_ms() is {remaining_ms}, not {expected_ms}")

    def _note(self, owner: int | None, path: Path, steps: list[Step]) -> None:
        for name, step in zip(path, steps, strict=True):
            call = self._actions.get((name, owner)) or self._actions[name, None]
            self.story.append(f"{self.cluster.time.now_ms:>10g} ms  {call.actor}: {step.outcome}")

    def _mismatch(self, what: str) -> MismatchError:
        return MismatchError(
            "\n".join([*self.story, f"{self.cluster.time.now_ms:>10g} ms  {what}"])
        )


def _show(view: tuple[object, ...]) -> str:
    holder, token, *owners = view
    holder = f"owner {holder}" if isinstance(holder, int) else holder or "nobody"
    return f"held by {holder} with token {token}" + "".join(f" | {owner}" for owner in owners)
