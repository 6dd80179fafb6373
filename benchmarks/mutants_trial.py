"""Runs conformance suites against one mutant, in a forked process. Nothing on disk changes."""

import gc
import importlib
import logging
import multiprocessing
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Literal, NamedTuple

from leaseproof_proofs.conformance.run import Job, perform

Fate = Literal["mismatch", "crash", "hang", "survived"]
Sources = Mapping[str, str]


class Outcome(NamedTuple):
    fate: Fate
    seconds: list[float]
    """For each suite that passed."""
    detail: str = ""


def try_out(sources: Sources, jobs: Sequence[Job], limits_s: Sequence[float]) -> Outcome:
    """With `sources` for those files, up to the first suite that fails or exceeds its limit."""
    gc.freeze()  # a collection in the child would copy all of the parent's memory
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="leaseproof-mutant-") as folder, reader:
        child = context.Process(target=_main, args=(sources, jobs, folder, writer))
        child.start()
        writer.close()
        try:
            return _watch(reader, limits_s)
        finally:
            child.kill()
            child.join()


def _watch(reader: Connection, limits_s: Sequence[float]) -> Outcome:
    seconds: list[float] = []
    for limit_s in limits_s:
        started = time.monotonic()
        if not reader.poll(limit_s):
            return Outcome("hang", seconds)
        try:
            fate, detail = reader.recv()
        except EOFError:
            fate, detail = "crash", "the process died"
        if fate != "survived":
            return Outcome(fate, seconds, detail)
        seconds.append(time.monotonic() - started)
    return Outcome("survived", seconds)


def _main(sources: Sources, jobs: Sequence[Job], folder: str, writer: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    tempfile.tempdir = folder
    logging.disable()
    try:
        for file, source in sources.items():
            _install(file, source)
        for suite in perform(jobs):
            writer.send(("mismatch" if suite.mismatch else "survived", suite.mismatch or ""))
    except Exception as error:
        writer.send(("crash", repr(error)))


def _install(file: str, source: str) -> None:
    """Runs `source` in the loaded module, and updates what other modules imported from it."""
    module = importlib.import_module("leaseproof." + file.removesuffix(".py").replace("/", "."))
    before = dict(vars(module))
    exec(compile(source, f"<mutant of {file}>", "exec"), vars(module))
    for namespace in _project_namespaces():
        for name, old in before.items():
            if not name.startswith("__") and name in namespace and namespace[name] is old:
                namespace[name] = vars(module)[name]


def _project_namespaces() -> Iterator[dict[str, object]]:
    return (vars(module) for name, module in sys.modules.items() if name.startswith("leaseproof"))
