"""Runs a command, prints its result or its error, and gives the exit code."""

import gc
import io
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
lazy import json
lazy import traceback

from leaseproof.errors import BadInputError, StoreError
from leaseproof.ops.cli.output import BAD_INPUT, EXIT_CODES, NoVerdictError, Output
from leaseproof.ops.cli.parser import parse
from leaseproof.ops.cli.redacted_streams import redacted_streams
from leaseproof.passwords import has_password
lazy from leaseproof.timing.file.problems import TimingFileError
lazy from leaseproof.timing.safety import UnsafeTimingError

_INTERRUPTED = 130


def entry_point() -> int:
    # Imports make a great many objects that live to the end; sweeping them, on the way
    # and again at exit, would take a fifth of a check.
    gc.set_threshold(200_000)
    code = main()
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    stdout = sys.stdout
    with redacted_streams():
        try:
            options = parse(sys.argv[1:] if arguments is None else arguments)
            output = _run(options)
        except KeyboardInterrupt:
            print("interrupted: no verdict", file=sys.stderr)
            return _INTERRUPTED
        except Exception:  # as from a broken install; exit code 1 would read as "violated"
            traceback.print_exc()
            return EXIT_CODES["unknown"]
        if isinstance(stdout, io.TextIOWrapper):
            # Pages and Markdown are UTF-8 wherever they are sent.
            is_document = options.format in (None, "html", "markdown")
            stdout.reconfigure(encoding="utf-8" if is_document else None, errors="backslashreplace")
        _print(output.text)
        return output.exit_code


def _run(options: Namespace) -> Output:
    try:
        _refuse_passwords(options)
        with options.time_limit(options):
            output = options.run(options)
        return _formatted(output, options)
    except (BadInputError, StoreError, TimingFileError, UnsafeTimingError) as error:
        output = _refusal(error, options.command)
    except NoVerdictError as error:
        output = _no_verdict(error)
    except Exception as error:
        traceback.print_exc()
        output = _no_verdict(NoVerdictError(f"internal error: {error!r}"))
    return _formatted(output, options)


def _refuse_passwords(options: Namespace) -> None:
    """Else one would name a file, a folder or a lease, and be kept."""
    for name, given in vars(options).items():
        values = given if isinstance(given, list) else [given]
        if name not in ("store", "words") and any(has_password(str(v)) for v in values):
            raise BadInputError(
                f"what was given as {name} holds a password; a store's URL goes after --store"
            )


def _refusal(error: Exception, command: str) -> Output:
    if isinstance(error, TimingFileError):
        problems = [{"file": str(error.path), **each._asdict()} for each in error.problems]
    elif isinstance(error, BadInputError):
        problems = [error.as_json()]
    else:
        problems = [{"problem": str(error)}]
    names_its_file = any("file" in each for each in problems)
    print(error if names_its_file else f"leaseproof {command}: {error}", file=sys.stderr)
    return Output([], {"errors": problems}, BAD_INPUT, error=error)


def _no_verdict(error: NoVerdictError) -> Output:
    output = Output.of_verdict("unknown", [f"unknown: {error}"], properties=[], error=str(error))
    return output._replace(error=error)


def _formatted(output: Output, options: Namespace) -> Output:
    if options.format == "json" and output.json is not None:
        return output._replace(text=[json.dumps(output.json, indent=2)])
    if options.formatter and options.format not in ("text", "json"):
        return output._replace(text=options.formatter(output, options))
    return output


def _print(lines: list[str]) -> None:
    try:
        for line in lines:
            sys.stdout.write(f"{line}\n")
        sys.stdout.flush()
    except OSError:  # nobody is reading, and the exit code still carries the verdict
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
