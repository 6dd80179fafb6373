"""A second solver judges the exported text of every obligation."""

import cvc5

from fischer import Fischer
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.export.smtlib import proofs_as_smtlib, to_smtlib
from leaseproof_proofs.smt.prover import prove

LEMMAS = ["writers_began_before_the_last_write", "nobody_writes_over_a_critical_process"]


def cvc5_says(text, **options):
    solver = cvc5.Solver(cvc5.TermManager())
    for name, value in options.items():
        solver.setOption(name, value)
    parser = cvc5.InputParser(solver)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, text, "the export")
    said = []
    while not (command := parser.nextCommand()).isNull():
        said += command.invoke(solver, parser.getSymbolManager()).splitlines()
    return said


def answers(scripts):
    """What the scripts start with is read only once, which takes a fraction of the time."""
    shared = scripts[0].text.partition("; Obligation:")[0]
    assert all(each.text.startswith(shared) for each in scripts)
    ends = (f"\n(push 1){each.text.removeprefix(shared)}(pop 1)" for each in scripts)
    return cvc5_says(shared + "".join(ends), incremental="true")


def test_cvc5_confirms_every_obligation(claim):
    proofs = proofs_as_smtlib(claim, Budget())
    assert ("theorem" in proofs) == bool(claim.theorem) and proofs
    for scripts in proofs.values():
        assert {each.status for each in scripts} == {"discharged"}
        assert answers(scripts) == ["sat"] + ["unsat"] * (len(scripts) - 1)
        for each in (scripts[0], scripts[len(scripts) // 2], scripts[-1]):
            assert cvc5_says(each.text) == [each.met_if]


def fischer(write_ms, lemmas):
    scripts = to_smtlib(prove(lambda n: Fischer(n, write_ms, 10), ["exclusion", *lemmas]))
    refuted = [x for x, answer in zip(scripts, answers(scripts), strict=True) if answer != x.met_if]
    assert refuted == [each for each in scripts if each.status == "failed"]
    return [each.name for each in refuted]


def test_cvc5_refutes_a_false_theorem_and_a_missing_lemma():
    assert fischer(10, LEMMAS) == []
    assert fischer(11, LEMMAS) == ["enter keeps nobody_writes_over_a_critical_process"]
    assert fischer(10, []) == ["enter keeps exclusion"]


def test_cvc5_refutes_a_model_in_which_time_stops():
    class Stuck(Fischer):
        def write(self, p):
            self.lock = p

    scripts = to_smtlib(prove(Stuck))
    assert (scripts[-1].name, answers(scripts)[-1]) == ("time can pass at write_lands", "sat")
