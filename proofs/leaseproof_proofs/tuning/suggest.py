"""Round, safe timings that ask the store as seldom as the requirements allow."""

import bisect
import math
from collections.abc import Callable, Sequence

from leaseproof.timing.file.quantities import LONGEST_MS
from leaseproof.timing.file.schema import TimingFile
from leaseproof_model import Inequality
from leaseproof_model.claims import seconds
from leaseproof_proofs.sources.designs import design_of, designs
from leaseproof_proofs.sources.protocol import Changes, Margins
from leaseproof_proofs.sources.sections import protocol_of
from leaseproof_proofs.tuning.limits import worst_times
from leaseproof_proofs.tuning.nearest import meets_all, one_setting
from leaseproof_proofs.tuning.ranges import claims_with, meets_conditions
from leaseproof_proofs.tuning.settings import (
    as_toml,
    changed,
    is_exclusion,
    margin_ms,
    sections_behind,
    values,
)

Grid = Sequence[int]

_S, _M, _H, _D = 1000, 60_000, 3_600_000, 86_400_000
_ROUND = [
    *(1, 2, 5, 10, 20),
    *range(50, _S, 50),
    *range(_S, 10 * _S, 500),
    *range(10 * _S, _M, _S),
    *range(_M, 2 * _M, 5 * _S),
    *range(2 * _M, 10 * _M, 30 * _S),
    *range(10 * _M, 2 * _H, _M),
    *range(2 * _H, 2 * _D, _H),
    *range(2 * _D, LONGEST_MS + 1, _D),
]
_EXACT = range(1, LONGEST_MS + 1)
_OWNERS, _LOSS = "heartbeat.no-two-live-owners", "heartbeat.no-false-loss"
_TICKS, _ALARM = "supervisor.no-double-tick", "supervisor.no-false-alarm"
_TURNS, _RECOVERY = "turn_lock.no-two-turns", "turn_lock.recovery"


class ConflictError(Exception):
    """No timing meets all of `requirements`."""

    def __init__(self, requirements: Sequence[str], explanation: str) -> None:
        super().__init__(explanation)
        self.requirements = requirements


def todays_bounds(file: TimingFile) -> dict[str, int]:
    """As requirements, where the file has none of its own."""
    times = worst_times(file)
    return {
        f"require.{name}": int(times[name])
        for name in ("takeover", "recovery")
        if times.get(name, math.inf) < math.inf and getattr(file.require, name) is None
    }


def margins_of(file: TimingFile) -> Margins:
    claims = (claim for design in designs(file).values() for claim in design.claims())
    return {claim.id: margin_ms(claim) for claim in claims if is_exclusion(claim)}


def suggest(file: TimingFile, sections: Sequence[str], margins: Margins) -> Changes:
    """Where nothing bounds the lease, it is the shortest that works."""
    for section in sections:
        for claim in design_of(file, section).claims():
            if claim.beyond_timing:
                problem = f"no timing can repair {claim.id}. What would: {claim.beyond_timing}"
                raise ConflictError([claim.id], problem)
    changes: Changes = {}
    for section in sections:
        so_far = changed(file, changes)
        chosen = protocol_of(section).suggest(so_far, margins)
        if chosen is None and not meets_all(so_far, [section], margins):
            chosen = one_setting(so_far, [section], margins)
        changes |= chosen or {}
    return changes


def round_if_possible(
    choose: Callable[[TimingFile, Grid, Margins], Changes], file: TimingFile, margins: Margins
) -> Changes:
    try:
        return choose(file, _ROUND, margins)
    except ConflictError:
        return choose(file, _EXACT, margins)


def _least(grid: Grid, is_enough: Callable[[int], object]) -> int | None:
    place = bisect.bisect_left(grid, True, key=lambda x: bool(is_enough(x)))
    return grid[place] if place < len(grid) else None


def _greatest(grid: Grid, fits: Callable[[int], object]) -> int | None:
    place = bisect.bisect_left(grid, True, key=lambda x: not fits(x))
    return grid[place - 1] if place else None


def _below(grid: Grid, limit: int) -> Grid:
    return grid[: bisect.bisect_left(grid, limit)]


