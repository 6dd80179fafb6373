"""A turn lock, the sandbox that its turn runs in, and reconcilers that judge whether it is stale.

A probe's step is the instant at which it looks. Any time can pass between a reconciler's steps, so
its evidence can be old, and a successor can lock in the middle. Until a turn has registered, the
session probe reports the previous turn, which is over.

`stage` is that of the turn that the held lock is for. A turn whose lock is gone need not be
followed: a successor could start at that very instant.
"""

from enum import Enum, auto
from typing import NamedTuple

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
    lemma,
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


class Flaw(Enum):
    NO_TERMINAL_GRACE = "no-terminal-grace"
    NO_FENCE = "no-fence"
    LATE_FENCE = "late-fence"
    INHERITED_AGE = "inherited-age"
    FENCE_TIE = "fence-tie"
    AGE_OVERRIDES_LIVE = "age-overrides-live"


FENCE_FLAWS = frozenset({Flaw.NO_FENCE, Flaw.LATE_FENCE, Flaw.INHERITED_AGE, Flaw.FENCE_TIE})


class Options(NamedTuple):
    probes_can_fail: bool
    outlives: bool
    timestamp_fence: bool = False
    flaws: frozenset[Flaw] = frozenset()
    probes: bool = True
    """If not, there are no reconcilers, and a release can be forced on any lock at any time."""
    timing_recovery: bool = False
    """If so, only reconciliations that begin after the bound are followed. The others are
    releases forced at any time, and the stages of a living turn make no difference."""


class Stage(Enum):
    OVER = auto()
    COLD = auto()
    UNREGISTERED = auto()
    LIVE = auto()


class Step(Enum):
    """What a reconciler does next."""

    READ_LOCK = auto()
    READ_CLOCK = auto()
    PROBE_SANDBOX = auto()
    PROBE_SESSION = auto()
    RELEASE = auto()


class Reconciler(Record):
    step: Step = Step.READ_LOCK
    judged: Token = 0
    age: Clock = 0  # of the lock that it read
    past_grace: bool = False
    past_terminal_grace: bool = False
    fence: Token = 0  # a timestamp, as the last lock that is no newer than it
    fence_age: Clock = 0

    # What only the claims look at.
    heard_live: bool = False
    identity: Token = 0


