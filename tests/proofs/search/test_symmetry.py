import pytest

from fischer import Fischer, Phase, Process
from leaseproof_model import action, deadline, invariant, require
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.explore import search
from leaseproof_proofs.sources.designs import designs, example_file
from leaseproof_proofs.sources.flaws import known_flaws
from leaseproof_proofs.verify.judging import search_claim

ON, OFF = Budget(seconds=3600), Budget(seconds=3600, symmetry=False)
CLAIMS = {c.id: c for design in designs(example_file()).values() for c in design.claims()}


@pytest.mark.parametrize("name", CLAIMS)
def test_a_sound_design_gets_the_same_answers_from_fewer_states(name):
    on, off = (search_claim(CLAIMS[name], 3, budget) for budget in (ON, OFF))
    assert (on.counterexample, on.cut_short, off.counterexample, off.cut_short) == (None,) * 4
    assert (on.fired, on.unreachable, on.slack_ms) == (off.fired, off.unreachable, off.slack_ms)
    assert CLAIMS[name].scope or 3 * on.stored < off.stored


@pytest.mark.parametrize("name", known_flaws())
def test_a_flaw_is_found_in_as_few_steps(name):
    claim = known_flaws()[name].case()[1]
    on, off = (search_claim(claim, 3, budget).counterexample.events for budget in (ON, OFF))
    assert len(on) <= len(off) + 2  # covering a zone can put off a shortest run, on either side


class Privileged(Fischer):
    @action
    def barge_in(self, p: Process):
        require(p is self.processes[-1] and p.phase is Phase.IDLE)
        p.phase = Phase.CRITICAL


class OneIsSlow(Fischer):
    @deadline("write")
    def write_lands(self, p: Process):
        bound = self.write_ms + (p is self.processes[-1])
        return (p.clock, bound) if p.phase is Phase.WRITING else None


class OneIsWatched(Fischer):
    @invariant
    def exclusion(self, p: Process, q: Process):
        return self.processes[1].phase is not Phase.CRITICAL


@pytest.mark.parametrize("kind", [Privileged, OneIsSlow, OneIsWatched])
def test_members_that_differ_are_not_exchanged(kind):
    on, off = (search(kind(4), "exclusion", budget=budget) for budget in (ON, OFF))
    assert on.counterexample and (on.stored, on.visited) == (off.stored, off.visited)
