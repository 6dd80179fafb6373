"""Each proof obligation of a claim as an SMT-LIB script that stands alone."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from leaseproof_model import Model, Premises
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.export.folder import MARK
from leaseproof_proofs.export.vocabulary import plain
from leaseproof_proofs.smt.obligations import Group, Obligations
from leaseproof_proofs.smt.outcomes import Outcome, Status
from leaseproof_proofs.smt.prover import prove_obligations

_HEADER = f"""; {MARK}
; A finite field is an index into its type's values, a token an integer, and a clock or timing a
; real. A primed name is the value after the step. The obligation itself is at the end.
; To check it: cvc5 FILE, or z3 FILE
(set-logic QF_LIRA)
"""


class Script(NamedTuple):
    name: str
    text: str
    met_if: Literal["sat", "unsat"]
    status: Status
    """What Z3 made of it."""


def to_smtlib(
    build: Callable[[int], Model],
    claims: Sequence[str] = (),
    premises: Premises | None = None,
    budget: Budget | None = None,
    *,
    as_built: bool = False,
) -> list[Script]:
    """One script for each outcome of `prove` with the same arguments, in the same order."""
    budget = budget or Budget()
    with budget.enforced():
        obligations = Obligations(build, claims, premises or Premises(), as_built=as_built)
    satisfiable, *outcomes = prove_obligations(obligations, budget).outcomes
    steps = [
        (group.given, goal) for group in obligations.induction for goal in group.goals.values()
    ]
    for group in _time_passes(obligations, outcomes[len(steps) :]):
        steps += [(group.given, goal) for goal in group.goals.values()]
    context = _HEADER + obligations.context()

    def script(outcome: Outcome, met_if: Literal["sat", "unsat"], *formulas: str) -> Script:
        title = f"; Obligation: {plain(outcome.name)}\n; It is met if the answer is {met_if}.\n"
        asserted = "".join(f"(assert {formula})\n" for formula in formulas)
        text = f"{context}\n{title}{asserted}(check-sat)\n"
        return Script(outcome.name, text, met_if, outcome.status)

    return [
        script(satisfiable, "sat", "|before|"),
        *(
            script(outcome, "unsat", given, f"(not {goal})")
            for outcome, (given, goal) in zip(outcomes, steps, strict=True)
        ),
    ]


def _time_passes(obligations: Obligations, outcomes: Sequence[Outcome]) -> Iterator[Group]:
    """In the order that Z3 found. Any order makes a proof, if each of its obligations is met."""
    waiting, unwritten = list(obligations.deadlines), list(obligations.deadlines)
    for outcome in outcomes:
        groups = ((each, obligations.time_passes(each, waiting)) for each in reversed(unwritten))
        deadline, group = next(pair for pair in groups if outcome.name in pair[1].goals)
        yield group
        unwritten.remove(deadline)
        if outcome.status == "discharged":
            waiting.remove(deadline)
