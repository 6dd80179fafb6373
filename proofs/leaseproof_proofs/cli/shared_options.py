"""The options that several of the checker's commands take."""

import contextlib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from leaseproof.ops.cli.options import add_format, between, milliseconds
from leaseproof.ops.cli.output import NoVerdictError, Output
from leaseproof_proofs.budget import Budget, OutOfTime
from leaseproof_proofs.cli.progress import progress
from leaseproof_proofs.conformance import replayed
from leaseproof_proofs.sources.reading import Request
from leaseproof_proofs.verify.checker import Checker
lazy from leaseproof_proofs.reports.ci import ci_lines, error_entries

_MOST_OWNERS = 12
_REPORTING_S = 3


def add_ci_formats(parser: ArgumentParser) -> None:
    add_format(parser, "junit", "markdown", "github")
    parser.set_defaults(formatter=_for_ci)


def _for_ci(output: Output, options: Namespace) -> list[str]:
    entries = error_entries(output.error) if output.error else output.entries()
    return ci_lines(options.format, options.command, output.text, entries)


def add_timeout(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=lambda text: milliseconds(text) / 1000,
        default=Budget.seconds,
        metavar="DURATION",
        help='answer "unknown" after this long (default: %(default)ss)',
    )
    parser.set_defaults(time_limit=_time_limit)


@contextlib.contextmanager
def _time_limit(options: Namespace) -> Iterator[None]:
    """Searches and proofs stop at the timeout itself, which leaves time to report on them."""
    try:
        with Budget(options.timeout + _REPORTING_S).enforced():
            yield
    except OutOfTime:
        spent = f"{options.command} ran out of its {options.timeout:g} s (--timeout)"
        raise NoVerdictError(spent) from None


def add_budget(parser: ArgumentParser) -> None:
    """All that `judging` reads."""
    add_timeout(parser)
    parser.add_argument(
        "--max-memory",
        type=between(1, 2**30),
        default=Budget.memory_mb,
        metavar="MB",
        help='answer "unknown" if a search needs more (default: %(default)s)',
    )
    parser.add_argument(
        "--max-states",
        type=between(1, 2**30),
        default=Budget.states,
        metavar="N",
        help="the same for the states that a search stores (default: %(default)s)",
    )
    parser.add_argument(
        "--threads",
        type=between(1, 256),
        default=Budget.threads,
        metavar="N",
        help="for each search; no result depends on it (default: %(default)s)",
    )
    parser.add_argument(
        "--no-symmetry",
        dest="symmetry",
        action="store_false",
        help="search every order of interchangeable members",
    )


def add_owners(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--owners",
        type=between(2, _MOST_OWNERS),
        metavar="N",
        help="how many owners compete in the search (default: 2)",
    )


def add_set(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a setting of your own model, if FILE is a .py file; may be repeated",
    )


@contextlib.contextmanager
def judging(options: Namespace, file: str | None) -> Iterator[tuple[Request, Checker]]:
    """What the options ask for, and a checker that shows its progress on a terminal."""
    owners = getattr(options, "owners", None)
    limits = Budget(
        options.timeout,
        options.max_memory,
        states=options.max_states,
        threads=options.threads,
        symmetry=options.symmetry,
    )
    with progress(limits) as (budget, announce):
        request = Request(file, options.profile, options.set, owners, budget)
        yield request, Checker(owners or 2, budget, announce, replayed)
