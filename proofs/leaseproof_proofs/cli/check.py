"""`leaseproof check`: a verdict on each property at the file's timings."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from leaseproof.ops.cli.options import add_timing_file
from leaseproof.ops.cli.output import Output, write_file
from leaseproof_proofs.cli.shared_options import (
    add_budget,
    add_ci_formats,
    add_owners,
    add_set,
    is_model,
)
from leaseproof_proofs.reports.blame import settings_named_in
from leaseproof_proofs.reports.entries import Entry
from leaseproof_proofs.reports.findings import (
    STATUSES,
    finding_json,
    finding_text,
    headline,
)
from leaseproof_proofs.reports.lines import coloured
from leaseproof_proofs.reports.notes import figures_json, notes_json, notes_text
from leaseproof_proofs.reports.summary import Results, check_text
from leaseproof_proofs.sources.designs import designs
from leaseproof_proofs.sources.timing_file import Source, every_source
from leaseproof_proofs.tuning.settings import (
    as_tables,
    as_written,
    guessed_sections,
    sections_behind,
)
from leaseproof_proofs.verify.checker import Checker, checker_for
from leaseproof_proofs.verify.duration import with_durations
from leaseproof_proofs.verify.judging import Finding, never_fired, overall
lazy from leaseproof_proofs.cli import own_model
lazy from leaseproof_proofs.conformance.saved_traces import saved
lazy from leaseproof_proofs.tuning.repair import smallest_repair


@dataclass(frozen=True)
class Checked:
    source: Source
    findings: list[Finding]
    repair: dict[str, object] | None

    @property
    def verdict(self) -> str:
        return overall(finding.verdict for finding in self.findings)

    def repair_text(self) -> list[str]:
        if not self.repair:
            return []
        lines = as_tables(self.repair, self.source.table_for)
        proviso = " if the guessed settings are right" * bool(guessed_sections(self.source.file))
        return [
            f"the smallest repair, itself checked safe{proviso}:",
            *(f"    {x}" for x in lines if x),
        ]

    def results(self) -> Results:
        notes, source = list(notes_text(self.source.file)), self.source
        return Results(source.label, self.findings, source.profile, notes, self.repair_text())

    def entries(self) -> Iterator[Entry]:
        source = self.source
        for finding in self.findings:
            status = STATUSES.get(finding.verdict, "passed")
            detail = finding_text(finding) + self.repair_text() * (status == "failed")
            named = settings_named_in(finding, source.file)
            own = tuple(sections_behind(source.file, finding.section))
            repaired = [setting for setting in self.repair or () if setting.startswith(own)]
            suspects = [*repaired, *named, finding.section]
            line = source.line_of(suspects)
            yield Entry(
                source.label, finding.claim.id, status, headline(finding), detail, source.path, line
            )


def check(source: Source, checker: Checker) -> Checked:
    findings, repair = checker.verify(designs(source.file).values()), None
    if any(finding.verdict == "violated" for finding in findings):
        checker.announce("looking for a repair")
        repair = smallest_repair(source.file, findings, checker)
    return Checked(source, with_durations(findings, checker.budget), repair)


def beside_verdicts(sources: list[Source]) -> dict[str, object]:
    return {
        "figures": [x for each in sources for x in figures_json(each.file, each.profile)],
        "notes": [x for each in sources for x in notes_json(each.file, each.profile)],
    }


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_set(parser)
    add_ci_formats(parser)
    add_owners(parser)
    parser.add_argument("--save-trace", metavar="TRACE", help="save any counterexamples, as JSON")
    parser.add_argument("-v", "--verbose", action="store_true", help="each property in full")
    add_budget(parser)


def run(options: Namespace) -> Output:
    if is_model(options):
        return own_model.check(options)
    sources = every_source(options.file, options.profile)
    with checker_for(options) as checker:
        results = [check(source, checker) for source in sources]
    pairs = [(each.source, finding) for each in results for finding in each.findings]
    verdict = overall(finding.verdict for _, finding in pairs)
    text = check_text(sources[0].path, [x.results() for x in results], verbose=options.verbose)
    violations = [pair for pair in pairs if pair[1].verdict == "violated"]
    if options.save_trace and violations:
        content = json.dumps(msgspec.to_builtins(saved(violations)), indent=2) + "\n"
        write_file(options.save_trace, content, replaces='"counterexamples"')
    repairs = [
        {"profile": each.source.profile, "setting": setting, "value": as_written(setting, value)}
        for each in results
        for setting, value in (each.repair or {}).items()
    ]
    return Output.of_verdict(
        verdict,
        coloured(text) if options.format == "text" else text,
        file=str(sources[0].path),
        properties=[finding_json(finding, source.profile) for source, finding in pairs],
        never_fired=never_fired([finding for _, finding in pairs]),
        repair=repairs,
        **beside_verdicts(sources),
    )._replace(entries=lambda: [entry for each in results for entry in each.entries()])
