"""`leaseproof audit`: checks event logs against the model and the assumed bounds."""

import math
from argparse import ArgumentParser, Namespace
from typing import Any

from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import add_format, add_timing_file
from leaseproof.ops.cli.output import Output
from leaseproof.text import printable, table
from leaseproof.timing.file.reader import locate, read_timing_file
from leaseproof_proofs.audit import BadLogError, Finding, Report, audit
from leaseproof_proofs.sources.designs import designs

_KINDS = {
    "property": "a property is violated",
    "model": "it departs from the model",
    "assumption": "an assumption is exceeded",
    "doubt": "the logs cannot tell",
}
_WITHIN = {
    True: "It began within the assumptions: `leaseproof check` this timing, and suspect the store.",
    False: "It began beyond the assumptions: a holder had exceeded `pause` or `stop`.",
    None: "The logs cannot tell whether it began within the assumptions.",
}
_CAVEATS = {
    "holds_without_stop": "hold(s) never stop, and count as killed at their process's last event",
    "token_jumps": "time(s) the tokens start afresh from the clock, as after a loss of data",
    "repeated_lines": "repeated line(s) were skipped",
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", metavar="LOG", help="JSON Lines; - is standard input")
    add_timing_file(parser, "--file")
    add_format(parser)


def run(options: Namespace) -> Output:
    file = read_timing_file(locate(options.file), options.profile)
    assume = next(iter(designs(file).values())).assume
    try:
        report = audit(options.logs, assume)
    except BadLogError as error:
        raise BadInputError(printable(str(error))) from None
    return Output.of_verdict(
        report.verdict,
        describe(report),
        events=report.events,
        tally=dict(sorted(report.tally.items())),
        counts=[
            {"kind": kind, "check": check, "count": count}
            for (kind, check), count in report.counts.items()
        ],
        findings=[_as_json(finding) for finding in report.findings],
    )


def describe(report: Report) -> list[str]:
    """The first departure and the first violated property in full, and the rest in numbers."""
    tally, findings = report.tally, report.findings
    lines = [
        f"{report.verdict}: {report.events:,} events from {tally['sources']:,} source(s), with "
        f"{tally['grants']:,} grant(s) of {tally['leases']:,} lease(s) "
        f"and {tally['losses']:,} loss(es)"
    ]
    lines += [f"note: {tally[key]:,} {text}" for key, text in _CAVEATS.items() if tally[key]]
    properties = [each for each in findings if each.kind == "property"]
    unexcused = [each for each in properties if each.within_assumptions is not False]
    shown = [*findings[:1], *properties[:1], *unexcused[:1]]
    for number, finding in enumerate(shown):
        if finding not in shown[:number]:
            lines += ["", *_in_full(finding)]
    if report.counts.total() > 1:
        firsts = {(each.kind, each.check): each for each in reversed(findings)}
        rows = [
            (kind, check, f"{report.counts[kind, check]:,}", _place(firsts[kind, check]))
            for kind, check in dict.fromkeys((each.kind, each.check) for each in findings)
        ]
        lines += ["", *table([("kind", "check", "count", "first"), *rows])]
    return lines


def _in_full(finding: Finding) -> list[str]:
    subject = f"lease {finding.lease!r}" if finding.lease is not None else ""
    subject += f", token {finding.token}" if finding.token else ""
    lines = [
        ": ".join(filter(None, [_place(finding), f"{_KINDS[finding.kind]} ({finding.check})"])),
        "  " + ": ".join(filter(None, [subject, finding.message])),
    ]
    if finding.check == "overlap":
        lines.append(f"  {_WITHIN[finding.within_assumptions]}")
    rows = [
        (f"{each.file}:{each.line}", f"{(each.wall_ms - finding.wall_ms) / 1000:+.3f} s", each.what)
        for each in finding.context
    ]
    return lines + [f"    {row}" for row in table(rows)]


def _place(finding: Finding) -> str:
    return printable(f"{finding.file}:{finding.line}") if finding.line else ""


def _as_json(finding: Finding) -> dict[str, Any]:
    return finding._asdict() | {
        "wall_ms": finding.wall_ms if math.isfinite(finding.wall_ms) else None,
        "context": [each._asdict() for each in finding.context],
    }
