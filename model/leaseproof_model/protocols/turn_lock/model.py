"""A turn lock, the sandbox that its turn runs in, and reconcilers that judge whether it is stale.

A probe's step is the instant at which it looks. Any time can pass between a reconciler's steps, so
its evidence can be old, and a successor can lock in the middle. Until a turn has registered, the
session probe reports the previous turn, which is over.

`stage` is that of the turn that the held lock is for. A turn whose lock is gone need not be
followed: a successor could start at that very instant.
"""

from enum import Enum, auto
from typing import ClassVar, NamedTuple

from leaseproof_model import (
    Clock,
    Due,
    Record,
    Span,
    Token,
    action,
    deadline,
    has_passed,
    invariant,
    require,
    tag,
    witness,
)
from leaseproof_model.protocols.lease import Holder, Lease


class Policy(NamedTuple):
    """The timings, in real milliseconds."""

    grace: Span
    terminal_grace: Span
    ttl: Span
    cold_start: float
    registration: float
    longest_turn: float
    wall_skew: float
    recovery: float


class Sandbox(NamedTuple):
    probes_can_fail: bool
    outlives: bool
    """Whether a turn can run on when its holder has died."""


class Stage(Enum):
    OVER = auto()
    COLD = auto()
    UNREGISTERED = auto()
    LIVE = auto()


class Step(Enum):
    """What a reconciler does next."""

    READ_LOCK = auto()
    READ_CLOCK = auto()  # a step of its own only with a timestamp fence
    PROBE_SANDBOX = auto()
    PROBE_SESSION = auto()
    RELEASE = auto()


class Verdict(Enum):
    """What the probes say of a turn."""

    LIVE = auto()
    OVER = auto()
    UNREACHABLE = auto()


class Reconciler(Record):
    step: Step = Step.READ_LOCK
    judged: Token = 0
    age: Clock = 0  # of the lock that it read
    past_grace: bool = False
    past_terminal_grace: bool = False
    heard_live: bool = False  # only the claims look at it


