"""Joins each program's flags, configuration and defaults into a `[kubernetes]` section."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leaseproof_proofs.importing import documents
from leaseproof_proofs.importing.found import (
    Found,
    Import,
    Setting,
    UnimportableError,
    duration,
    guessed,
)
from leaseproof_proofs.importing.kubernetes import programs, stated, unread
from leaseproof_proofs.importing.kubernetes.command_line import CommandLine, command_line
from leaseproof_proofs.importing.kubernetes.programs import UNKNOWN, Program
from leaseproof_proofs.importing.kubernetes.resources import Block, Container, Place, Resources
from leaseproof_proofs.importing.kubernetes.stated import DURATIONS, ENABLED, RELEASE, Stated

_STARTING_VALUES = (
    Setting("pause", "250ms", "how late a pod can be on each timer or reply (GC, CPU throttling)"),
    Setting("stop", "1s", "from giving up the lease until the work has stopped"),
    Setting("clock_drift", "100ppm", "each clock's rate error"),
    Setting("store_latency", "250ms", "the slowest renewal that succeeds; safety leans on this"),
)
_FIRST_TO_READ_THE_RECORD = 27


class _Elector(NamedTuple):
    name: str
    program: Program
    stated: Stated
    doubts: Sequence[str] = ()
    """Why a default may not be what the program runs with."""
    minor_version: int | None = None


def find(parsed: Sequence[object]) -> Import:
    found, skipped, warnings = [], [], []
    for elector in _electors(parsed):
        switch = elector.stated.get(ENABLED)
        if switch and not switch.value:
            skipped.append(f"{elector.name}, whose leader election is off ({switch.where})")
            continue
        doubts = [each for each in (*elector.doubts, elector.program.doubt) if each]
        defaulted = [key for key in (*DURATIONS, RELEASE) if key not in elector.stated]
        notes = [f"From {elector.name}."]
        if doubts and defaulted:
            guess = f"{', '.join(defaulted)} had to be ASSUMED, since {' and '.join(doubts)}"
            warnings.append(f"{elector.name}: {guess}")
            notes.append(f"Check before you trust the verdict: {guess}.")
        settings = list(_settings(elector, is_guess=bool(doubts)))
        settings += guessed(defaulted if doubts else ())
        found.append(Found("kubernetes", elector.name, settings, _STARTING_VALUES, notes))
    return Import(found, skipped, warnings)


def _settings(elector: _Elector, *, is_guess: bool) -> Iterator[Setting]:
    program = elector.program
    default = "ASSUMED: " * is_guess + f"the default of {program.name}"
    for key, seconds in zip(DURATIONS, program.seconds, strict=True):
        ms, where = elector.stated.get(key, (seconds * 1000, default))
        yield Setting(key, duration(ms), where)
    releases, where = elector.stated.get(RELEASE, (program.releases, default))
    yield Setting(RELEASE, bool(releases), where)
    if elector.minor_version is not None and elector.minor_version < _FIRST_TO_READ_THE_RECORD:
        yield Setting("lease_from", "own-setting", f"as in Kubernetes 1.{elector.minor_version}")


def _electors(parsed: Sequence[object]) -> Iterator[_Elector]:
    resources = Resources(parsed)
    variables: set[Place] = set()
    used: list[Block] = []
    for container in resources.containers:
        with _blaming(container.name):
            line = command_line(container, resources)
            variables |= line.sources
            program = programs.of_container(container, line.words)
            blocks = _configuration(container, line, program, resources)
            used += blocks or ()
            yield from _of_container(container, line, program, blocks)
    for block in resources.blocks:
        if not any(block is each for each in used):
            with _blaming(block.name):
                yield _Elector(block.name, programs.of_block(block), stated.from_block(block))
    unread.require_none_elsewhere(parsed, resources, variables)


def _configuration(
    container: Container, line: CommandLine, program: Program, resources: Resources
) -> list[Block] | None:
    """The blocks in its `--config` file. None if it has such a file, and that is not here."""
    paths = [x or after for flag, x, after in line.flags() if flag.lstrip("-") == "config"]
    if not paths:
        return []
    mounted = resources.blocks_at(paths[-1], container)
    if mounted is None and program is programs.SCHEDULER:
        # A static pod's configuration is on the host, so it comes as a document of its own.
        loose = [b for b in resources.blocks if programs.of_block(b) is program and not b.file]
        return loose or None
    return mounted


def _of_container(
    container: Container, line: CommandLine, program: Program, blocks: list[Block] | None
) -> Iterator[_Elector]:
    if not (stated.is_about_election(line) or blocks or program.elects_unless_told):
        unread.require_none_in_container(line, elects=False)
        return
    if any(word.startswith(("{{", "{%")) for word in line.words):
        raise UnimportableError(f"an argument is an unrendered template; {documents.RENDER}")
    doubts = ["its --config file is not in the input"] * (blocks is None)
    if any(word.lstrip("-").startswith(("$", "`")) for word in line.words):
        doubts.append("a variable that is not in the input may hold more flags")
    if any(word.endswith(".sh") for word in line.words):
        doubts.append("a script that is not read may add flags")
    gates = stated.from_feature_gates(line, has_release_gate=program.has_release_gate)
    version = programs.minor_version(container, program)
    if not blocks:
        yield _Elector(container.name, program, stated.from_flags(line, gates), doubts, version)
    for block in blocks or ():
        known = programs.of_block(block) if program is UNKNOWN else program
        settings = stated.from_flags(line, stated.from_block(block) | gates)
        yield _Elector(container.name, known, settings, doubts, version)
    unread.require_none_in_container(line, elects=True)


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except UnimportableError as error:
        raise UnimportableError(f"{name}: {error}") from None
