"""Assertions about timing files and stores, for pytest."""

import contextlib
import os
from collections.abc import Collection, Mapping, Sequence

import msgspec

from leaseproof import LeaseStore
from leaseproof_proofs.conformance.replay import departure
from leaseproof_proofs.conformance.run import Effort
from leaseproof_proofs.conformance.saved_traces import Counterexample
from leaseproof_proofs.conformance.store.clients import clients_of
from leaseproof_proofs.conformance.store.machine import CLIENTS
from leaseproof_proofs.conformance.store.run import check_store
from leaseproof_proofs.reports.findings import finding_text
from leaseproof_proofs.sources.designs import design_of
from leaseproof_proofs.sources.timing_file import every_source
from leaseproof_proofs.verify.checker import Checker


def assert_safe(
    path: str | os.PathLike[str] | None = None,
    *,
    profile: str | None = None,
    properties: Collection[str] | None = None,
    owners: int = 2,
) -> None:
    """Fails with the timeline unless every property, or each one named, is proved or holds."""
    __tracebackhide__ = True
    named = {properties} if isinstance(properties, str) else set(properties or ())
    checker, lines = Checker(owners), []
    for source in every_source(None if path is None else os.fspath(path), profile):
        wanted = {name.partition(".")[0] for name in named} or set(source.file.protocols())
        sections = [section for section in source.file.protocols() if section in wanted]
        findings = checker.verify(design_of(source.file, section) for section in sections)
        for missing in sorted(named - {finding.claim.id for finding in findings}):
            lines.append(f"{source.label} has no property {missing!r}")
        for finding in findings:
            if finding.verdict not in ("proved", "holds") and finding.claim.id in (
                named or [finding.claim.id]
            ):
                lines += [f"in {source.label}:", *finding_text(finding)]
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