class TurnPolicy(Lease):
    reconciler: ClassVar[type[Reconciler]] = Reconciler
    first_stage: ClassVar[Stage] = Stage.COLD

    stage: Stage = Stage.OVER
    lock_age: Clock = 0
    stage_age: Clock = 0  # since the sandbox came up, or since the turn ended

    # What only the claims look at.
    freed_despite_live: bool = False
    freed_a_successor: bool = False

    def set_policy(self, reconcilers: int, policy: Policy, sandbox: Sandbox) -> None:
        names = ["reconciler", *(f"reconciler {n + 1}" for n in range(1, reconcilers))]
        self.reconcilers = self.reconciler.named(names[:reconcilers])
        self.policy = policy
        self.sandbox = sandbox

    # ---- The sandbox

    @action(by="sandbox")
    def come_up(self) -> str:
        require(self.stage is Stage.COLD)
        self.stage, self.stage_age = Stage.UNREGISTERED, 0
        return "runs, and still knows only the previous turn"

    @action(by="sandbox")
    def register(self) -> str:
        require(self.stage is Stage.UNREGISTERED)
        self.stage = Stage.LIVE
        return "knows the turn"

    @deadline("come_up")
    def cold_start_ends(self) -> Due:
        return (self.lock_age, self.policy.cold_start) if self.stage is Stage.COLD else None

    @deadline("register")
    def registration_ends(self) -> Due:
        waiting = self.stage is Stage.UNREGISTERED
        return (self.stage_age, self.policy.registration) if waiting else None

    # ---- A reconciliation

    @action
    def read_lock(self, r: Reconciler) -> str:
        return f"{self._read_lock(r)}, and {self._read_clock(r)}"

    @action
    def probe_sandbox(self, r: Reconciler) -> str:
        require(r.step is Step.PROBE_SANDBOX)
        up = self.stage in (Stage.UNREGISTERED, Stage.LIVE)
        if not (up or (self.stage is Stage.OVER and self.either())):
            tag("no_sandbox")
            return self._conclude(r, Verdict.UNREACHABLE, "finds no sandbox")
        if up and self.sandbox.probes_can_fail and self.either():
            tag("sandbox_probe_failed")
            return self._conclude(r, Verdict.UNREACHABLE, "sees its sandbox probe fail")
        tag("sandbox_running")
        r.step = Step.PROBE_SESSION
        return "finds the sandbox running"

    @action
    def probe_session(self, r: Reconciler) -> str:
        require(r.step is Step.PROBE_SESSION)
        can_fail = self.sandbox.probes_can_fail or self.stage in (Stage.OVER, Stage.COLD)
        if can_fail and self.either():
            tag("session_probe_failed")
            return self._conclude(r, Verdict.UNREACHABLE, "sees its session probe fail")
        if self.stage is Stage.LIVE:
            tag("turn_live")
            r.heard_live = True
            return self._conclude(r, Verdict.LIVE, "hears that the turn is live")
        tag("turn_over")
        return self._conclude(r, Verdict.OVER, "hears that nothing is running")

    @action(by="store")
    def land_forced_release(self, r: Reconciler) -> str:
        require(r.step is Step.RELEASE)
        if self.holder is None or not self._passes_fence(r):
            return self._end(r, "refuses the forced release: that lock is gone")
        if self._is_guarded():
            return self._end(r, "refuses the forced release: the lock's renewal is live")
        if r.heard_live:
            self.freed_despite_live = True
        if not self._judges_this_lock(r):
            self.freed_a_successor = True
        tag("deleted")
        story = f"deletes the lock of {self.holder}, with token {self.token}"
        self._free()
        return self._end(r, story)

    @action
    def drop_out(self, r: Reconciler) -> str:
        require(r.step is not Step.READ_LOCK)
        self._reset(r)
        return "crashes"

    # ---- What is claimed

    @witness
    def running_turn_is_judged(self, r: Reconciler) -> bool:
        return r.step is not Step.READ_LOCK and self.stage is not Stage.OVER

    @invariant
    def live_verdict_holds(self) -> bool:
        return not self.freed_despite_live

    @witness
    def session_is_asked_of_a_live_turn(self, r: Reconciler) -> bool:
        return r.step is Step.PROBE_SESSION and self.stage is Stage.LIVE

    @invariant
    def successor_survives(self) -> bool:
        return not self.freed_a_successor

    @witness
    def reconciler_meets_successor(self, r: Reconciler) -> bool:
        return r.step is not Step.READ_LOCK and self.holder is not None and r.judged < self.token

    @witness
    def dead_turn_holds_the_lock(self) -> bool:
        return self.holder is not None and self.stage is Stage.OVER

    # ---- The steps, in detail

    def _is_guarded(self) -> bool:
        return False

    def _judges_this_lock(self, r: Reconciler) -> bool:
        return r.step is not Step.READ_LOCK and self.holder is not None and self._is_same_lock(r)

    def _is_same_lock(self, r: Reconciler) -> bool:
        return r.judged == self.token

    def _passes_fence(self, r: Reconciler) -> bool:
        return r.judged == self.token

    def _read_lock(self, r: Reconciler) -> str:
        require(r.step is Step.READ_LOCK and self.holder is not None)
        r.step, r.judged, r.age = Step.PROBE_SANDBOX, self.token, self.lock_age
        return f"reads the lock with token {r.judged}"

    def _read_clock(self, r: Reconciler) -> str:
        r.past_grace = has_passed(self, r.age, self.policy.grace)
        r.past_terminal_grace = has_passed(self, r.age, self.policy.terminal_grace)
        if r.past_grace and r.past_terminal_grace:
            return "finds it past both graces"
        if r.past_grace or r.past_terminal_grace:
            return f"finds it past the {'grace' if r.past_grace else 'terminal grace'}"
        return "finds it young"

    def _is_stale(self, r: Reconciler, verdict: Verdict) -> bool:
        if verdict is Verdict.LIVE:
            return False
        return r.past_terminal_grace if verdict is Verdict.OVER else r.past_grace

    def _conclude(self, r: Reconciler, verdict: Verdict, story: str) -> str:
        if not self._is_stale(r, verdict):
            return self._end(r, f"{story}, and leaves the lock")
        tag("sends_release")
        r.step = Step.RELEASE
        return f"{story}, and sends a forced release"

    def _end(self, r: Reconciler, story: str) -> str:
        self._reset(r)
        return story

    def _reset(self, r: Reconciler) -> None:
        r.step, r.judged = Step.READ_LOCK, 0
        r.past_grace = r.past_terminal_grace = r.heard_live = False

    def _grant(self, holder: Holder) -> None:
        super()._grant(holder)
        self.lock_age = self.stage_age = 0
        self.stage = self.first_stage if self._wants_a_turn(holder) else Stage.OVER

    def _wants_a_turn(self, holder: Holder) -> bool:
        return True

    def _end_turn(self) -> None:
        if self.stage is not Stage.OVER:
            self.stage, self.stage_age = Stage.OVER, 0

    def _free(self) -> None:
        super()._free()
        self.stage = Stage.OVER
