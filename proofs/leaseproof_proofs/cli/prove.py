"""`leaseproof prove`: the theorems, their conditions, and whether the file meets them."""

from argparse import ArgumentParser, Namespace

from leaseproof.ops.cli.options import add_format, add_timing_file
from leaseproof.ops.cli.output import Output
from leaseproof.timing.file.reader import optional_file
from leaseproof_proofs.cli.shared_options import (
    add_budget,
    add_set,
    judging,
)
from leaseproof_proofs.reports.notes import notes_text, settings_json
from leaseproof_proofs.reports.theorems import theorems_json, theorems_text
from leaseproof_proofs.sources.reading import one_subject
from leaseproof_proofs.verify.judging import overall
from leaseproof_proofs.verify.theorems import attempts
lazy from leaseproof_proofs.sources.designs import packaged


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_set(parser)
    add_format(parser)
    parser.add_argument("-v", "--verbose", action="store_true", help="name every obligation")
    add_budget(parser)


def run(options: Namespace) -> Output:
    judged = options.file is not None or optional_file(None, options.profile) is not None
    file = options.file if judged else str(packaged("example.toml"))
    with judging(options, file) as (request, checker), one_subject(request) as subject:
        found = list(attempts(subject, checker, judged=judged))
    verdict = overall(each.verdict for each in found)
    text = [
        *theorems_text(found, verbose=options.verbose, judged=judged),
        *notes_text(subject, with_figures=False),
        verdict if judged else "no timing file was given, so no timings were judged",
    ]
    settings = settings_json(subject) if judged else {}
    properties = theorems_json(found, judged=judged)
    return Output.of_verdict(verdict, text, settings=settings, properties=properties)
