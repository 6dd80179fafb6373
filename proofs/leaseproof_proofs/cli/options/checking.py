"""The commands that judge and tune timings."""

from leaseproof_proofs.cli.options.common import (
    CI_FORMATS,
    FILE_HELP,
    Commands,
    add_owners,
    add_set,
    command,
    milliseconds,
)


def add_commands(commands: Commands) -> None:
    for_ci = ("text", "json", *CI_FORMATS)
    command(commands, "init", "write a commented timing file")
    check = command(
        commands,
        "check",
        "give a verdict on each property of a timing file",
        budgeted=True,
        formats=for_ci,
    )
    add_owners(check)
    check.add_argument("--save-trace", metavar="TRACE", help="save any counterexamples, as JSON")
    limits = command(
        commands, "limits", "show how far each setting and assumption can move", budgeted=True
    )
    suggest = command(
        commands, "suggest", "print safe timings with the least store traffic", budgeted=True
    )
    earlier = suggest.add_mutually_exclusive_group()
    earlier.add_argument("--base", metavar="GIT_REF", help="keep this revision's safety margins")
    earlier.add_argument("--old", metavar="FILE", help="keep this file's safety margins")
    summary = "show what a change does; exit 1 if it is a regression"
    diff = command(commands, "diff", summary, budgeted=True, reads_file=False, formats=for_ci)
    diff.add_argument("files", nargs="*", metavar="FILE", help="OLD NEW, or one FILE with --base")
    diff.add_argument("--base", metavar="GIT_REF", help="compare with the file at this revision")
    diff.add_argument(
        "--tolerance",
        type=milliseconds,
        default=0,
        metavar="DURATION",
        help="how much a safety margin may shrink (default: not at all)",
    )
    summary = "write a page for a design review, or Markdown for a pull request"
    report = command(
        commands, "report", summary, budgeted=True, formats=("html", "markdown", "json")
    )
    report.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        help="default: standard output, or leaseproof-report.html on a terminal",
    )
    replay = command(
        commands, "replay", "run saved counterexamples on the real runtime", reads_file=False
    )
    replay.add_argument("trace", metavar="TRACE", help="from `check --save-trace`")
    replay.add_argument("--pytest", metavar="PATH", help="also write them as a pytest module")
    replay.add_argument("--file", metavar="FILE", help=f"for that test to check; {FILE_HELP}")
    prove = command(commands, "prove", "prove the theorems for all timings, with Z3", budgeted=True)
    prove.add_argument("-v", "--verbose", action="store_true", help="name every obligation")
    for takes_a_model in (check, limits, report, prove):
        add_set(takes_a_model)