def _conditions(file: TimingFile, changes: Changes, claim_id: str) -> Sequence[Inequality] | None:
    claims = claims_with(changed(file, changes), [claim_id.partition(".")[0]])
    return claims[claim_id].conditions if claims else None


def _meets(
    file: TimingFile,
    changes: Changes,
    claim_id: str,
    only: int | None = None,
    *,
    spare_ms: float = 0,
) -> bool:
    conditions = _conditions(file, changes, claim_id)
    if conditions is None:
        return False
    return all(c.slack_ms >= spare_ms for n, c in enumerate(conditions) if only in (None, n))


def _hopeless(file: TimingFile, claim_ids: Sequence[str]) -> ConflictError:
    """Names the assumptions that no timing can outlast."""
    endless = {
        name: [
            t.label for c in found if c.slack_ms == -math.inf for t in c.left if t.ms == math.inf
        ]
        for name in claim_ids
        if (found := _conditions(file, {}, name))
    }
    unbounded = [f"assume.{key}" for key, ms in file.assume if ms == math.inf]
    labels = {f"assume.{label}" for each in endless.values() for label in each}
    if labels.intersection(unbounded):
        unbounded = [each for each in unbounded if each in labels]
        claim_ids = [name for name in claim_ids if endless.get(name)]
    why = f"{' and '.join(unbounded)} unbounded" if unbounded else "these assumptions"
    problem = f"no timing meets {' and '.join(claim_ids)} with {why}"
    return ConflictError([*claim_ids, *unbounded], problem)


def _too_tight(file: TimingFile, name: str, least: Changes, claims: Sequence[str]) -> ConflictError:
    needed_ms = worst_times(changed(file, least))[name]
    return ConflictError(
        [f"require.{name}", *claims],
        f"a {name} within {seconds(getattr(file.require, name))} conflicts with "
        f"{' and '.join(claims)}, for which it must be {seconds(needed_ms)}. Under [require], set "
        f"{name} = {as_toml('', needed_ms)} or more; or improve the system, and so what you assume",
    )


# ---- The heartbeat: the longest lease allowed, the least margin, then the longest interval


def _around_lease(file: TimingFile, grid: Grid, margins: Margins, lease: int) -> Changes | None:
    found: Changes = {"heartbeat.lease": lease, "heartbeat.interval": 1, "heartbeat.pace": "sent"}
    margin = _least(
        _below(grid, lease - 1),
        lambda x: _meets(
            file, found | {"heartbeat.margin": x}, _OWNERS, spare_ms=margins.get(_OWNERS, 0)
        ),
    )
    if margin is None:
        return None
    found["heartbeat.margin"] = margin
    # Retries that are no slower than a timeout cost no time, and are the fewest that do not.
    timeouts = ("heartbeat.attempt_timeout", "heartbeat.retry_interval")
    attempt = _least(grid, lambda x: _meets(file, found | dict.fromkeys(timeouts, x), _LOSS, 0))
    if attempt is None:
        return None
    found |= dict.fromkeys(timeouts, attempt)
    interval = _greatest(grid, lambda x: _meets(file, found | {"heartbeat.interval": x}, _LOSS))
    if interval is None or interval < attempt:  # it would ask more often than a failing holder does
        return None
    return found | {"heartbeat.interval": interval}


def for_heartbeat(file: TimingFile, grid: Grid, margins: Margins) -> Changes:
    shortest = _least(grid, lambda lease: _around_lease(file, grid, margins, lease))
    least = _around_lease(file, grid, margins, shortest) if shortest else None
    if shortest is None or least is None:
        raise _hopeless(file, [_OWNERS, _LOSS])
    guards = file.turn_lock and "heartbeat" in sections_behind(file, "turn_lock")
    longest = []
    for name in ["takeover", *["recovery"] * bool(guards)]:
        required_ms = getattr(file.require, name)
        if required_ms is None:
            continue

        def frees_in_time(lease: int, required_ms: int = required_ms) -> bool:
            trial = changed(file, least | {"heartbeat.lease": lease})
            return lease >= shortest and worst_times(trial)["takeover"] <= required_ms

        if not frees_in_time(shortest):
            graceless = {"turn_lock.grace": 0, "turn_lock.terminal_grace": 0} if guards else {}
            raise _too_tight(file, name, least | graceless, [_OWNERS, _LOSS])
        longest.append(_greatest(grid[grid.index(shortest) :], frees_in_time) or shortest)
    return _around_lease(file, grid, margins, min(longest, default=shortest)) or least


