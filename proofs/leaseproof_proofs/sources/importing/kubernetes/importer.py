"""Joins each program's flags, configuration and defaults into a `[kubernetes]` section."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from leaseproof.timing.file.sections.kubernetes import usual_request_timeout
from leaseproof_proofs.sources.importing import documents
from leaseproof_proofs.sources.importing.found import (
    Found,
    Import,
    Setting,
    UnimportableError,
    blaming,
    duration,
    guessed,
)
from leaseproof_proofs.sources.importing.kubernetes import programs, signs, stated, unread
from leaseproof_proofs.sources.importing.kubernetes.command_line import CommandLine, command_line
from leaseproof_proofs.sources.importing.kubernetes.programs import UNKNOWN, Program
from leaseproof_proofs.sources.importing.kubernetes.resources import (
    Block,
    Container,
    Place,
    Resources,
)
from leaseproof_proofs.sources.importing.kubernetes.stated import (
    DURATIONS,
    ENABLED,
    RELEASE,
    Stated,
    Value,
)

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
    doubts: Mapping[str, Sequence[str]] = frozendict()
    """By why they may not be what the program runs with, some keys."""
    minor_version: int | None = None
    replicas: int | None = None

    @property
    def elects(self) -> bool:
        """A program that may be given a switch elsewhere is guessed to elect."""
        if switch := self.stated.get(ENABLED):
            return bool(switch.value)
        doubted = (*self.doubts.values(), self.program.doubted)
        return self.program.elects_unless_told or any(ENABLED in keys for keys in doubted)

    def guesses(self) -> dict[str, list[str]]:
        """By the reason for each, the keys that nobody has confirmed."""
        program = self.program
        defaulted = [key for key in program.doubted if key not in self.stated]
        guesses = {why: list(keys) for why, keys in self.doubts.items()}
        guesses[program.doubt] = defaulted
        if not self.elects:
            guesses = {why: [ENABLED] * (ENABLED in keys) for why, keys in guesses.items()}
            guesses["the input does not say how many pods run"] = ["replicas"] * (not self.replicas)
        return {why: keys for why, keys in guesses.items() if keys}


def find(parsed: Sequence[object]) -> Import:
    found, skipped, warnings = [], [], []
    for elector in _electors(parsed):
        if not elector.elects and elector.replicas in (0, 1):
            skipped.append(f"{elector.name}, whose leader election is off, with no second replica")
            continue
        guesses = elector.guesses()
        keys = list(dict.fromkeys(key for each in guesses.values() for key in each))
        notes = [f"From {elector.name}."]
        if keys:
            guess = f"{', '.join(keys)} had to be GUESSED, since {' and '.join(guesses)}"
            warnings.append(f"{elector.name}: {guess}")
            notes.append(f"{guess}.")
        settings = [
            each._replace(comment="GUESSED: " * (each.key in keys) + each.comment)
            for each in _settings(elector)
        ]
        settings += guessed(keys)
        found.append(Found("kubernetes", elector.name, settings, _STARTING_VALUES, notes))
    return Import(found, skipped, warnings)


def _settings(elector: _Elector) -> Iterator[Setting]:
    program, default = elector.program, f"the default of {elector.program.name}"
    timings = {
        key: elector.stated.get(key, Value(seconds * 1000, default))
        for key, seconds in zip(DURATIONS, program.seconds, strict=True)
    }
    yield from (Setting(key, duration(ms), where) for key, (ms, where) in timings.items())
    releases, where = elector.stated.get(RELEASE, (program.releases, default))
    yield Setting(RELEASE, bool(releases), where)
    timeout, share = timings["renew_deadline"].value, "all"
    if program.halves_deadline:
        timeout, share = usual_request_timeout(timeout), "half"
    yield Setting("request_timeout", duration(timeout), f"{share} of renew_deadline; change both")
    if elector.minor_version is not None and elector.minor_version < _FIRST_TO_READ_THE_RECORD:
        yield Setting("lease_from", "own-setting", f"as in Kubernetes 1.{elector.minor_version}")
    if not elector.elects:
        _, where = elector.stated.get(ENABLED, (False, default))
        yield Setting(ENABLED, False, f"{where}, with {elector.replicas or 'several'} replicas")


def _electors(parsed: Sequence[object]) -> Iterator[_Elector]:
    resources = Resources(parsed)
    variables: set[Place] = set()
    used: list[Block] = []
    electing: list[Container] = []
    for container in resources.containers:
        with blaming(container.name):
            line = command_line(container, resources)
            variables |= line.sources
            program = programs.of_container(container, line.words)
            blocks = _configuration(container, line, program, resources)
            used += blocks or ()
            for elector in _of_container(container, line, program, blocks, resources):
                electing.append(container)
                yield elector
    for container in signs.unexplained_lease_writers(resources, electing):
        doubts = {"only its right to write Leases says that it elects": [ENABLED]}
        yield _Elector(container.name, UNKNOWN, {}, doubts)
    for block in resources.blocks:
        if not any(block is each for each in used):
            with blaming(block.name):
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
    container: Container,
    line: CommandLine,
    program: Program,
    blocks: list[Block] | None,
    resources: Resources,
) -> Iterator[_Elector]:
    # A sidecar on each node works for that node alone.
    is_per_node = "--node-deployment" in line.flag_names()
    needs_election = program not in (UNKNOWN, programs.LIKE_CSI) and not is_per_node
    switch = stated.from_variables(line)
    is_stated = stated.is_about_election(line) or blocks or switch
    if not (is_stated or needs_election or signs.mentions_election(container, line, resources)):
        unread.require_none_in_container(line, elects=False)
        return
    if any(word.startswith(("{{", "{%")) for word in line.words):
        raise UnimportableError(f"an argument is an unrendered template; {documents.RENDER}")
    gates = stated.from_feature_gates(line, has_release_gate=program.has_release_gate)
    version, replicas = programs.minor_version(container, program), resources.replicas(container)
    for block in blocks or (None,):
        known = programs.of_block(block) if block and program is UNKNOWN else program
        settings = stated.from_flags(line, (stated.from_block(block) if block else {}) | gates)
        doubts = _doubts(line, known, settings, has_unseen_config=blocks is None)
        if switch and ENABLED not in settings and not known.elects_unless_told:
            settings |= switch
            doubts["a variable seems to be its switch"] = [ENABLED]
        yield _Elector(container.name, known, settings, doubts, version, replicas)
    unread.require_none_in_container(line, elects=True)


def _doubts(
    line: CommandLine, program: Program, settings: Stated, *, has_unseen_config: bool
) -> dict[str, Sequence[str]]:
    can_release = program.has_release_flag or program.has_release_gate
    settable = [*DURATIONS, *[RELEASE] * can_release, ENABLED]
    unstated = [key for key in settable if key not in settings]
    doubts: dict[str, Sequence[str]] = {}
    if has_unseen_config:
        doubts["its --config file is not in the input"] = unstated
    if any(word.lstrip("-").startswith(("$", "`")) for word in line.words):
        # The last flag wins, so even a stated one can be replaced.
        doubts["a variable that is not in the input may hold more flags"] = settable
    if any(word.endswith(".sh") for word in line.words):
        doubts["a script that is not read may add flags"] = settable
    return doubts
