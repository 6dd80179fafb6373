"""`leaseproof report`: one page for a design review, or Markdown for a pull request."""

import sys
from argparse import ArgumentParser, Namespace

from leaseproof.ops.cli.options import add_timing_file
from leaseproof.ops.cli.output import Output, write_file
from leaseproof_proofs.cli.shared_options import (
    add_budget,
    add_set,
    judging,
)
from leaseproof_proofs.reports.checks import checks_json
from leaseproof_proofs.reports.page import MARK, page
from leaseproof_proofs.sources.reading import subjects
from leaseproof_proofs.tuning.repair import check
from leaseproof_proofs.verify.judging import overall

_ON_A_TERMINAL = "leaseproof-report.html"


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_set(parser)
    parser.add_argument("--format", choices=["html", "markdown", "json"])
    where = f"default: standard output, or {_ON_A_TERMINAL} on a terminal"
    parser.add_argument("-o", "--output", metavar="PATH", help=where)
    add_budget(parser)


def run(options: Namespace) -> Output:
    form, target = options.format, options.output
    as_markdown = form == "markdown" if form else str(target).lower().endswith(".md")
    with judging(options, options.file) as (request, checker), subjects(request) as found:
        results = [check(subject, checker) for subject in found]
        checker.announce("drawing")
        content = page(results, checker.budget, as_markdown=as_markdown)
    if target is None and not as_markdown and form != "json" and sys.stdout.isatty():
        target = _ON_A_TERMINAL
    if target is not None:
        write_file(target, content + "\n", replaces=MARK)
    verdict = overall(each.verdict for each in results)
    text = [content] if target is None else [f"wrote {target}: {verdict}"]
    return Output.of_verdict(verdict, text, **checks_json(results))
