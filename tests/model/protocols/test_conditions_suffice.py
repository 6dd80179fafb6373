"""Where no theorem backs a claim's conditions, `limits` and `suggest` still lean on them."""

import math
import random

import pytest

from leaseproof_proofs.budget import Budget
from leaseproof_proofs.sources.keys import changed
from leaseproof_proofs.sources.timing_file import TimingSubject
from leaseproof_proofs.tuning.conditions import Line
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
    subject = TimingSubject(file)
    movable = [subject.settings[each] for each in subject.sections[section].movable()]
    durations = [each for each in movable if each.kind == "duration"]
    assumed, chosen = ([x.name for x in durations if x.role == y] for y in ("assumed", "chosen"))
    while True:
        sizes = {each: round(10 ** rng.uniform(1, 3.5)) for each in chosen}
        sizes |= {each: rng.choice([0, round(10 ** rng.uniform(0, 3))]) for each in assumed}
        trial, setting = changed(file, sizes), rng.choice(assumed)
        claims = TimingSubject(trial).claims_with({}, [section])
        if claims and all(each.slack_ms >= 0 for each in claims[name].conditions):
            line = Line(TimingSubject(trial), setting, [section])
            if (most := line.range_around(line.start, [name]).most) is not None:
                return TimingSubject(trial).claims_with({setting: most}, [section])[name]


@pytest.mark.parametrize("name", ["heartbeat.no-false-loss", "supervisor.no-false-alarm"])
@pytest.mark.parametrize("seed", range(60))
def test_the_search_finds_nothing_at_the_edge_of_the_conditions(name, seed):
    result = CHECKER.search(claim_at_an_edge(random.Random(seed), name))
    assert (result.counterexample, result.cut_short) == (None, None)
