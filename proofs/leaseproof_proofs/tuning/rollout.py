"""The designs that stand for a fleet in which old and new settings run side by side."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from leaseproof.timing.file.schema import TimingFile
from leaseproof_proofs.sources.protocol import Mix
from leaseproof_proofs.sources.sections import protocol_of
from leaseproof_proofs.tuning.settings import changed, values


def in_the_world_of(other: TimingFile, file: TimingFile) -> TimingFile:
    """The file's settings, under the other's assumptions."""
    stated = {key: value for key, value in other.assume if value is not None}
    return file.edited(assume=file.assume.edited(**stated))


def mixes(old: TimingFile, new: TimingFile) -> Iterator[Mix]:
    """Of two files with the same assumptions."""
    for section in new.protocols():
        if section in old.protocols():
            yield from protocol_of(section).mixes(old, new)


def role_mixes(
    section: str, roles: Mapping[str, Sequence[str]], old: TimingFile, new: TimingFile
) -> Iterator[Mix]:
    """Every way of giving each role the old or the new values of its keys.

    That covers a rollout if each property is about one party in each role, and a party's steps
    depend only on its own keys. Any other setting goes with the first role.
    """
    sides, design_of = {"old": old, "new": new}, protocol_of(section).design
    settings = {name: values(file) for name, file in sides.items()}
    seen = {design_of(file) for file in sides.values()}
    for cast in itertools.product(sides, repeat=len(roles)):
        changes = {
            f"{section}.{key}": settings[side].get(f"{section}.{key}")
            for side, keys in zip(cast, roles.values(), strict=True)
            for key in keys
        }
        design = design_of(changed(sides[cast[0]], changes))
        if design not in seen:
            seen.add(design)
            parts = (
                f"{role} has the {side} settings" for role, side in zip(roles, cast, strict=True)
            )
            yield Mix(section, ", ".join(parts), design, "Change one role's settings at a time")
