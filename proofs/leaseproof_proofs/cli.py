"""The command line: runs a command, and turns the result into an exit code."""

import gc
import importlib
import io
import json
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence

from leaseproof import StoreError, TimingFileError
from leaseproof_proofs.commands.output import BAD_INPUT, BadInputError, Output
from leaseproof_proofs.options import parse

_INTERRUPTED = 130


def _run(options: Namespace) -> Output:
    try:
        command = importlib.import_module(f"leaseproof_proofs.commands.{options.command}")
        output: Output = command.run(options)
    except TimingFileError as error:
        print(error, file=sys.stderr)
        problems = [{"file": str(error.path), **problem._asdict()} for problem in error.problems]
        return Output([], {"errors": problems}, BAD_INPUT)
    except (BadInputError, StoreError) as error:
        print(f"leaseproof {options.command}: {error}", file=sys.stderr)
        return Output([], {"errors": [{"problem": str(error)}]}, BAD_INPUT)
    except Exception as error:  # exit code 1 would read as "violated"
        traceback.print_exc()
        message = f"internal error: {error!r}"
        return Output.of_verdict("unknown", [f"unknown: {message}"], properties=[], error=message)
    return output


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(sys.argv[1:] if arguments is None else arguments)
    try:
        output = _run(options)
    except KeyboardInterrupt:
        print("interrupted: no verdict", file=sys.stderr)
        return _INTERRUPTED
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    as_json = options.format == "json" and output.json is not None
    lines = [json.dumps(output.json, indent=2)] if as_json else output.text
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
