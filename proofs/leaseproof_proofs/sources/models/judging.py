"""The verdicts on a user's model. Unlike ours, its theorem and its lemmas may be wrong."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence

from leaseproof_model import Claim, ModelError
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.smt.outcomes import Outcome, Proof
from leaseproof_proofs.sources.models.design import OwnModel
from leaseproof_proofs.sources.models.mistakes import place_of
from leaseproof_proofs.verify.background import in_background
from leaseproof_proofs.verify.judging import (
    DisagreementError,
    Finding,
    judge,
    prove_theorem,
    search_claim,
    theorem_covers,
)
lazy from leaseproof_proofs.search.explore import SearchResult
lazy from leaseproof_proofs.smt.prover import prove

_DISAGREE = (
    "is violated at these settings, yet its theorem goes through, so the proof saw another model "
    "than the search did. Look for code that tells a symbol from a number, as isinstance does; "
    "if there is none, this is a bug in leaseproof"
)


def findings_of(own: OwnModel, budget: Budget) -> list[Finding]:
    claims, found = own.claims(), []

    def quietly() -> list[tuple[Proof | None, Proof]] | None:
        with contextlib.suppress(Exception):  # it is raised again below, with the user's line
            return list(_proofs(own, claims, budget))
        return None

    with in_background([quietly], first=True) as finish:
        results = [search_claim(claim, 2, budget) for claim in claims]
        proofs = finish()[0] or list(_proofs(own, claims, budget))
    for claim, result, (proof, passes) in zip(claims, _pooled(own, results), proofs, strict=True):
        if not result.counterexample:
            claim = _annotated(
                own, claim, proof, passes, idle=not (result.fired or result.cut_short)
            )
        owners = max(map(len, own.families.values()), default=0)
        try:
            found.append(judge(own, claim, owners, result, proof, passes))
        except DisagreementError:
            raise ModelError(f"{claim.invariant} {_DISAGREE}", own.kind, claim.invariant) from None
    return found


def _pooled(own: OwnModel, results: Sequence[SearchResult]) -> Iterator[SearchResult]:
    """The searches share a model and its witnesses, so what one has reached counts for all."""
    partial = [each for each in results if each.cut_short]
    unseen = [{*each.unseen, *each.unreachable} for each in results if not each.counterexample]
    fired = frozenset[str]().union(*(each.fired for each in results))
    if partial and not fired:
        model = Concrete(own.build())
        possible = (c for c in model.layout.calls("action") if model.steps(model.initial, c))
        fired = frozenset(call.name for call in itertools.islice(possible, 1))
    for result in results:
        if result.cut_short:
            by_all = tuple(name for name in result.unseen if all(name in each for each in unseen))
            yield dataclasses.replace(result, fired=fired, unseen=by_all)
        else:
            yield result


def _proofs(
    own: OwnModel, claims: Sequence[Claim], budget: Budget
) -> Iterator[tuple[Proof | None, Proof]]:
    """For each claim, the attempt at its theorem, and whatever shows that time can pass."""
    progress = None
    for claim in claims:
        proof = attempt(own, claim, budget) if theorem_covers(claim) else None
        if proof and not proof.open:
            yield proof, proof
        else:
            yield proof, (progress := progress or _progress(own, budget))


def attempt(own: OwnModel, claim: Claim, budget: Budget) -> Proof:
    """The cut-off speaks for larger families, so each smaller one gets a proof of its own."""
    proof, theorem = prove_theorem(claim, budget), claim.theorem
    assert theorem
    for size in () if claim.as_built or proof.open else range(own.fewest_members, proof.cut_off):
        goals = [claim.invariant, *theorem.lemmas]
        model = theorem.model(size)
        small = prove(lambda _: model, goals, theorem.premises, budget, as_built=True)  # noqa: B023
        if small.open:
            return Proof([*proof.outcomes, *small.open], proof.cut_off)
    return proof


def _progress(own: OwnModel, budget: Budget) -> Proof:
    """That time can pass, with the help of whichever lemmas and invariants are inductive."""
    helpers = [*own.marked("lemma"), *own.marked("invariant")] if own.marked("deadline") else []
    while True:
        proof = prove(lambda _: own.build(), helpers, budget=budget, as_built=True)
        broken = {each.name.rpartition(" ")[2] for each in proof.open if not _is_about_time(each)}
        if broken.isdisjoint(helpers):
            return proof
        helpers = [name for name in helpers if name not in broken]


def _is_about_time(outcome: Outcome) -> bool:
    return outcome.name.startswith("time can pass") or outcome.name.endswith(" every deadline")


def _annotated(
    own: OwnModel, claim: Claim, proof: Proof | None, passes: Proof, *, idle: bool
) -> Claim:
    notes: list[tuple[str, str]] = []
    if passes.open:
        notes = list(offending_step(own, passes.open[0]))
    elif proof and proof.open and (own.marked("lemma") or own.marked("condition")):
        notes = list(offending_step(own, proof.open[0]))
    elif proof is None:
        notes = [("theorem", "these settings do not meet its conditions")]
    # Conditions that were not shown to suffice say nothing about slack.
    conditions = claim.conditions if proof and not proof.open else ()
    vacuous = "no action can ever happen" if idle else None
    return dataclasses.replace(claim, notes=notes, conditions=conditions, vacuous=vacuous)


def offending_step(own: OwnModel, outcome: Outcome) -> Iterator[tuple[str, str]]:
    """Each part with its label."""

    def at(name: str) -> str:
        place = place_of(own.kind, name) if hasattr(own.kind, name) else None
        return f" ({place[0]}:{place[1]})" if place else ""

    if outcome.status == "unknown":
        yield "proof", f"Z3 did not decide in time whether {outcome.name}"
        return
    step = re.fullmatch(r"((\w+).*) keeps (\w+|every deadline)", outcome.name)
    goal = re.sub(r"\(.*", "", outcome.name).rpartition(" ")[2] if step is None else step[3]
    yield "proof", f"it fails to show that {outcome.name}{at(goal)}"
    parts = dict(line.split(" ", 1) for line in outcome.detail.splitlines())
    if "with" in parts:
        yield "with", f"{parts['with']} (in ms)"
    if step or outcome.name.startswith("time can pass"):
        yield (
            "before",
            f"{parts['from']}; all else as at the start" if "from" in parts else "the start",
        )
        if step:
            yield "action", "time passes" if step[1] == "waiting" else f"{step[1]}{at(step[2])}"
            yield "after", parts.get("to", "nothing changes")
        else:
            yield "action", "none that the deadline names can meet it, without making another due"
        yield "repair", "if the state before cannot be reached, add a @lemma that rules it out"
