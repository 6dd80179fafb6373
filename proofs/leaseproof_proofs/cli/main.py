"""The command line: runs a command, and turns the result into an exit code."""

import gc
import importlib
import io
import json
import keyword
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from leaseproof import StoreError, TimingFileError, UnsafeTimingError
from leaseproof.passwords import has_password
from leaseproof_proofs.budget import Budget, OutOfTime
from leaseproof_proofs.cli.options import CI_FORMATS, parse
from leaseproof_proofs.cli.output import BAD_INPUT, BadInputError, Entry, Output
from leaseproof_proofs.redacted_streams import redacted_streams
from leaseproof_proofs.sources.models import MistakeError, is_model_file
lazy from leaseproof_proofs.reports.ci import ci_lines
lazy from leaseproof_proofs.sources.timing_file import line_of_problem

_INTERRUPTED = 130
_REPORTING_S = 3
_TAKE_A_MODEL = ("check", "limits", "prove", "report")


def _refuse_passwords(options: Namespace) -> None:
    """Else one would name a file, a folder or a lease, and be kept."""
    for name, given in vars(options).items():
        values = given if isinstance(given, list) else [given]
        if name not in ("store", "words") and any(has_password(str(v)) for v in values):
            raise BadInputError(
                f"what was given as {name} holds a password; a store's URL goes after --store"
            )


def _command(options: Namespace) -> Callable[[Namespace], Output]:
    _refuse_passwords(options)
    name, function = options.command + "_" * keyword.iskeyword(options.command), "run"
    files = getattr(options, "files", None) or [getattr(options, "file", None)]
    if not any(map(is_model_file, files)):
        if getattr(options, "set", None):
            raise BadInputError("--set is for a model in a .py file; edit a timing file instead")
    elif name in _TAKE_A_MODEL:
        name, function = "own_model", name
    elif name in ("suggest", "conform", "diff"):
        raise BadInputError(f"it takes a timing file; for a model, use {', '.join(_TAKE_A_MODEL)}")
    module = importlib.import_module(f"leaseproof_proofs.cli.{name}")
    command: Callable[[Namespace], Output] = getattr(module, function)
    return command


def _run(options: Namespace) -> Output:
    try:
        with _time_limit(options):
            output = _command(options)(options)
        return _formatted(output, options)
    except OutOfTime:
        output = _no_verdict(f"{options.command} ran out of its {options.timeout:g} s (--timeout)")
    except TimingFileError as error:
        print(error, file=sys.stderr)
        problems = [{"file": str(error.path), **problem._asdict()} for problem in error.problems]
        output = Output([], {"errors": problems}, BAD_INPUT, partial(_problem_entries, error))
    except MistakeError as error:
        print(error, file=sys.stderr)
        problems = [{"file": str(error.path), "line": error.line, "problem": error.problem}]
        entry = Entry(
            str(error.path), "the model", "unknown", error.problem, [], error.path, error.line
        )
        output = Output([], {"errors": problems}, BAD_INPUT, lambda: [entry])
    except (BadInputError, StoreError, UnsafeTimingError) as error:
        print(f"leaseproof {options.command}: {error}", file=sys.stderr)
        problems = [{"problem": str(error)}]
        output = Output([], {"errors": problems}, BAD_INPUT, partial(_error_entries, str(error)))
    except Exception as error:  # exit code 1 would read as "violated"
        traceback.print_exc()
        output = _no_verdict(f"internal error: {error!r}")
    return _formatted(output, options)


def _time_limit(options: Namespace) -> AbstractContextManager[None]:
    """Searches and proofs stop at the timeout itself, which leaves time to report on them."""
    if "timeout" not in options:
        return nullcontext()
    return Budget(options.timeout + _REPORTING_S).enforced()


def _no_verdict(message: str) -> Output:
    output = Output.of_verdict("unknown", [f"unknown: {message}"], properties=[], error=message)
    return output._replace(entries=partial(_error_entries, message))


def _formatted(output: Output, options: Namespace) -> Output:
    if options.format == "json" and output.json is not None:
        return output._replace(text=[json.dumps(output.json, indent=2)])
    if options.format in CI_FORMATS and options.command != "report":
        return output._replace(text=ci_lines(options.format, options.command, output))
    return output


def _problem_entries(error: TimingFileError) -> list[Entry]:
    return [
        Entry(
            str(error.path),
            each.key or "the file",
            "unknown",
            each.problem,
            [each.problem, f"repair: {each.repair}"],
            error.path,
            line_of_problem(error.path, each),
        )
        for each in error.problems
    ]


def _error_entries(message: str) -> list[Entry]:
    return [Entry("leaseproof", "error", "unknown", message, [], Path(), 1)]


def main(arguments: Sequence[str] | None = None) -> int:
    stdout = sys.stdout
    with redacted_streams():
        return _main(parse(sys.argv[1:] if arguments is None else arguments), stdout)


def _main(options: Namespace, stdout: object) -> int:
    try:
        output = _run(options)
    except KeyboardInterrupt:
        print("interrupted: no verdict", file=sys.stderr)
        return _INTERRUPTED
    if isinstance(stdout, io.TextIOWrapper):
        # Pages and Markdown are UTF-8 wherever they are sent.
        is_document = options.command == "report" or options.format == "markdown"
        stdout.reconfigure(encoding="utf-8" if is_document else None, errors="backslashreplace")
    try:
        for line in output.text:
            sys.stdout.write(f"{line}\n")
        sys.stdout.flush()
    except OSError:  # nobody is reading, and the exit code still carries the verdict
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return output.exit_code


def entry_point() -> int:
    # Imports make a great many objects that live to the end; sweeping them, on the way
    # and again at exit, would take a fifth of a check.
    gc.set_threshold(200_000)
    code = main()
    gc.freeze()
    return code
