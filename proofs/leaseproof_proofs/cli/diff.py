"""`leaseproof diff`: what a change to the timing file does, and whether it is a regression."""

from argparse import ArgumentParser, Namespace

from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import add_profile, milliseconds
from leaseproof.ops.cli.output import Output
from leaseproof_proofs.cli.shared_options import (
    add_budget,
    add_ci_formats,
    add_set,
    judging,
)
from leaseproof_proofs.reports.changes import diff_entries, diffs_json, diffs_text
from leaseproof_proofs.sources.reading import compared
from leaseproof_proofs.tuning.diff import diff
from leaseproof_proofs.verify.judging import overall


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="OLD NEW, or one FILE with --base")
    parser.add_argument("--base", metavar="GIT_REF", help="compare with the file at this revision")
    add_profile(parser)
    add_set(parser)
    add_ci_formats(parser)
    parser.add_argument(
        "--tolerance",
        type=milliseconds,
        default=0,
        metavar="DURATION",
        help="how much a safety margin may shrink (default: not at all)",
    )
    add_budget(parser)


def run(options: Namespace) -> Output:
    files, base = options.files, options.base
    if len(files) not in ((2,) if base is None else (0, 1)):
        raise BadInputError("give either OLD NEW, or --base GIT_REF [FILE]")
    old_file, new_file = [None, None, *files][-2:]
    with (
        judging(options, new_file) as (request, checker),
        compared(request, base, old_file) as pairs,
    ):
        diffs = [diff(old, new, checker, options.tolerance) for old, new in pairs]
    verdict = overall(each.verdict for each in diffs)
    against = ["--old", files[0]] if base is None else ["--base", base]
    against += [f"--set={each}" for each in options.set]
    output = Output.of_verdict(verdict, [*diffs_text(diffs, verdict, against)], **diffs_json(diffs))
    return output._replace(entries=lambda: [x for each in diffs for x in diff_entries(each)])