class TurnPolicy(Lease):
    stage: Stage = Stage.OVER
    lock_age: Clock = 0
    stage_age: Clock = 0  # since the sandbox came up, or since the turn ended

    # What only the claims look at.
    identity: Token = 0  # of the lock, where a flaw lets tokens repeat
    freed_despite_live: bool = False
    freed_a_successor: bool = False
    wedged: bool = False

    tokens_repeat = False

    def set_policy(self, reconcilers: int, policy: Policy, options: Options) -> None:
        names = ["reconciler", *(f"reconciler {n + 1}" for n in range(1, reconcilers))]
        self.reconcilers = Reconciler.named(names if options.probes else [])
        self.policy = policy
        self.options = options
        self.has_stages = options.probes and not options.timing_recovery
        flaws = options.flaws
        self.by_timestamp = options.timestamp_fence or bool(flaws & FENCE_FLAWS)
        # Each fence flaw is shown alone; the plain timestamp has a gap before it, and ties.
        alone = bool(flaws & FENCE_FLAWS)
        self.fence_slips = Flaw.FENCE_TIE in flaws or (options.timestamp_fence and not alone)
        self.clock_comes_apart = options.timestamp_fence and not alone

    # ---- The sandbox

    @action(by="sandbox", when=lambda model: model.has_stages)
    def come_up(self) -> str:
        require(self.stage is Stage.COLD)
        self.stage, self.stage_age = Stage.UNREGISTERED, 0
        return "runs, and still knows only the previous turn"

    @action(by="sandbox", when=lambda model: model.has_stages)
    def register(self) -> str:
        require(self.stage is Stage.UNREGISTERED)
        self.stage = Stage.LIVE
        return "knows the turn"

    @deadline("come_up")
    def cold_start_ends(self) -> Due:
        cold = self.has_stages and self.stage is Stage.COLD
        return (self.lock_age, self.policy.cold_start) if cold else None

    @deadline("register")
    def registration_ends(self) -> Due:
        waiting = self.has_stages and self.stage is Stage.UNREGISTERED
        return (self.stage_age, self.policy.registration) if waiting else None

    # ---- A reconciliation

    @action
    def read_lock(self, r: Reconciler) -> str:
        require(r.step is Step.READ_LOCK and self.holder is not None)
        r.judged, r.age = self.token, self.lock_age
        if self.tokens_repeat:
            r.identity = self.identity
        if self.options.timing_recovery:
            require(self.stage is Stage.OVER and self.stage_age > self.policy.recovery)
        r.step = Step.READ_CLOCK if self.clock_comes_apart else Step.PROBE_SANDBOX
        if r.step is Step.READ_CLOCK or Flaw.LATE_FENCE in self.options.flaws:
            return f"reads the lock with token {r.judged}"
        return f"reads the lock with token {r.judged}, and {self._read_clock(r)}"

    @action(when=lambda model: model.clock_comes_apart)
    def read_clock(self, r: Reconciler) -> str:
        require(r.step is Step.READ_CLOCK)
        r.step = Step.PROBE_SANDBOX
        return f"reads the clock, and {self._read_clock(r)}"

    @action
    def probe_sandbox(self, r: Reconciler) -> str:
        require(r.step is Step.PROBE_SANDBOX)
        up = self.stage in (Stage.UNREGISTERED, Stage.LIVE)
        if up or (self.stage is Stage.OVER and self.either()):
            if up and self.options.probes_can_fail and self.either():
                tag("sandbox_probe_failed")
                return self._unreachable(r, "sees its sandbox probe fail")
            tag("sandbox_running")
            r.step = Step.PROBE_SESSION
            if Flaw.INHERITED_AGE in self.options.flaws:
                return f"finds the sandbox running, rereads the clock, and {self._read_clock(r)}"
            return "finds the sandbox running"
        tag("no_sandbox")
        return self._unreachable(r, "finds no sandbox")

    @action
    def probe_session(self, r: Reconciler) -> str:
        require(r.step is Step.PROBE_SESSION)
        can_fail = self.options.probes_can_fail or self.stage in (Stage.OVER, Stage.COLD)
        if can_fail and self.either():
            tag("session_probe_failed")
            return self._unreachable(r, "sees its session probe fail")
        if Flaw.LATE_FENCE in self.options.flaws:
            self._read_clock(r)
        if self.stage is Stage.LIVE:
            tag("turn_live")
            r.heard_live = True
            overridden = Flaw.AGE_OVERRIDES_LIVE in self.options.flaws and r.past_grace
            return self._conclude(r, overridden, "hears that the turn is live")
        tag("turn_over")
        stale = r.past_terminal_grace or Flaw.NO_TERMINAL_GRACE in self.options.flaws
        return self._conclude(r, stale, "hears that nothing is running")

    @action(when=lambda model: model.fence_slips)
    def tie(self, r: Reconciler) -> str:
        require(r.step not in (Step.READ_LOCK, Step.READ_CLOCK))
        require(r.fence < self.token and r.fence_age <= self.policy.wall_skew)
        r.fence = self.token
        return f"has a timestamp that the lock with token {self.token} is no newer than"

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
        r.step = Step.READ_LOCK
        return self._end(r, "crashes")

    @action(by="store", when=lambda model: not model.has_stages)
    def land_any_forced_release(self) -> str:
        require(self.holder is not None and not self._is_guarded())
        self._free()
        return "deletes the lock for a forced release"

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

    @invariant
    def recovery(self) -> bool:
        return not self.wedged

    @witness
    def dead_turn_holds_the_lock(self) -> bool:
        return self.holder is not None and self.stage is Stage.OVER

    # ---- Why the claims hold for all timings

    @lemma
    def live_verdict_ends_it(self, r: Reconciler) -> bool:
        return not r.heard_live

    @lemma
    def judged_lock_is_no_newer(self, r: Reconciler) -> bool:
        return r.step is Step.READ_LOCK or r.judged <= self.token

    @lemma
    def graces_have_really_passed(self, r: Reconciler) -> bool:
        if not self._judges_this_lock(r):
            return True
        if r.past_grace and self.lock_age < self.policy.grace.earliest:
            return False
        return not r.past_terminal_grace or self.lock_age >= self.policy.terminal_grace.earliest

    @lemma
    def only_dead_turns_are_released(self, r: Reconciler) -> bool:
        return (
            not (r.step is Step.RELEASE and self._judges_this_lock(r)) or self.stage is Stage.OVER
        )

    @lemma
    def sandbox_came_up_in_time(self) -> bool:
        if self.stage is Stage.UNREGISTERED:
            return self.lock_age - self.stage_age <= self.policy.cold_start
        return True

    @lemma
    def session_is_asked_once_it_is_up(self, r: Reconciler) -> bool:
        asking = r.step is Step.PROBE_SESSION and self._judges_this_lock(r)
        return not asking or self.stage is not Stage.COLD

    @lemma
    def turns_have_locks(self) -> bool:
        if self.holder is None:
            return self.stage is Stage.OVER
        return self.lease_age <= self.lock_age

    @lemma
    def turn_died_after_its_grant(self) -> bool:
        return not self.dead_turn_holds_the_lock() or self.stage_age <= self.lock_age

    @lemma
    def late_reconciler_will_release(self, r: Reconciler) -> bool:
        if not self._judges_this_lock(r):
            return True
        ripe = r.past_grace and r.past_terminal_grace
        return ripe and self.stage is Stage.OVER and not self._is_guarded()

    # ---- The steps, in detail

    def _is_guarded(self) -> bool:
        return False

    def _judges_this_lock(self, r: Reconciler) -> bool:
        if r.step is Step.READ_LOCK or self.holder is None:
            return False
        return r.identity == self.identity if self.tokens_repeat else r.judged == self.token

    def _read_clock(self, r: Reconciler) -> str:
        r.past_grace = has_passed(self, r.age, self.policy.grace)
        r.past_terminal_grace = has_passed(self, r.age, self.policy.terminal_grace)
        if self.by_timestamp:
            r.fence, r.fence_age = self.token, 0
        if r.past_grace and r.past_terminal_grace:
            return "finds it past both graces"
        if r.past_grace or r.past_terminal_grace:
            return f"finds it past the {'grace' if r.past_grace else 'terminal grace'}"
        return "finds it young"

    def _unreachable(self, r: Reconciler, story: str) -> str:
        if Flaw.LATE_FENCE in self.options.flaws:
            story += f", reads the clock, and {self._read_clock(r)}"
        return self._conclude(r, r.past_grace, story)

    def _conclude(self, r: Reconciler, stale: bool, story: str) -> str:
        if not stale:
            return self._end(r, f"{story}, and leaves the lock")
        tag("sends_release")
        r.step = Step.RELEASE
        return f"{story}, and sends a forced release"

    def _passes_fence(self, r: Reconciler) -> bool:
        if Flaw.NO_FENCE in self.options.flaws:
            return True
        return self.token <= r.fence if self.by_timestamp else self.token == r.judged

    def _end(self, r: Reconciler, story: str) -> str:
        if self.options.timing_recovery and self._judges_this_lock(r):
            self.wedged = True
        r.step, r.judged, r.fence, r.identity = Step.READ_LOCK, 0, 0, 0
        r.past_grace = r.past_terminal_grace = r.heard_live = False
        return story

    def _grant(self, holder: Holder) -> None:
        super()._grant(holder)
        self.lock_age = self.stage_age = 0
        if self.tokens_repeat:
            self.identity = self.identity + 1
        self.stage = Stage.OVER
        if self.options.probes and self._wants_a_turn(holder):
            self.stage = Stage.COLD if self.has_stages else Stage.LIVE

    def _wants_a_turn(self, holder: Holder) -> bool:
        return True

    def _end_turn(self) -> None:
        if self.stage is not Stage.OVER:
            self.stage, self.stage_age = Stage.OVER, 0

    def _free(self) -> None:
        super()._free()
        self.stage = Stage.OVER
