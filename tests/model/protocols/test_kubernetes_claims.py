import dataclasses
import math
import random
from fractions import Fraction

import pytest

from answers import is_refuted
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.kubernetes.claims import KubernetesDesign, Settings
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.smt.prover import prove
from leaseproof_proofs.verify.checker import Checker

IDEAL = Assumptions(pause=0, stop=0, clock_drift=Fraction(0), store_latency=0)
USUAL = Assumptions(pause=250, stop=1000, clock_drift=Fraction(1, 10_000), store_latency=250)
EXCLUSION, NO_FALSE_LOSS, TAKEOVER = range(3)


@pytest.fixture(scope="module")
def checker():
    return Checker()


def design(lease, deadline, period, *, releases=False, assume=IDEAL, **others):
    lease, deadline, period = (round(each * 1000) for each in (lease, deadline, period))
    settings = Settings(lease, deadline, period, max(1000, deadline // 2), releases)
    return KubernetesDesign(assume, settings, settings, **others)


def holds(checker, design, claim=EXCLUSION):
    result = checker.search(design.claims()[claim])
    assert not result.cut_short
    assert not result.unreachable
    return not result.counterexample


# Kubernetes 1.34.3, cut off by a proxy: when the leader stopped, and when a follower acquired.
@pytest.mark.parametrize(
    ("timing", "releases", "stops", "acquires", "margin"),
    [
        ((15, 10, 2), False, 12, (15.1, 19.5), 3),
        ((9, 8, 4), False, 12, (10.9, 21.1), -3),
        ((9, 8, 6), False, 14, (11.0, 30.5), -5),
        ((137, 107, 26), False, 133, (173.4, 173.4), 4),
        ((15, 10, 2), True, 17, (16.4, 20.8), -2),
    ],
)
def test_it_agrees_with_each_measured_row(checker, timing, releases, stops, acquires, margin):
    cut_off = design(*timing, releases=releases, release_lands=False)
    findings = checker.verify([cut_off])
    assert findings[EXCLUSION].verdict == ("proved" if margin > 0 else "violated")
    assert cut_off.margin() == margin * 1000 == (timing[0] - stops) * 1000
    assert findings[TAKEOVER].verdict == "holds"
    assert timing[0] <= acquires[0] <= acquires[1] <= cut_off.worst_takeover() / 1000


@pytest.mark.parametrize("spent_on", ["stop", "store_latency"])
@pytest.mark.parametrize(
    ("timing", "releases", "margin"),
    [((15, 10, 2), False, 3000), ((137, 107, 26), False, 4000), ((30, 10, 2), True, 13_000)],
)
def test_the_search_flips_at_the_margin(checker, timing, releases, margin, spent_on):
    def spending(ms):
        assume = IDEAL._replace(**{"stop" if releases else spent_on: ms})
        return design(*timing, releases=releases, release_lands=False, assume=assume)

    assert checker.verify([spending(margin - 1)])[EXCLUSION].verdict == "proved"
    assert not holds(checker, spending(margin))


@pytest.mark.parametrize("timing", [(15, 10, 2), (3600, 2, 1)])
def test_a_release_that_lands_breaks_exclusion_whatever_the_margin(checker, timing):
    finding = checker.verify([design(*timing, releases=True)])[EXCLUSION]
    assert finding.verdict == "violated"
    assert "release_on_cancel = false" in finding.claim.beyond_timing
    if timing[0] > 15:
        assert "land_release" in [each.action for each in finding.search.counterexample.events]


def test_a_lost_reply_breaks_the_defaults_and_the_verdict_says_so(checker):
    assert not holds(checker, design(15, 10, 2, assume=IDEAL._replace(store_latency=5000)))
    notes = dict(design(15, 10, 2).claims()[EXCLUSION].notes)
    assert "latency of 5 s, which is more than this margin" in notes["leans on"]
    assert "more than" not in dict(design(30, 10, 2).claims()[EXCLUSION].notes)["leans on"]


def test_a_follower_gets_only_whole_seconds_from_the_record(checker):
    recent = design(12.9, 10, 2)
    older = dataclasses.replace(recent, follower=recent.follower._replace(lease_from_record=False))
    assert (recent.margin(), older.margin()) == (0, 900)
    assert not holds(checker, recent)
    assert holds(checker, older)


def test_renewals_within_a_second_look_alike(checker):
    assert not holds(checker, design(11, 10, 0.2))
    assert holds(checker, design(12, 10, 0.2))


@pytest.mark.parametrize("name", ["pause", "stop", "store_latency"])
def test_an_unbounded_assumption_is_never_safe(checker, name):
    unbounded = design(60, 10, 2, assume=USUAL._replace(**{name: math.inf}))
    assert checker.verify([unbounded])[EXCLUSION].verdict == "violated"


def test_the_theorem_needs_its_condition_and_every_lemma():
    theorem = design(15, 10, 2).claims()[EXCLUSION].theorem

    def fails(lemmas, premises):
        return is_refuted(prove(theorem.model, ["no_two_leaders", *lemmas], premises, Budget()))

    assert fails(theorem.lemmas, theorem.premises._replace(conditions=[]))
    for left_out in theorem.lemmas:
        assert fails([each for each in theorem.lemmas if each != left_out], theorem.premises)


@pytest.mark.parametrize(
    ("timing", "outage"),
    [((15, 10, 2), 4999), ((137, 107, 26), 53_499), ((9, 8, 4), 999), ((3600, 2400, 2), 1_199_999)],
)
def test_the_outage_is_ridden_out_and_no_longer_one_is(checker, timing, outage):
    assert design(*timing).outage_ridden_out() == outage
    assert holds(checker, design(*timing), NO_FALSE_LOSS)
    longer = design(*timing, required_outage=outage + 1)
    assert not holds(checker, longer, NO_FALSE_LOSS)


@pytest.mark.parametrize(
    ("timing", "assume", "worst"),
    [((15, 10, 2), IDEAL, 23_800), ((137, 107, 26), IDEAL, 251_400), ((15, 10, 2), USUAL, 27_554)],
)
def test_the_worst_takeover_can_happen(checker, timing, assume, worst):
    assert design(*timing, assume=assume).worst_takeover() == worst
    assert holds(checker, design(*timing, assume=assume), TAKEOVER)
    sooner = design(*timing, assume=assume, required_takeover=worst - 1)
    assert not holds(checker, sooner, TAKEOVER)


def test_the_conditions_suffice_in_random_mixed_fleets(checker):
    chance = random.Random(6)

    def settings():
        period = chance.choice([400, 1000, chance.randint(300, 6000)])
        deadline = period * 6 // 5 + chance.randint(1, 12_000)
        timeout = chance.choice([max(1000, deadline // 2), chance.randint(100, deadline)])
        switches = chance.random() < 0.3, chance.random() < 0.6
        return Settings(deadline + chance.randint(1, 20_000), deadline, period, timeout, *switches)

    seen = set()
    for _ in range(40):
        delays = [chance.choice([0, chance.randint(0, 600)]) for _ in range(3)]
        assume = Assumptions(*delays[:2], Fraction(chance.choice([0, 1, 200]), 10**4), delays[2])
        outage = chance.choice([None, chance.randint(0, 6000)])
        fleet = KubernetesDesign(assume, settings(), settings(), outage, release_lands=False)
        for number, claim in enumerate(fleet.claims()):
            met = all(each.slack_ms >= 0 for each in claim.conditions)
            seen.add((number, holds(checker, fleet, number)))
            assert holds(checker, fleet, number) or not met, (claim.id, fleet)
    assert len(seen) == 5


def test_time_passes_in_a_model_that_does_not_count_ticks(checker):
    findings = checker.verify([design(3600, 2400, 2, assume=USUAL)])
    assert [each.verdict for each in findings] == ["proved", "holds", "holds"]


def test_three_pods_change_no_verdict():
    three = Checker(owners=3)
    assert holds(three, design(15, 10, 2, assume=USUAL))
    assert not holds(three, design(14, 10, 2, assume=USUAL))
