import random

import pytest

from answers import decided
from leaseproof_model import Clock, action, deadline, require
from leaseproof_model.protocols.supervisor.model import Runner, Supervisor
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.conformance.replay import departure
from leaseproof_proofs.search.explore import search
from leaseproof_proofs.verify.goals import theorem_covers
from leaseproof_proofs.verify.judging import search_claim
from support import design_of, verify

EXCLUSION, FENCING, HONESTY, NO_FALSE_ALARM = range(4)


def random_sections(rng):
    lease = round(10 ** rng.uniform(3, 6))
    timeout = rng.randint(lease // 10, lease * 8 // 10)
    interval = rng.randint(lease // 20, lease)
    return {
        "supervisor": {
            "lease": f"{lease}ms",
            "tick_timeout": f"{timeout}ms",
            "interval": f"{interval}ms",
            "tick_period": f"{rng.randint(lease // 10, lease)}ms",
            "loops": rng.choice([1, 50]),
        },
        "assume": {
            "pause": f"{rng.randint(0, lease // 30)}ms",
            "stop": "0s",
            "store_latency": f"{rng.randint(0, lease // 30)}ms",
            "clock_skew": f"{rng.randint(0, lease // 20)}ms",
            "clock_drift": rng.choice(["0ppm", "100ppm", "1.3%"]),
        },
    }


@pytest.mark.parametrize("seed", range(40))
def test_the_condition_is_tight_to_the_millisecond(seed):
    sections = random_sections(random.Random(seed))
    longest_stop = design_of("supervisor", **sections).claims()[EXCLUSION].conditions[0].slack_ms
    sections["assume"]["stop"] = f"{longest_stop + seed % 2}ms"
    design = design_of("supervisor", **sections)
    claim = design.claims()[EXCLUSION]
    trace = decided(search_claim(claim, 2, Budget())).counterexample
    assert theorem_covers(claim) == (trace is None) == (seed % 2 == 0)
    assert trace is None or departure(design, claim, 2, trace) is None


class AbandonedThread(Supervisor):
    """A tick returns before its thread does, and the runtime waits only so long for the thread."""

    waiter: Runner | None = None
    waited: Clock = 0

    def __init__(self, bounds, wait):
        super().__init__(2, bounds)
        self.wait = wait

    @action
    def abandon_thread(self, o: Runner):
        require(self._is_working(o) and self.waiter is None)
        self.waiter, self.waited = o, 0

    @action
    def release_beside_the_thread(self, o: Runner):
        require(self.waiter is o and self.holder is o and self._is_working(o))
        require(self.waited >= self.wait.earliest)
        self._free()

    @deadline("tick_succeeds", "tick_stops")
    def thread_stops(self, o: Runner):
        runs = self.waiter is o and self._is_working(o)
        return (self.waited, self.bounds.pause + self.bounds.stop) if runs else None

    def _end_shift(self, o):
        super()._end_shift(o)
        if self.waiter is o:
            self.waiter = None


@pytest.mark.parametrize("seed", range(8))
def test_the_wait_for_an_abandoned_thread_outlasts_any_stop_that_is_safe(seed):
    sections = random_sections(random.Random(seed))
    longest_stop = design_of("supervisor", **sections).claims()[EXCLUSION].conditions[0].slack_ms
    sections["assume"]["stop"] = f"{longest_stop}ms"
    design = design_of("supervisor", **sections)

    def overlaps(wait_ms):
        model = AbandonedThread(design.bounds(), design.assume.on_holder_clock(wait_ms))
        return bool(decided(search(model, "no_double_tick")).counterexample)

    assert not overlaps(design.lease - design.tick_timeout)
    assert overlaps(longest_stop)


@pytest.mark.parametrize("seed", range(40))
def test_every_false_alarm_is_explained_and_replays(seed):
    design = design_of("supervisor", **random_sections(random.Random(seed)))
    claim = design.claims()[NO_FALSE_ALARM]
    trace = decided(search_claim(claim, 2, Budget())).counterexample
    assert bool(trace) == any(condition.slack_ms < 0 for condition in claim.conditions)
    assert trace is None or departure(design, claim, 2, trace) is None


@pytest.mark.parametrize(
    "changes", [{"supervisor": {"tick_period": "5s"}}, {"assume": {"clock_skew": "61s"}}]
)
def test_a_short_period_or_a_wide_skew_gives_false_alarms(changes):
    design = design_of("supervisor", **changes)
    finding = verify(design, design.claims()[NO_FALSE_ALARM])
    assert (finding.verdict, finding.replayed, bool(finding.broken)) == ("violated", True, True)


def test_other_loops_are_assumed_unless_the_file_says_otherwise():
    many = design_of("supervisor", supervisor={"loops": 2})
    assert verify(many, many.claims()[NO_FALSE_ALARM]).verdict == "holds"
    slack = [
        d.claims()[NO_FALSE_ALARM].conditions[0].slack_ms for d in (design_of("supervisor"), many)
    ]
    assert slack[0] - slack[1] == 60_007


def test_fenced_stamps_are_not_true_by_construction(monkeypatch):
    land = Supervisor._land_release

    def unfenced(self, o):
        self.holder = o
        return land(self, o)

    monkeypatch.setattr(Supervisor, "_land_release", unfenced)
    trace = decided(
        search_claim(design_of("supervisor").claims()[FENCING], 2, Budget())
    ).counterexample
    assert trace.events[-1].outcome.startswith("takes the stamp")
