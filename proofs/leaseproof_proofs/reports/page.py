"""Gathers what a review needs from a checked file, and fills in the page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata

from leaseproof_model.claims import seconds
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.reports import findings, regions, swimlanes
from leaseproof_proofs.reports.checks import repair_text
from leaseproof_proofs.reports.diagrams import Diagram, diagrams
from leaseproof_proofs.reports.rendering import render
from leaseproof_proofs.reports.timeline import step_text, timeline
from leaseproof_proofs.tuning.repair import Checked
from leaseproof_proofs.verify.judging import Finding, overall
from leaseproof_proofs.verify.subject import Role, Subject

MARK = "<!-- leaseproof report -->"


@dataclass(frozen=True)
class Section:
    name: str
    settings: dict[str, str]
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
    repair: Sequence[str]
    assumptions: Mapping[str, str]
    requirements: Mapping[str, str]
    times: Mapping[str, str]
    notes: Sequence[str]


def _part_of(checked: Checked, budget: Budget, *, with_region: bool) -> Part:
    subject = checked.subject
    return Part(
        subject.label,
        checked.findings,
        list(_sections(checked, budget, with_region=with_region)),
        repair_text(checked),
        assumptions=_written(subject, "assumed"),
        requirements=_written(subject, "required"),
        times={each.meaning: seconds(each.ms) for each in subject.figures().values()},
        notes=[f"[{name}] {note}" for name, x in subject.sections.items() for note in x.notes()],
    )


def page(results: Sequence[Checked], budget: Budget, *, as_markdown: bool) -> str:
    parts = [_part_of(each, budget, with_region=not as_markdown) for each in results]

    def lanes(finding: Finding) -> swimlanes.Swimlanes | None:
        trace = finding.search.counterexample
        model = finding.claim.model(finding.owners)
        return swimlanes.swimlanes(model, trace, finding.longest) if trace else None

    return render(
        "report.md" if as_markdown else "report.html",
        parts=parts,
        verdict=overall(each.verdict for each in results),
        path=str(results[0].subject.path),
        version=metadata.version("leaseproof"),
        meanings={x.key: x.meaning for each in results for x in each.subject.settings.values()},
        words=findings,
        lanes=lanes,
        timeline=timeline,
        step_text=step_text,
        seconds=seconds,
        plot=regions,
        strip=swimlanes,
    )


def _sections(checked: Checked, budget: Budget, *, with_region: bool) -> Iterator[Section]:
    subject = checked.subject
    for name, section in subject.sections.items():
        own = [finding for finding in checked.findings if finding.section == name]
        model = subject.claims[section.drawn_claim or section.exclusions[0]].model(2)
        drawn = list(diagrams(model, dict(section.diagrams), budget)) if section.diagrams else []
        region = regions.region(subject, section) if with_region else None
        settings = _written(subject, "chosen", name)
        yield Section(name, settings, own, section.design().left_out, drawn, region)


def _written(subject: Subject, role: Role, section: str | None = None) -> dict[str, str]:
    own = (x for x in subject.settings.values() if x.role == role and section in (None, x.section))
    return {each.key: each.text for each in own if each.value != ()}
