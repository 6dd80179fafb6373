"""The files that stand for a fleet in which old and new settings run side by side.

Each property is about one party in each of a few roles, and a party's steps depend only on its own
settings. So a mixed fleet is safe if every way of giving each role the old or the new settings is.
A heartbeat has one role, since a holder is protected by its own lease whatever its rivals run.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from leaseproof.timing_file.schema import TimingFile
from leaseproof_proofs.designs import Design, design_of
from leaseproof_proofs.tuning.settings import changed, values

_ROLES: dict[str, dict[str, tuple[str, ...]]] = {
    "supervisor": {
        "the supervisor that ticks": ("lease", "tick_timeout"),
        "the one that ticked last": ("interval", "loops"),
        "the reader of attendance": ("tick_period", "unattended_ticks"),
    },
    "turn_lock": {
        "the turn": ("ttl", "guard"),
        "the reconciler": ("grace", "terminal_grace", "fence", "flaws"),
    },
}


class Mix(NamedTuple):
    section: str
    cast: str
    design: Design


def in_the_world_of(other: TimingFile, file: TimingFile) -> TimingFile:
    """The file's settings, under the other's assumptions."""
    stated = {key: value for key, value in other.assume if value is not None}
    return file.model_copy(update={"assume": file.assume.model_copy(update=stated)})


def mixes(old: TimingFile, new: TimingFile) -> Iterator[Mix]:
    """Of two files with the same assumptions."""
    sides = {"old": old, "new": new}
    settings = {name: values(file) for name, file in sides.items()}
    for section, roles in _ROLES.items():
        if section not in old.protocols() or section not in new.protocols():
            continue
        seen = {design_of(_unrequired(file), section) for file in sides.values()}
        for cast in itertools.product(sides, repeat=len(roles)):
            changes = {
                f"{section}.{key}": settings[side][f"{section}.{key}"]
                for side, keys in zip(cast, roles.values(), strict=True)
                for key in keys
            }
            # The first role is the holder's, whose heartbeat goes with it.
            design = design_of(changed(_unrequired(sides[cast[0]]), changes), section)
            if design not in seen:
                seen.add(design)
                parts = (
                    f"{role} has the {side} settings"
                    for role, side in zip(roles, cast, strict=True)
                )
                yield Mix(section, ", ".join(parts), design)


def _unrequired(file: TimingFile) -> TimingFile:
    """A bound on recovery is a promise for when the rollout is over."""
    return changed(file, {"require.recovery": None})
