"""`leaseproof suggest`: safe timings with the least store traffic, as TOML."""

from argparse import ArgumentParser, Namespace

from leaseproof.ops.cli.options import add_format, add_timing_file
from leaseproof.ops.cli.output import Output
from leaseproof_proofs.cli.shared_options import (
    add_budget,
    add_set,
    judging,
)
from leaseproof_proofs.reports.suggestions import (
    conflict_json,
    conflict_text,
    suggestion_json,
    suggestion_text,
)
from leaseproof_proofs.sources.reading import counterpart, earlier, one_subject
from leaseproof_proofs.tuning.suggest import ConflictError, suggest


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_set(parser)
    add_format(parser)
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--base", metavar="GIT_REF", help="keep this revision's safety margins")
    earlier.add_argument("--old", metavar="FILE", help="keep this file's safety margins")
    add_budget(parser)


def run(options: Namespace) -> Output:
    with (
        judging(options, options.file) as (request, checker),
        earlier(request, options.base, options.old) as old,
        one_subject(request) as subject,
    ):
        try:
            found = suggest(subject, counterpart(old, subject), checker)
        except ConflictError as conflict:
            text = conflict_text(conflict, subject)
            return Output.of_verdict("violated", text, **conflict_json(conflict))
    verdict = "safe" if found.is_safe else "unknown"
    return Output.of_verdict(verdict, suggestion_text(found), **suggestion_json(found))
