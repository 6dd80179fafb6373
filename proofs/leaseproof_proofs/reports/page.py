"""Gathers what a review needs from a checked file, and fills in the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from leaseproof.timing.file.schema import Assume, TimingFile
from leaseproof_model.claims import seconds
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.cli.check import Checked
from leaseproof_proofs.reports import findings, regions, swimlanes
from leaseproof_proofs.reports.diagrams import Diagram, diagrams
from leaseproof_proofs.reports.rendering import render
from leaseproof_proofs.reports.timeline import step_text, timeline
from leaseproof_proofs.sources.designs import designs, figures
from leaseproof_proofs.sources.sections import protocol_of
from leaseproof_proofs.tuning.settings import as_written, values
from leaseproof_proofs.verify.judging import Finding, overall

MARK = "<!-- leaseproof report -->"


@dataclass(frozen=True)
class Section:
    name: str
    settings: dict[str, object]
    findings: list[Finding]
    left_out: str
    diagrams: list[Diagram]
    region: regions.Region | None


@dataclass(frozen=True)
class Part:
    """One profile of a timing file, or one model of a user's own."""

    label: str
    findings: Sequence[Finding]
    sections: Sequence[Section]
    repair: Sequence[str] = ()
    assumptions: Mapping[str, object] = field(default_factory=dict)
    requirements: Mapping[str, object] = field(default_factory=dict)
    times: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()


def part_of(checked: Checked, budget: Budget, *, with_region: bool) -> Part:
    file = checked.source.file
    return Part(
        checked.source.label,
        checked.findings,
        _sections(checked, budget, with_region=with_region),
        checked.repair_text(),
        assumptions=_written(file, "assume"),
        requirements=_written(file, "require"),
        times={each.meaning: seconds(each.ms) for each in figures(file)},
        notes=[f"[{s}] {note}" for s in file.protocols() for note in protocol_of(s).notes(file)],
    )


def page(parts: Sequence[Part], path: Path, *, as_markdown: bool) -> str:
    def lanes(finding: Finding) -> swimlanes.Swimlanes | None:
        trace = finding.search.counterexample
        model = finding.claim.model(finding.owners)
        return swimlanes.swimlanes(model, trace, finding.longest) if trace else None

    return render(
        "report.md" if as_markdown else "report.html",
        parts=parts,
        verdict=overall(finding.verdict for each in parts for finding in each.findings),
        path=str(path),
        version=metadata.version("leaseproof"),
        meanings={name: hint.meaning for name, hint in Assume.hints.items()},
        words=findings,
        lanes=lanes,
        timeline=timeline,
        step_text=step_text,
        seconds=seconds,
        plot=regions,
        strip=swimlanes,
    )


def _sections(checked: Checked, budget: Budget, *, with_region: bool) -> list[Section]:
    file, sections = checked.source.file, []
    for name, design in designs(file).items():
        own = [finding for finding in checked.findings if finding.section == name]
        protocol = protocol_of(name)
        claim_id, fields = protocol.drawn_claim or protocol.exclusions[0], dict(protocol.diagrams)
        model = next(each.claim for each in own if each.claim.id == claim_id).model(2)
        drawn = list(diagrams(model, fields, budget)) if fields else []
        region = regions.region(file, name) if with_region else None
        sections.append(Section(name, _written(file, name), own, design.left_out, drawn, region))
    return sections


def _written(file: TimingFile, section: str) -> dict[str, object]:
    own = {s: v for s, v in values(file).items() if s.startswith(f"{section}.") and v != ()}
    texts = {s.partition(".")[2]: as_written(s, v) for s, v in own.items()}
    return {k: str(v).lower() if isinstance(v, bool) else v for k, v in texts.items()}
