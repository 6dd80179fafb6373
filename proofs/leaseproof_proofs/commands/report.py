"""`leaseproof report`: one page for a design review, or Markdown for a pull request."""

import sys
from argparse import Namespace

from leaseproof_proofs.checker import checker_for
from leaseproof_proofs.commands.check import beside_verdicts, check
from leaseproof_proofs.commands.output import Output, write_file
from leaseproof_proofs.reports.findings import finding_json
from leaseproof_proofs.reports.page import MARK, page
from leaseproof_proofs.source import every_source
from leaseproof_proofs.verify import overall

_ON_A_TERMINAL = "leaseproof-report.html"


def run(options: Namespace) -> Output:
    sources = every_source(options.file, options.profile)
    target = options.output
    as_markdown = options.format == "markdown" or (
        options.format is None and str(target).lower().endswith(".md")
    )
    with checker_for(options) as checker:
        results = [check(source, checker) for source in sources]
        checker.announce("drawing")
        content = page(results, checker.budget, as_markdown=as_markdown)
    pairs = [(each.source.profile, finding) for each in results for finding in each.findings]
    verdict = overall(finding.verdict for _, finding in pairs)
    if target is None and not as_markdown and options.format != "json" and sys.stdout.isatty():
        target = _ON_A_TERMINAL
    if target is not None:
        write_file(target, content + "\n", replaces=MARK)
    return Output.of_verdict(
        verdict,
        [content] if target is None else [f"wrote {target}: {verdict}"],
        file=str(sources[0].path),
        properties=[finding_json(finding, profile) for profile, finding in pairs],
        **beside_verdicts(sources),
    )
