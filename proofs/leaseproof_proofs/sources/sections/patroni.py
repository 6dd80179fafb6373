"""`[patroni]`: a Patroni cluster on etcd."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from leaseproof.timing.file.schema import TimingFile
from leaseproof.timing.file.sections.patroni import Patroni
from leaseproof_model.protocols.patroni.claims import PatroniDesign, Settings
from leaseproof_model.protocols.patroni.rollout import NewKeyOnOldWatchdog, NewLoopOnOldKey
from leaseproof_proofs.sources.protocol import (
    Axis,
    Changes,
    Figure,
    Margins,
    Mix,
    Protocol,
    assumptions,
)
from leaseproof_proofs.tuning.settings import or_unbounded
lazy from leaseproof_proofs.tuning import patroni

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
    exclusions = ("patroni.no-two-primaries", "patroni.no-orphan-primary")
    tunable = ("ttl", "loop_wait", "retry_timeout", "safety_margin")
    step_ms = 1000
    diagrams: ClassVar[Mapping[str, str]] = {"A member": "node 1.phase"}

    def design(self, file: TimingFile) -> PatroniDesign:
        keys = _keys(file)
        return PatroniDesign(
            assume=assumptions(file),
            settings=Settings(*keys.timing(), use_proxies=keys.use_proxies),
            postgres_outlives_patroni=keys.postgres_outlives_patroni,
            failsafe_mode=keys.failsafe_mode,
            required_outage=file.assume.store_outage,
            required_takeover=or_unbounded(file.require.takeover),
            guessed=keys.guessed,
        )

    def mixes(self, old: TimingFile, new: TimingFile) -> Iterator[Mix]:
        before, after = self.design(old), self.design(new)
        if before.settings != after.settings:
            cast = "the primary's loop has the new settings, its key and watchdog have the old"
            yield Mix("patroni", cast, NewLoopOnOldKey(before, after))
        if before.settings.watchdog_timeout and after.settings.ttl < before.settings.ttl:
            cast = "the primary's key has the new ttl, its watchdog has the old timeout"
            yield Mix("patroni", cast, NewKeyOnOldWatchdog(before, after))

    def plane(self, file: TimingFile) -> tuple[Axis, Axis]:
        keys, settings = _keys(file), self.design(file).settings
        retries = Axis("patroni.retry_timeout", max(settings.ttl / 2, keys.retry_timeout))
        if settings.watchdog_timeout and not isinstance(keys.safety_margin, str):
            return retries, Axis("patroni.safety_margin", settings.ttl)
        return retries, Axis("patroni.ttl", settings.ttl * 4)

    def notes(self, file: TimingFile) -> Sequence[str]:
        keys = _keys(file)
        notes = keys.rewriting(), _AUTOMATIC * (keys.watchdog == "automatic"), _VERSION
        return [note for note in notes if note]

    def figures(self, file: TimingFile) -> Sequence[Figure]:
        design = self.design(file)
        margin = Figure("patroni.margin", "the safety margin", design.margin())
        return [
            *[margin] * (margin.ms > -math.inf and not design.failsafe_mode),
            Figure("patroni.outage", "the outage ridden out", design.outage_ridden_out()),
            Figure("patroni.takeover", "the worst takeover", design.worst_takeover()),
        ]

    def switches_to_repair(self, file: TimingFile) -> Changes:
        keys = _keys(file)
        needs_watchdog = keys.postgres_outlives_patroni and keys.watchdog != "required"
        return {"patroni.watchdog": "required"} if needs_watchdog else {}

    def suggest(self, file: TimingFile, margins: Margins) -> Changes:
        return patroni.suggest(file, self.design, margins)


PROTOCOL = PatroniProtocol()
