"""Assertions about timing files, for pytest."""

import os
from collections.abc import Collection, Mapping

from leaseproof_proofs.checker import Checker
from leaseproof_proofs.conformance.replay import departure
from leaseproof_proofs.designs import design_of
from leaseproof_proofs.reports.findings import finding_text
from leaseproof_proofs.saved_traces import Counterexample
from leaseproof_proofs.source import every_source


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
    saved = Counterexample.model_validate(counterexample)
    design, claim, trace = saved.rebuilt()
    if why := departure(design, claim, saved.owners, trace):
        raise AssertionError(f"the runtime does not show {claim.id} failing:\n{why}")
