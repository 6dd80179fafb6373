"""`[patroni]`: a Patroni cluster on etcd."""

import math
from collections.abc import Iterator, Sequence
from typing import Self

from leaseproof.timing.file.schema import TimingFile
from leaseproof.timing.file.sections.patroni import Patroni
from leaseproof_model.protocols.patroni.claims import PatroniDesign, Settings
from leaseproof_model.protocols.patroni.rollout import NewKeyOnOldWatchdog, NewLoopOnOldKey
from leaseproof_proofs.sources.protocol import Protocol, or_unbounded
from leaseproof_proofs.verify.subject import Axis, Changes, Figure, Margins, Mix, Subject
lazy from leaseproof_proofs.sources.suggestions.patroni import suggest

_VERSION = (
    "The model describes Patroni 4.1.6 on etcd3, and no other store. It was written from that "
    "source and held to measured cut-offs, but is not conformance-tested as leaseproof's own "
    "runtime is."
)
_AUTOMATIC = (
    'watchdog = "automatic" counts as no watchdog, since Patroni then runs without one if it '
    "cannot open the device."
)


def _keys(file: TimingFile) -> Patroni:
    keys = file.protocols()["patroni"]
    assert isinstance(keys, Patroni)
    return keys


class PatroniProtocol(Protocol):
    name = "patroni"
    exclusions = ("patroni.no-two-primaries", "patroni.no-orphan-primary")
    tunable = ("ttl", "loop_wait", "retry_timeout", "safety_margin")
    step_ms = 1000
    diagrams = frozendict({"A member": "node 1.phase"})

    def design(self) -> PatroniDesign:
        keys = _keys(self.file)
        return PatroniDesign(
            assume=self.assumptions(),
            settings=Settings(*keys.timing(), use_proxies=keys.use_proxies),
            postgres_outlives_patroni=keys.postgres_outlives_patroni,
            failsafe_mode=keys.failsafe_mode,
            required_outage=self.file.assume.store_outage,
            required_takeover=or_unbounded(self.file.require.takeover),
            guessed=keys.guessed,
        )

    def mixes(self, old: Self) -> Iterator[Mix]:
        before, after = old.design(), self.design()
        if before.settings != after.settings:
            cast = "the primary's loop has the new settings, its key and watchdog have the old"
            yield Mix("patroni", cast, NewLoopOnOldKey(before, after))
        if before.settings.watchdog_timeout and after.settings.ttl < before.settings.ttl:
            cast = "the primary's key has the new ttl, its watchdog has the old timeout"
            yield Mix("patroni", cast, NewKeyOnOldWatchdog(before, after))

    def plane(self) -> tuple[Axis, Axis]:
        keys, settings = _keys(self.file), self.design().settings
        retries = Axis("patroni.retry_timeout", max(settings.ttl / 2, keys.retry_timeout))
        if settings.watchdog_timeout and not isinstance(keys.safety_margin, str):
            return retries, Axis("patroni.safety_margin", settings.ttl)
        return retries, Axis("patroni.ttl", settings.ttl * 4)

    def notes(self) -> Sequence[str]:
        keys = _keys(self.file)
        notes = keys.rewriting(), _AUTOMATIC * (keys.watchdog == "automatic"), _VERSION
        return [note for note in notes if note]

    def figures(self) -> Sequence[Figure]:
        design = self.design()
        margin = Figure("patroni.margin", "the safety margin", design.margin())
        return [
            *[margin] * (margin.ms > -math.inf and not design.failsafe_mode),
            Figure("patroni.outage", "the outage ridden out", design.outage_ridden_out()),
            Figure("patroni.takeover", "the worst takeover", design.worst_takeover()),
        ]

    def switches_to_repair(self) -> Changes:
        keys = _keys(self.file)
        needs_watchdog = keys.postgres_outlives_patroni and keys.watchdog != "required"
        return {"patroni.watchdog": "required"} if needs_watchdog else {}

    def suggest(self, subject: Subject, margins: Margins) -> Changes:
        return suggest(subject, margins)


PROTOCOL = PatroniProtocol
