"""Judges claims, and does no search, trace or proof twice."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from leaseproof_model import Claim, Design
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.templates import Flatten, Templates, fingerprint, traced
from leaseproof_proofs.smt.outcomes import Proof
from leaseproof_proofs.verify.background import in_background
from leaseproof_proofs.verify.duration import measured
from leaseproof_proofs.verify.goals import (
    prove_progress,
    prove_theorem,
    theorem_covers,
    theorem_key,
)
from leaseproof_proofs.verify.judging import Finding, judge, search_claim
from leaseproof_proofs.verify.subject import Subject
lazy from leaseproof_proofs.search.explore import SearchResult
lazy from leaseproof_proofs.trace import Trace

type Replays = Callable[[Design, Claim, int, Trace], bool | None]
"""Whether the real runtime shows a counterexample. None if the design has no runtime."""


class Checker:
    def __init__(
        self,
        owners: int = 2,
        budget: Budget | None = None,
        announce: Callable[[str], None] = lambda _: None,
        replays: Replays = lambda *_: None,
    ) -> None:
        self.owners = owners
        self.budget = budget or Budget()
        self.announce = announce
        self._replays = replays
        self._templates = Templates()
        self._searches: dict[Hashable, SearchResult] = {}
        self._proofs: dict[Hashable, Proof] = {}
        self._findings: dict[tuple[Design, str], Finding] = {}

    def findings(self, subject: Subject, only: Collection[str] | None = None) -> list[Finding]:
        """Of every claim, or of those with these ids."""
        designs = [section.design() for section in subject.sections.values()]
        cases = [(d, c) for d in designs for c in d.claims() if only is None or c.id in only]
        return [subject.sections[each.section].annotated(each) for each in self.judge(cases)]

    def verify(self, designs: Iterable[Design]) -> list[Finding]:
        return self.judge([(design, claim) for design in designs for claim in design.claims()])

    def judge(self, cases: Sequence[tuple[Design, Claim]]) -> list[Finding]:
        """The proofs run beside the searches."""
        new = {(d, c.id): c for d, c in cases if (d, c.id) not in self._findings}
        if claims := list(new.values()):
            with in_background([partial(self._proofs_of, c) for c in claims], first=True) as finish:
                results = self._pooled(claims)
                self.announce("proving")
                proofs = finish()
            for (key, claim), result, (theorem, progress) in zip(
                new.items(), results, proofs, strict=True
            ):
                if theorem:
                    self._proofs[theorem_key(claim)] = theorem
                owners = self.owners if claim.owners is None else claim.owners
                found = judge(key[0], claim, owners, result, theorem, progress)
                if trace := found.search.counterexample:
                    replayed = self._replays(found.design, claim, owners, trace)
                    found = replace(found, replayed=replayed)
                self._findings[key] = found
        return [self._findings[design, claim.id] for design, claim in cases]

    def search(self, claim: Claim) -> SearchResult:
        key = self._model_key(claim), claim.invariant, *claim.witnesses
        if key not in self._searches:
            self.announce(f"searching {claim.id}")
            flatten = self._flatten(claim)
            self._searches[key] = search_claim(claim, self.owners, self.budget, flatten)
        return self._searches[key]

    def measured(self, finding: Finding) -> Finding:
        """With how long its violation can last. Ask last: verdicts need the time more."""
        return measured(finding, self.budget, self._flatten(finding.claim))

    def theorem(self, claim: Claim) -> Proof:
        if (key := theorem_key(claim)) not in self._proofs:
            self._proofs[key] = prove_theorem(claim, self.budget)
        return self._proofs[key]

    def _proofs_of(self, claim: Claim) -> tuple[Proof | None, Proof]:
        """The attempt at its theorem, and whatever shows that time can pass."""
        theorem = self.theorem(claim) if theorem_covers(claim) else None
        if theorem and not theorem.open:
            return theorem, theorem
        if (key := (claim.model, claim.as_built, *claim.progress_lemmas)) not in self._proofs:
            self._proofs[key] = prove_progress(claim, self.budget)
        return theorem, self._proofs[key]

    def _flatten(self, claim: Claim) -> Flatten:
        return traced if claim.built_from else self._templates

    def _model_key(self, claim: Claim) -> Hashable:
        return claim.built_from or fingerprint(claim.model(self.owners))

    def _pooled(self, claims: Sequence[Claim]) -> list[SearchResult]:
        """Where searches share a model and its witnesses, what one has reached counts for all."""
        results = [self.search(claim) for claim in claims]
        if not any(each.cut_short for each in results):
            return results
        keys = [(self._model_key(claim), *claim.witnesses) for claim in claims]
        pools = defaultdict(list)
        for key, result in zip(keys, results, strict=True):
            pools[key].append(result)

        def pooled(claim: Claim, result: SearchResult, pool: list[SearchResult]) -> SearchResult:
            missed = [{*x.unseen, *x.unreachable} for x in pool if not x.counterexample]
            unseen = tuple(name for name in result.unseen if all(name in x for x in missed))
            fired = frozenset[str]().union(*(each.fired for each in pool))
            return replace(result, fired=fired or self._first_action(claim), unseen=unseen)

        return [
            pooled(claim, result, pools[key]) if result.cut_short else result
            for claim, result, key in zip(claims, results, keys, strict=True)
        ]

    def _first_action(self, claim: Claim) -> frozenset[str]:
        model = Concrete(claim.model(self.owners))
        possible = (c for c in model.layout.calls("action") if model.steps(model.initial, c))
        return frozenset(call.name for call in itertools.islice(possible, 1))