# ---- The supervisor: the tick's timeout and period say what the user needs, so they stay


def for_supervisor(file: TimingFile, grid: Grid, margins: Margins) -> Changes:
    now = values(file)
    period = now["supervisor.tick_period"]

    def around(timeout: int) -> Changes | None:
        found: Changes = {"supervisor.tick_timeout": timeout}

        def is_long_enough(lease: int) -> bool:
            trial = found | {"supervisor.lease": lease}
            return _meets(file, trial, _TICKS, spare_ms=margins.get(_TICKS, 0)) and _meets(
                file, trial, _ALARM, 2
            )

        lease = now["supervisor.lease"]
        found["supervisor.lease"] = lease if is_long_enough(lease) else _least(grid, is_long_enough)
        # A longer interval than the period would be less traffic, but also fewer ticks than asked.
        interval = found["supervisor.lease"] and _greatest(
            _below(grid, max(period, now["supervisor.interval"]) + 1),
            lambda x: _meets(file, found | {"supervisor.interval": x}, _ALARM),
        )
        return found | {"supervisor.interval": interval} if interval else None

    # Else the timeout shares the attendance window with the interval.
    share = _below(grid, min(period, now["supervisor.tick_timeout"]) + 1)
    for timeout in (now["supervisor.tick_timeout"], *_halvings(share)):
        if found := around(timeout):
            return found
    if any(
        c.slack_ms == -math.inf
        for each in (_TICKS, _ALARM)
        for c in _conditions(file, {}, each) or ()
    ):
        raise _hopeless(file, [_TICKS, _ALARM])
    raise ConflictError(
        ["supervisor.tick_period", _ALARM],
        f"a tick_period of {seconds(period)} conflicts with {_ALARM}: the assumed pauses, latency "
        "and skew leave no time for a tick. Raise tick_period or unattended_ticks",
    )


def _halvings(grid: Grid) -> list[int]:
    """From the top of the grid down, each about three quarters of the one before."""
    found = []
    while grid:
        found.append(grid[-1])
        grid = _below(grid, grid[-1] * 3 // 4 + (grid[-1] > 1))
    return found


# ---- The turn lock: it makes no traffic of its own, so each setting moves only if it must


def for_turn_lock(file: TimingFile, grid: Grid, margins: Margins) -> Changes:
    settings = ("turn_lock.terminal_grace", "turn_lock.grace", "turn_lock.ttl")
    now, roomy = values(file), dict.fromkeys(settings, LONGEST_MS)
    if not _meets(file, dict(roomy), _TURNS):
        raise _hopeless(file, [_TURNS])

    # Where the guard keeps turns apart, the margin is the heartbeat's.
    by_guard = _meets(file, dict.fromkeys(settings[:2], 0), _TURNS)
    spare_ms = 0 if by_guard else margins.get(_TURNS, 0)

    def keeps_turns_apart(setting: str) -> Callable[[int], bool]:
        return lambda x: _meets(file, {**roomy, setting: x}, _TURNS, spare_ms=spare_ms)

    least = {each: _least(grid, keeps_turns_apart(each)) or LONGEST_MS for each in settings}
    found: Changes = {each: max(now[each], least[each]) for each in settings}
    if _meets(file, found, _RECOVERY):
        return found

    def capped(most: int) -> Changes:
        return found | {each: max(least[each], min(most, now[each])) for each in settings[:2]}

    most = _greatest(grid, lambda x: _meets(file, capped(x), _RECOVERY))
    lowest = changed(file, dict(least))
    if most is not None:
        return capped(most)
    if meets_conditions(design_of(lowest, "turn_lock").claims()[-1]):
        return dict(least)
    if file.require.recovery is None:
        raise _hopeless(file, [_RECOVERY])
    raise _too_tight(file, "recovery", dict(least), [_TURNS])
