"""Verifies many variations of a file, and does no search, trace or proof twice."""

import contextlib
from argparse import Namespace
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial

from leaseproof_model import Claim, Design
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.progress import progress
from leaseproof_proofs.search.templates import Templates, fingerprint
from leaseproof_proofs.smt.outcomes import Proof
from leaseproof_proofs.verify.background import in_background
from leaseproof_proofs.verify.judging import Finding, judge, proofs_of, search_claim, theorem_key
lazy from leaseproof_proofs.search.explore import SearchResult


class Checker:
    def __init__(
        self,
        owners: int = 2,
        budget: Budget | None = None,
        announce: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.owners = owners
        self.budget = budget or Budget()
        self.announce = announce
        self._templates = Templates()
        self._searches: dict[Hashable, SearchResult] = {}
        self._theorems: dict[Hashable, Proof] = {}
        self._findings: dict[tuple[Design, str], Finding] = {}

    def search(self, claim: Claim) -> SearchResult:
        key = fingerprint(claim.model(self.owners)), claim.invariant, *claim.witnesses
        if key not in self._searches:
            self.announce(f"searching {claim.id}")
            self._searches[key] = search_claim(claim, self.owners, self.budget, self._templates)
        return self._searches[key]

    def verify(self, designs: Iterable[Design]) -> list[Finding]:
        """The proofs run beside the searches."""
        cases = [((design, c.id), c) for design in designs for c in design.claims()]
        new = {key: claim for key, claim in cases if key not in self._findings}
        if new:
            work = [partial(proofs_of, c, self.budget, self._theorems) for c in new.values()]
            with in_background(work, first=True) as finish:
                results = [self.search(claim) for claim in new.values()]
                self.announce("proving")
                proofs = finish()
            for (key, claim), result, proof in zip(new.items(), results, proofs, strict=True):
                if proof[0]:
                    self._theorems[theorem_key(claim)] = proof[0]
                self._findings[key] = judge(key[0], claim, self.owners, result, *proof)
        return [self._findings[key] for key, _ in cases]


@contextlib.contextmanager
def checker_for(options: Namespace) -> Iterator[Checker]:
    with progress(Budget.of(options)) as (budget, announce):
        yield Checker(getattr(options, "owners", 2), budget, announce)
