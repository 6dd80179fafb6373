"""`leaseproof conform`: does the real runtime do what the models say?"""

import contextlib
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import add_format, add_timing_file, between
from leaseproof.ops.cli.output import Output
from leaseproof.timing.file.reader import optional_file
from leaseproof_proofs.conformance.flawed_runtime import RUNTIME_FLAWS, flawed_runtime
from leaseproof_proofs.conformance.run import Effort, Suite, conform
from leaseproof_proofs.conformance.run_on_store import check_store
from leaseproof_proofs.conformance.store.clients import clients_of
from leaseproof_proofs.sources.designs import example_file, heartbeat_design
from leaseproof_proofs.sources.flaws import known_flaws
from leaseproof_proofs.sources.models import is_model_file
from leaseproof_proofs.sources.sections import protocol_of
from leaseproof_proofs.verify.judging import NO_RUNTIME, overall


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_format(parser)
    parser.add_argument("--runs", type=between(1, 10**9), default=200, metavar="N")
    parser.add_argument("--seed", type=between(0, 2**62), default=0, metavar="N")
    parser.add_argument(
        "--flaw", metavar="NAME", help="put a flaw into the runtime, to see the test fail"
    )
    parser.add_argument(
        "--store", metavar="URL", help="test this store instead, touching only keys of its own"
    )


def run(options: Namespace) -> Output:
    if is_model_file(options.file):
        raise BadInputError("it takes a timing file; to test code against a model, write a binding")
    if options.store is not None:
        return _run_on_store(options)
    file = optional_file(options.file)
    sections = [s for s in (file or example_file()).protocols() if protocol_of(s).has_runtime]
    if options.flaw:
        if options.flaw not in RUNTIME_FLAWS:
            raise BadInputError(f"--flaw must be one of {', '.join(RUNTIME_FLAWS)}")
        sections = [known_flaws()[options.flaw].section]
    if not sections:
        raise BadInputError(f"there is nothing to test: {NO_RUNTIME}")
    design = heartbeat_design(file) if file and file.heartbeat else None
    effort, suites = Effort(options.runs, options.seed, shrink=not options.flaw), []
    with flawed_runtime(options.flaw) if options.flaw else contextlib.nullcontext():
        for suite in conform(sections, effort, design):
            suites.append(suite)
            if suite.mismatch:
                break
    verdict = overall(suite.verdict for suite in suites)
    text = [f"the real runtime and SQLite on virtual time, seed {options.seed}"]
    text += [_line(suite) for suite in suites]
    if suites[-1].mismatch:
        broken = "its contract" if suites[-1].name.startswith("contract") else "the model"
        text += ["", suites[-1].mismatch, "", f"violated: the runtime departs from {broken}"]
    elif verdict == "unknown":
        text.append("unknown: some actions were never reached; raise --runs")
    else:
        text.append("the runtime agreed with the model after every step")
    return Output.of_verdict(verdict, text, seed=options.seed, suites=list(map(asdict, suites)))


def _run_on_store(options: Namespace) -> Output:
    if options.flaw or options.file:
        raise BadInputError("--store tests a store alone, so it takes neither --flaw nor a file")
    with contextlib.ExitStack() as stack:
        try:
            clients = stack.enter_context(clients_of(options.store))
        except ValueError as error:
            raise BadInputError(str(error)) from None
        suite = check_store(clients, Effort(options.runs, options.seed))
    slack = f"a slack of {clients[0].slack_ms:g} ms"
    text = [f"{len(clients)} clients of the store, with {slack}, seed {options.seed}", _line(suite)]
    if suite.mismatch:
        text += ["", suite.mismatch, "", "violated: the store departs from the model"]
    elif suite.missed:
        text.append("unknown: the store's replies came too unevenly to test all of the model")
    else:
        text.append("the model explained every reply")
    verdict = overall([suite.verdict])
    return Output.of_verdict(verdict, text, seed=options.seed, suites=[asdict(suite)])


def _line(suite: Suite) -> str:
    branches = f", {suite.branches} branches" if suite.branches else ""
    missed = f"; never reached {', '.join(suite.missed)}" if suite.missed else ""
    actions = f", {len(suite.reached)} actions" if suite.reached else ""
    counts = f"{suite.runs} run{'s' * (suite.runs != 1)}, {suite.steps:,} steps{actions}"
    return f"  {suite.section}, {suite.name}: {counts}{branches}{missed}"
