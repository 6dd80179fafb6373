"""The one setting that makes some sections meet their conditions by moving the least."""

from collections.abc import Sequence

from leaseproof.timing.file.schema import TimingFile
from leaseproof_proofs.sources.protocol import Changes, Margins
from leaseproof_proofs.sources.sections import protocol_of
from leaseproof_proofs.tuning.ranges import Line, claims_with, meets_conditions
from leaseproof_proofs.tuning.settings import changed, chosen_durations


def meets_all(file: TimingFile, group: Sequence[str], margins: Margins) -> bool:
    claims = claims_with(file, group)
    return claims is not None and all(
        meets_conditions(claim, margins.get(name, 0)) for name, claim in claims.items()
    )


def one_setting(file: TimingFile, group: Sequence[str], margins: Margins) -> Changes | None:
    """The last section of the group builds on the others. None if no one setting is enough."""
    ids, found = list(claims_with(file, group) or ()), []
    for setting in chosen_durations(file, group[-1]):
        line = Line(file, setting, group, margins)
        if (value := line.nearest_holding(ids)) is not None:
            step = protocol_of(setting.partition(".")[0]).step_ms
            value = (value + (step - 1) * (value > line.start)) // step * step
            if step == 1 or meets_all(changed(file, {setting: value}), group, margins):
                found.append((abs(value - line.start), setting, value))
    return {min(found)[1]: min(found)[2]} if found else None
