"""The command line: parses options, runs a command, and turns the result into an exit code."""

import argparse
import gc
import importlib
import io
import json
import os
import sys
import traceback
from collections.abc import Callable, Sequence

from leaseproof import TimingFileError
from leaseproof_model.protocols.heartbeat import Flaw
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.commands.output import BAD_INPUT, Output

_MOST_OWNERS = 12
_INTERRUPTED = 130


def _between(least: int, most: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"give a whole number from {least} to {most}")
        return int(text)

    return whole_number


def _seconds(text: str) -> float:
    from leaseproof.timing_file.quantities import BadValueError, duration_ms

    try:
        return duration_ms(text) / 1000
    except BadValueError as error:
        raise argparse.ArgumentTypeError(f"{error.problem}; {error.repair}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="leaseproof",
        description="Check lease timings, prove them safe, and test the runtime against its model.",
        epilog="Exit codes: 0 safe, 1 violated, 2 bad input, 3 unknown.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, budgeted: bool = False) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument(
            "file", nargs="?", metavar="FILE", help="default: leaseproof.toml, else pyproject.toml"
        )
        sub.add_argument("--format", choices=["text", "json"], default="text")
        if budgeted:
            sub.add_argument(
                "--timeout",
                type=_seconds,
                default=Budget.seconds,
                metavar="DURATION",
                help='answer "unknown" after this long (default: %(default)ss)',
            )
            sub.add_argument(
                "--max-memory",
                type=_between(1, 2**30),
                default=Budget.memory_mb,
                metavar="MB",
                help='answer "unknown" if a search needs more (default: %(default)s)',
            )
        return sub

    command("init", "write a commented timing file")
    check = command("check", "give a verdict on each property of a timing file", budgeted=True)
    check.add_argument(
        "--owners",
        type=_between(2, _MOST_OWNERS),
        default=2,
        metavar="N",
        help="how many owners compete in the search (default: %(default)s)",
    )
    prove = command("prove", "prove the theorems for all timings, with Z3", budgeted=True)
    prove.add_argument("-v", "--verbose", action="store_true", help="name every obligation")
    conform = command("conform", "test the real runtime against the model, on virtual time")
    conform.add_argument("--runs", type=_between(1, 10**9), default=200, metavar="N")
    conform.add_argument("--seed", type=_between(0, 2**62), default=0, metavar="N")
    conform.add_argument(
        "--flaw",
        choices=[flaw.value for flaw in Flaw],
        metavar="NAME",
        help="put a flaw into the runtime, to see the test fail: %(choices)s",
    )
    return parser


def _run(options: argparse.Namespace) -> Output:
    try:
        command = importlib.import_module(f"leaseproof_proofs.commands.{options.command}")
        output: Output = command.run(options)
    except TimingFileError as error:
        print(error, file=sys.stderr)
        problems = [{"file": str(error.path), **problem._asdict()} for problem in error.problems]
        return Output([], {"errors": problems}, BAD_INPUT)
    except Exception as error:  # exit code 1 would read as "violated"
        traceback.print_exc()
        message = f"internal error: {error!r}"
        return Output.of_verdict("unknown", [f"unknown: {message}"], properties=[], error=message)
    return output


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        output = _run(options)
    except KeyboardInterrupt:
        print("interrupted: no verdict", file=sys.stderr)
        return _INTERRUPTED
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    lines = [json.dumps(output.json, indent=2)] if options.format == "json" else output.text
    try:
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()
    except OSError:  # nobody is reading, and the exit code still carries the verdict
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return output.exit_code


def entry_point() -> int:
    # Numba's import makes a great many objects that live to the end; sweeping them, on the way
    # and again at exit, would take a fifth of a check.
    gc.set_threshold(200_000)
    code = main()
    gc.freeze()
    return code
