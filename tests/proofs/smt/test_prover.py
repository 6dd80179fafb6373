import pytest

from answers import is_refuted
from fischer import Fischer, Phase, Process
from leaseproof_model import Inequality, ModelError, Premises, Term, deadline, require
from leaseproof_model.claims import well_formed
from leaseproof_model.semantics.terms import Symbol
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.smt.prover import prove
from support import design_of
from two_phase_commit import TwoPhaseCommit

WRITE, WAIT = Term("write", Symbol("write")), Term("wait", Symbol("wait"))
FACTS = well_formed(write=WRITE.ms)
SAFE = Premises([Inequality([WRITE], [WAIT], strict=False)], FACTS)
CLAIMS = [
    "exclusion",
    "writers_began_before_the_last_write",
    "nobody_writes_over_a_critical_process",
]


def open_names(kind=Fischer, claims=CLAIMS, premises=SAFE, budget=None):
    proof = prove(lambda n: kind(n, WRITE.ms, WAIT.ms), claims, premises, budget)
    return [outcome.name for outcome in proof.open]


def test_fischer_is_proved_for_any_number_of_processes():
    assert open_names() == []


def test_without_its_condition_it_is_not():
    assert open_names(premises=Premises([], FACTS)) == [f"enter keeps {CLAIMS[2]}"]


def test_a_missing_lemma_shows_the_offending_step():
    [failure] = prove(Fischer, CLAIMS[:1]).open
    assert failure.name == "enter keeps exclusion"
    assert failure.detail.endswith("to process 1.phase = CRITICAL")


def test_contradictory_assumptions_prove_nothing():
    absurd = Premises([*SAFE.conditions, Inequality([WAIT], [WRITE])], FACTS)
    assert open_names(premises=absurd) == ["the assumptions can be met"]


def test_a_time_lock_is_found():
    class Stuck(Fischer):
        def write(self, p):
            require(p.clock > self.write_ms)
            super().write(p)

    assert open_names(Stuck) == ["time can pass at write_lands"]


def test_deadlines_that_force_each_other_for_ever_are_found():
    class Spinning(Fischer):
        def see_lock_free(self, p):
            p.phase, p.clock = Phase.WRITING, 0

        @deadline("see_lock_free")
        def retry_at_once(self, p: Process):
            return (p.clock, 0) if p.phase is Phase.WAITING else None

    assert sorted(open_names(Spinning, [])) == [
        "time can pass at retry_at_once",
        "time can pass at write_lands",
    ]


def test_an_action_that_jumps_past_a_deadline_is_found():
    class Careless(Fischer):
        def see_lock_free(self, p):
            p.phase = Phase.WRITING

    assert open_names(Careless, []) == ["see_lock_free keeps every deadline"]


def test_a_model_that_counts_its_members_has_no_cut_off():
    with pytest.raises(ModelError, match="any number of owners"):
        prove(TwoPhaseCommit, ["consistent"])


def test_a_spent_budget_proves_nothing():
    proof = prove(Fischer, CLAIMS, budget=Budget(seconds=0))
    assert {outcome.status for outcome in proof.outcomes} == {"unknown"}


def heartbeat_theorems():
    return [claim for claim in design_of("heartbeat").claims() if claim.theorem]


@pytest.mark.parametrize(
    ("claim", "lemma"),
    [(claim, lemma) for claim in heartbeat_theorems() for lemma in claim.theorem.lemmas],
    ids=lambda value: getattr(value, "id", value),
)
def test_every_heartbeat_lemma_is_needed(claim, lemma):
    rest = [each for each in claim.theorem.lemmas if each != lemma]
    assert is_refuted(prove(claim.theorem.model, [claim.invariant, *rest], claim.theorem.premises))


def test_a_tie_is_not_proved_safe():
    claim = heartbeat_theorems()[0]
    [condition], facts = claim.theorem.premises
    tie = Premises([Inequality(condition.left, condition.right, strict=False)], facts)
    assert is_refuted(prove(claim.theorem.model, [claim.invariant, *claim.theorem.lemmas], tie))
