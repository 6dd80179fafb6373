"""`leaseproof conform`: does the real runtime do what the model says?"""

import contextlib
from argparse import Namespace
from dataclasses import asdict

from leaseproof_model.protocols.heartbeat import Flaw
from leaseproof_proofs.commands.output import Output
from leaseproof_proofs.conformance.flawed_runtime import flawed_runtime
from leaseproof_proofs.conformance.run import conform
from leaseproof_proofs.designs import optional_heartbeat_design


def run(options: Namespace) -> Output:
    design = optional_heartbeat_design(options.file)
    with flawed_runtime(Flaw(options.flaw)) if options.flaw else contextlib.nullcontext():
        result = conform(design, runs=options.runs, seed=options.seed, shrink=not options.flaw)
    timings = "random timings and the file's" if design else "random timings"
    text = [
        f"heartbeat on SQLite, virtual time, 2 owners, {timings}, seed {options.seed}",
        f"{result.runs} runs, {result.steps:,} steps of the model, {len(result.reached)} of "
        f"{len(result.reached) + len(result.missed)} actions reached",
    ]
    if result.mismatch:
        text += ["", result.mismatch, "", "violated: the runtime departs from the model"]
    elif result.missed:
        text.append(f"unknown: never reached {', '.join(result.missed)}; raise --runs")
    else:
        text.append("the runtime agreed with the model after every step")
    return Output.of_verdict(result.verdict, text, seed=options.seed, **asdict(result))
