"""Which proofs a claim rests on, each as its SMT-LIB scripts."""

from leaseproof_model import Claim, Model
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.export.smtlib import Script, to_smtlib
from leaseproof_proofs.smt.cutoff import cut_off
from leaseproof_proofs.sources.models.design import OwnModel
from leaseproof_proofs.verify.judging import theorem_covers

Proofs = dict[str, list[Script]]


def proofs_as_smtlib(claim: Claim, budget: Budget, own: OwnModel | None = None) -> Proofs:
    """Its theorem, if it has one. Unless that covers these timings, also that time can pass."""
    proofs = _theorem(claim, budget, own)
    is_proved = all(each.status == "discharged" for scripts in proofs.values() for each in scripts)
    if is_proved and theorem_covers(claim):
        return proofs
    if own:
        return proofs | {"progress": _own_progress(own, budget)}
    lemmas, as_built = claim.progress_lemmas, claim.as_built
    return proofs | {"progress": to_smtlib(claim.model, lemmas, None, budget, as_built=as_built)}


def _theorem(claim: Claim, budget: Budget, own: OwnModel | None) -> Proofs:
    if (theorem := claim.theorem) is None:
        return {}
    shared = [theorem.invariant or claim.invariant, *theorem.lemmas], theorem.premises, budget

    def for_exactly(model: Model) -> list[Script]:
        return to_smtlib(lambda _: model, *shared, as_built=True)

    proofs = {"theorem": to_smtlib(theorem.model, *shared, as_built=claim.as_built)}
    if own and not claim.as_built:  # families below the cut-off have proofs of their own
        sizes = range(own.fewest_members, cut_off(theorem.model)[0])
        proofs |= {f"theorem-for-{size}": for_exactly(theorem.model(size)) for size in sizes}
    return proofs


def _own_progress(own: OwnModel, budget: Budget) -> list[Script]:
    """A user's lemmas may be wrong, so it leans only on those that are inductive."""
    helpers = [*own.marked("lemma"), *own.marked("invariant")] if own.marked("deadline") else []
    while True:
        scripts = to_smtlib(lambda _: own.build(), helpers, None, budget, as_built=True)
        broken = {each.name.rpartition(" ")[2] for each in scripts if each.status == "failed"}
        if broken.isdisjoint(helpers):
            return scripts
        helpers = [name for name in helpers if name not in broken]
