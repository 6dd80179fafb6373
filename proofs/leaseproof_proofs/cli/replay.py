"""`leaseproof replay`: runs saved counterexamples on the real runtime, and makes tests of them."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

import msgspec

from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import FILE_HELP, add_format
from leaseproof.ops.cli.output import Output, write_file
from leaseproof.timing.file.reader import locate
from leaseproof_proofs.conformance.replay import departure
from leaseproof_proofs.conformance.saved_traces import Counterexample, load
from leaseproof_proofs.reports.rendering import render
from leaseproof_proofs.reports.timeline import timeline


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help="from `check --save-trace`")
    parser.add_argument("--pytest", metavar="PATH", help="also write them as a pytest module")
    parser.add_argument("--file", metavar="FILE", help=f"for that test to check; {FILE_HELP}")
    add_format(parser)


def run(options: Namespace) -> Output:
    text, properties, shown = [], [], []
    for saved in load(Path(options.trace)).counterexamples:
        design, claim, trace = saved.rebuilt()
        why = departure(design, claim, saved.owners, trace)
        outcome = "the real runtime and SQLite store, on virtual time, show this violation"
        if why:
            outcome = f"the real runtime does not show it: {' '.join(why.splitlines()[-1].split())}"
        else:
            shown.append(saved)
        text += [f"{claim.id}: {'not ' * bool(why)}replayed", *timeline(trace), f"  {outcome}", ""]
        properties.append({"id": claim.id, "profile": saved.profile, "replayed": not why})
    if options.pytest and shown:
        _write_test(Path(options.pytest), locate(options.file), shown)
        text.append(f"wrote {options.pytest}, which fails until the timing file is repaired")
    # One run that goes well says nothing about the others, so it is never "safe".
    verdict = "violated" if shown else "unknown"
    text.append(f"{verdict}: {len(shown)} of {len(properties)} counterexamples replayed")
    return Output.of_verdict(verdict, text, properties=properties)


def _write_test(path: Path, timing_file: Path, shown: list[Counterexample]) -> None:
    if not timing_file.is_file():
        raise BadInputError(f"the test would check {timing_file}, which is not there; give --file")
    relative = Path(os.path.relpath(timing_file.resolve(), path.resolve().parent)).as_posix()
    cases = msgspec.to_builtins(shown)
    write_file(path, render("regression_test.py.in", timing_file=relative, counterexamples=cases))
