"""`leaseproof limits`: how far each setting and assumption can move before a property fails."""

from argparse import ArgumentParser, Namespace

from leaseproof.ops.cli.options import add_format, add_timing_file
from leaseproof.ops.cli.output import Output
from leaseproof_proofs.cli.shared_options import (
    add_budget,
    add_set,
    judging,
)
from leaseproof_proofs.reports.limits import limits_json, limits_text
from leaseproof_proofs.sources.reading import one_subject
from leaseproof_proofs.tuning.limits import limits
from leaseproof_proofs.verify.judging import overall


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_set(parser)
    add_format(parser)
    add_budget(parser)


def run(options: Namespace) -> Output:
    with judging(options, options.file) as (request, checker), one_subject(request) as subject:
        found = limits(subject, checker)
    verdict = overall(each.verdict for each in found)
    return Output.of_verdict(verdict, [*limits_text(subject, found)], **limits_json(subject, found))
