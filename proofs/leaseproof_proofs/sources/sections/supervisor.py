"""`[supervisor]`: loops that are ticked under a lease."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from leaseproof.timing.file.schema import TimingFile
from leaseproof.timing.supervisor import resolve_supervisor_timing
from leaseproof_model.protocols.supervisor.claims import SupervisorDesign
from leaseproof_model.protocols.supervisor.flaws import Flaw
from leaseproof_proofs.sources.protocol import (
    Axis,
    Changes,
    Figure,
    Margins,
    Mix,
    Protocol,
    assumptions,
)
from leaseproof_proofs.tuning.rollout import role_mixes
from leaseproof_proofs.tuning.settings import values
lazy from leaseproof_proofs.tuning import suggest

_ROLES = {
    "the supervisor that ticks": ("lease", "tick_timeout"),
    "the one that ticked last": ("interval", "loops"),
    "the reader of attendance": ("tick_period", "unattended_ticks"),
}


class SupervisorProtocol(Protocol):
    exclusions = ("supervisor.no-double-tick",)
    tunable = ("interval", "lease", "tick_timeout", "tick_period")
    monotonic = ("tick_period", "unattended_ticks")
    diagrams: ClassVar[Mapping[str, str]] = {"A supervisor at one loop": "owner.phase"}
    has_runtime = True

    def design(self, file: TimingFile) -> SupervisorDesign:
        section = file.supervisor
        assert section
        timing = resolve_supervisor_timing(section.timing())
        return SupervisorDesign(
            assume=assumptions(file),
            interval=timing.interval_ms,
            lease=timing.lease_ms,
            tick_timeout=timing.tick_timeout_ms,
            tick_period=section.tick_period,
            unattended_ticks=section.unattended_ticks,
            loops=section.loops,
            flaws=frozenset(map(Flaw, section.flaws)),
        )

    def mixes(self, old: TimingFile, new: TimingFile) -> Iterable[Mix]:
        return role_mixes("supervisor", _ROLES, old, new)

    def plane(self, file: TimingFile) -> tuple[Axis, Axis]:
        now = values(file)
        window = float(now["supervisor.tick_period"] * now["supervisor.unattended_ticks"])
        return Axis("supervisor.tick_timeout", now["supervisor.lease"]), Axis(
            "supervisor.interval", window
        )

    def figures(self, file: TimingFile) -> Sequence[Figure]:
        meaning = "the longest that a loop which nobody ticks can read attended"
        return [Figure("notice", meaning, self.design(file).bounds().notice)]

    def suggest(self, file: TimingFile, margins: Margins) -> Changes:
        return suggest.round_if_possible(suggest.for_supervisor, file, margins)


PROTOCOL = SupervisorProtocol()
