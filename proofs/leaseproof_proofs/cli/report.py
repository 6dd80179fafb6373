"""`leaseproof report`: one page for a design review, or Markdown for a pull request."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from leaseproof.ops.cli.options import add_timing_file
from leaseproof.ops.cli.output import Output, write_file
from leaseproof_proofs.cli.check import beside_verdicts, check
from leaseproof_proofs.cli.shared_options import add_budget, add_set, is_model
from leaseproof_proofs.reports.findings import finding_json
from leaseproof_proofs.reports.page import MARK, Part, page, part_of
from leaseproof_proofs.sources.timing_file import every_source
from leaseproof_proofs.verify.checker import checker_for
from leaseproof_proofs.verify.judging import overall
lazy from leaseproof_proofs.cli import own_model

_ON_A_TERMINAL = "leaseproof-report.html"


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_set(parser)
    parser.add_argument("--format", choices=["html", "markdown", "json"])
    where = f"default: standard output, or {_ON_A_TERMINAL} on a terminal"
    parser.add_argument("-o", "--output", metavar="PATH", help=where)
    add_budget(parser)


def run(options: Namespace) -> Output:
    if is_model(options):
        return own_model.report(options)
    sources = every_source(options.file, options.profile)
    with checker_for(options) as checker:
        results = [check(source, checker) for source in sources]
        checker.announce("drawing")
        plotted = not _as_markdown(options)
        parts = [part_of(each, checker.budget, with_region=plotted) for each in results]
    properties = [finding_json(f, each.source.profile) for each in results for f in each.findings]
    return published(
        parts, sources[0].path, options, properties=properties, **beside_verdicts(sources)
    )


def published(parts: Sequence[Part], path: Path, options: Namespace, **json: object) -> Output:
    target, as_markdown = options.output, _as_markdown(options)
    content = page(parts, path, as_markdown=as_markdown)
    verdict = overall(finding.verdict for each in parts for finding in each.findings)
    if target is None and not as_markdown and options.format != "json" and sys.stdout.isatty():
        target = _ON_A_TERMINAL
    if target is not None:
        write_file(target, content + "\n", replaces=MARK)
    text = [content] if target is None else [f"wrote {target}: {verdict}"]
    return Output.of_verdict(verdict, text, file=str(path), **json)


def _as_markdown(options: Namespace) -> bool:
    if options.format is None:
        return str(options.output).lower().endswith(".md")
    return bool(options.format == "markdown")
