"""Assertions about timing files, models and stores, for pytest."""

import contextlib
import os
from collections.abc import Collection, Mapping, Sequence

import msgspec

from leaseproof import LeaseStore
from leaseproof_proofs.conformance import replayed
from leaseproof_proofs.conformance.replay import departure
from leaseproof_proofs.conformance.run import Effort
from leaseproof_proofs.conformance.run_on_store import check_store
from leaseproof_proofs.conformance.saved_traces import Counterexample
from leaseproof_proofs.conformance.store.clients import clients_of
from leaseproof_proofs.conformance.store.dialogue import CLIENTS
from leaseproof_proofs.reports.findings import finding_text
from leaseproof_proofs.sources.reading import Request, subjects
from leaseproof_proofs.verify.checker import Checker


def assert_safe(
    path: str | os.PathLike[str] | None = None,
    *,
    profile: str | None = None,
    properties: Collection[str] | None = None,
    owners: int | None = None,
    settings: Mapping[str, str] = frozendict(),
) -> None:
    """Fails with the timeline unless every property, or each one named, is proved or holds.

    `path` is a timing file, or a model in a .py file, which takes `settings` as `--set` does.
    """
    __tracebackhide__ = True
    named = {properties} if isinstance(properties, str) else set(properties or ())
    checker, lines = Checker(owners or 2, replays=replayed), []
    assignments = [f"{name}={value}" for name, value in settings.items()]
    file = None if path is None else os.fspath(path)
    with subjects(Request(file, profile, assignments, owners, checker.budget)) as found:
        for subject in found:
            lines += [
                f"{subject.label} has no property {x!r}" for x in sorted(named - {*subject.claims})
            ]
            for finding in checker.findings(subject, named or None):
                if finding.verdict not in ("proved", "holds"):
                    lines += [f"in {subject.label}:", *finding_text(checker.measured(finding))]
    if lines:
        raise AssertionError("\n".join(lines))


def assert_replays(counterexample: Mapping[str, object]) -> None:
    """Fails unless the real runtime, at the timings saved with it, shows the violation."""
    __tracebackhide__ = True
    saved = msgspec.convert(counterexample, Counterexample)
    design, claim, trace = saved.rebuilt()
    if why := departure(design, claim, saved.owners, trace):
        raise AssertionError(f"the runtime does not show {claim.id} failing:\n{why}")


class StoreConformance:
    """The suite of `leaseproof conform --store`. Subclass it under a name that pytest collects,
    and either set `url` or override `connect`."""

    url: str | None = None
    runs = 200
    seed = 0

    def connect(self) -> LeaseStore:
        """A new client of the same store each time. The suite closes it."""
        raise NotImplementedError(f"set url or override connect() in {type(self).__name__}")

    def test_the_model_explains_every_reply(self) -> None:
        __tracebackhide__ = True
        with contextlib.ExitStack() as stack:
            clients: Sequence[LeaseStore]
            if self.url is None:
                clients = [stack.enter_context(self.connect()) for _ in range(CLIENTS)]
            else:
                clients = stack.enter_context(clients_of(self.url))
            suite = check_store(clients, Effort(self.runs, self.seed))
        if suite.mismatch:
            raise AssertionError(f"the store departs from the model\n{suite.mismatch}")
        if suite.missed:
            raise AssertionError(f"it was never certain that the store {', '.join(suite.missed)}")
