"""A turn lock makes no traffic of its own, so each setting moves only if it must."""

from collections.abc import Callable

from leaseproof.timing.file.quantities import LONGEST_MS
from leaseproof_proofs.sources.suggestions.grid import (
    Grid,
    greatest_on,
    hopeless,
    least_on,
    meets,
    round_if_possible,
    too_tight,
)
from leaseproof_proofs.tuning.conditions import meets_conditions
from leaseproof_proofs.verify.subject import Changes, Margins, Subject

_TURNS, _RECOVERY = "turn_lock.no-two-turns", "turn_lock.recovery"


def suggest(subject: Subject, margins: Margins) -> Changes:
    return round_if_possible(_choose, subject, margins)


def _choose(subject: Subject, grid: Grid, margins: Margins) -> Changes:
    settings = ("turn_lock.terminal_grace", "turn_lock.grace", "turn_lock.ttl")
    now, roomy = (
        {name: each.value for name, each in subject.settings.items()},
        dict.fromkeys(settings, LONGEST_MS),
    )
    if not meets(subject, dict(roomy), _TURNS):
        raise hopeless(subject, [_TURNS])

    # Where the guard keeps turns apart, the margin is the heartbeat's.
    by_guard = meets(subject, dict.fromkeys(settings[:2], 0), _TURNS)
    spare_ms = 0 if by_guard else margins.get(_TURNS, 0)

    def keeps_turns_apart(setting: str) -> Callable[[int], bool]:
        return lambda x: meets(subject, {**roomy, setting: x}, _TURNS, spare_ms=spare_ms)

    least = {each: least_on(grid, keeps_turns_apart(each)) or LONGEST_MS for each in settings}
    found: Changes = {each: max(now[each], least[each]) for each in settings}
    if meets(subject, found, _RECOVERY):
        return found

    def capped(most: int) -> Changes:
        return found | {each: max(least[each], min(most, now[each])) for each in settings[:2]}

    most = greatest_on(grid, lambda x: meets(subject, capped(x), _RECOVERY))
    lowest = subject.changed(dict(least))
    if most is not None:
        return capped(most)
    if meets_conditions(lowest.claims[_RECOVERY]):
        return dict(least)
    if "require.recovery" not in subject.settings:
        raise hopeless(subject, [_RECOVERY])
    raise too_tight(subject, "recovery", dict(least), [_TURNS])
