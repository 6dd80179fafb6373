"""Where no theorem backs a claim's conditions, `limits` and `suggest` still lean on them."""

import math
import random

import pytest

from leaseproof_proofs.budget import Budget
from leaseproof_proofs.tuning.ranges import Line, claims_with
from leaseproof_proofs.tuning.settings import assumed_durations, changed, chosen_durations
from leaseproof_proofs.verify.checker import Checker
from support import file_of

CHECKER = Checker(budget=Budget(seconds=math.inf))  # its time would run from collection


def claim_at_an_edge(rng, name):
    """Timings of any ratio, and then one assumption as bad as the conditions allow."""
    section = name.partition(".")[0]
    file = file_of(
        assume={"clock_drift": rng.choice(["0ppm", "100ppm", "5%"])},
        heartbeat={"pace": rng.choice(["sent", "settled"])},
        supervisor={"loops": rng.choice([1, 2])},
    )
    assumed = assumed_durations(file, section)
    while True:
        sizes = {each: round(10 ** rng.uniform(1, 3.5)) for each in chosen_durations(file, section)}
        sizes |= {each: rng.choice([0, round(10 ** rng.uniform(0, 3))]) for each in assumed}
        trial, setting = changed(file, sizes), rng.choice(assumed)
        claims = claims_with(trial, [section])
        if claims and all(each.slack_ms >= 0 for each in claims[name].conditions):
            line = Line(trial, setting, [section])
            if (most := line.range_around(line.start, [name]).most) is not None:
                return claims_with(changed(trial, {setting: most}), [section])[name]


@pytest.mark.parametrize("name", ["heartbeat.no-false-loss", "supervisor.no-false-alarm"])
@pytest.mark.parametrize("seed", range(60))
def test_the_search_finds_nothing_at_the_edge_of_the_conditions(name, seed):
    result = CHECKER.search(claim_at_an_edge(random.Random(seed), name))
    assert (result.counterexample, result.cut_short) == (None, None)
