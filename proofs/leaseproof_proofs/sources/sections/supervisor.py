"""`[supervisor]`: loops that are ticked under a lease."""

from collections.abc import Iterable, Sequence
from typing import Self

from leaseproof.timing.supervisor import resolve_supervisor_timing
from leaseproof_model.protocols.supervisor.claims import SupervisorDesign
from leaseproof_model.protocols.supervisor.flaws import Flaw
from leaseproof_proofs.sources.keys import TICKS, values
from leaseproof_proofs.sources.protocol import Protocol
from leaseproof_proofs.verify.subject import Axis, Changes, Figure, Margins, Mix, Subject
lazy from leaseproof_proofs.sources.suggestions.supervisor import suggest

_ROLES = {
    "the supervisor that ticks": ("lease", "tick_timeout"),
    "the one that ticked last": ("interval", "loops"),
    "the reader of attendance": ("tick_period", "unattended_ticks"),
}


class SupervisorProtocol(Protocol):
    name = "supervisor"
    exclusions = ("supervisor.no-double-tick",)
    tunable = ("interval", "lease", "tick_timeout", "tick_period")
    monotonic = ("tick_period", "unattended_ticks")
    diagrams = frozendict({"A supervisor at one loop": "owner.phase"})
    has_runtime = True

    def design(self) -> SupervisorDesign:
        section = self.file.supervisor
        assert section
        timing = resolve_supervisor_timing(section.timing())
        return SupervisorDesign(
            assume=self.assumptions(),
            interval=timing.interval_ms,
            lease=timing.lease_ms,
            tick_timeout=timing.tick_timeout_ms,
            tick_period=section.tick_period,
            unattended_ticks=section.unattended_ticks,
            loops=section.loops,
            flaws=frozenset(map(Flaw, section.flaws)),
        )

    def movable(self) -> list[str]:
        return [*super().movable(), TICKS]

    def mixes(self, old: Self) -> Iterable[Mix]:
        return self.role_mixes(old, _ROLES)

    def plane(self) -> tuple[Axis, Axis]:
        now = values(self.file)
        window = float(now["supervisor.tick_period"] * now["supervisor.unattended_ticks"])
        return Axis("supervisor.tick_timeout", now["supervisor.lease"]), Axis(
            "supervisor.interval", window
        )

    def figures(self) -> Sequence[Figure]:
        meaning = "the longest that a loop which nobody ticks can read attended"
        return [Figure("notice", meaning, self.design().bounds().notice)]

    def suggest(self, subject: Subject, margins: Margins) -> Changes:
        return suggest(subject, margins)


PROTOCOL = SupervisorProtocol
