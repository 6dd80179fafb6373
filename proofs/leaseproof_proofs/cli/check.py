"""`leaseproof check`: a verdict on each property at the file's timings."""

from argparse import ArgumentParser, Namespace

from leaseproof.ops.cli.options import add_timing_file
from leaseproof.ops.cli.output import Output, write_file
from leaseproof_proofs.cli.shared_options import (
    add_budget,
    add_ci_formats,
    add_owners,
    add_set,
    judging,
)
from leaseproof_proofs.reports.checks import check_entries, checks_json
from leaseproof_proofs.reports.lines import coloured
from leaseproof_proofs.reports.summary import checks_text
from leaseproof_proofs.sources.reading import subjects
from leaseproof_proofs.tuning.repair import check
from leaseproof_proofs.verify.judging import overall
lazy from leaseproof_proofs.conformance.saved_traces import traces_document


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_set(parser)
    add_ci_formats(parser)
    add_owners(parser)
    parser.add_argument("--save-trace", metavar="TRACE", help="save any counterexamples, as JSON")
    parser.add_argument("-v", "--verbose", action="store_true", help="each property in full")
    add_budget(parser)


def run(options: Namespace) -> Output:
    with judging(options, options.file) as (request, checker), subjects(request) as found:
        results = [check(subject, checker) for subject in found]
    if options.save_trace and (document := traces_document(results)):
        write_file(options.save_trace, document, replaces='"counterexamples"')
    text = checks_text(results, verbose=options.verbose)
    return Output.of_verdict(
        overall(each.verdict for each in results),
        coloured(text) if options.format == "text" else text,
        **checks_json(results),
    )._replace(entries=lambda: [entry for each in results for entry in check_entries(each)])
