"""The longest lease allowed, the least margin, and then the longest interval."""

from leaseproof_proofs.sources.suggestions.grid import (
    Grid,
    below,
    greatest_on,
    hopeless,
    least_on,
    meets,
    round_if_possible,
    too_tight,
)
from leaseproof_proofs.verify.subject import Changes, Margins, Subject

_OWNERS, _LOSS = "heartbeat.no-two-live-owners", "heartbeat.no-false-loss"


def suggest(subject: Subject, margins: Margins) -> Changes:
    return round_if_possible(_choose, subject, margins)


def _around_lease(subject: Subject, grid: Grid, margins: Margins, lease: int) -> Changes | None:
    found: Changes = {"heartbeat.lease": lease, "heartbeat.interval": 1, "heartbeat.pace": "sent"}
    margin = least_on(
        below(grid, lease - 1),
        lambda x: meets(
            subject, found | {"heartbeat.margin": x}, _OWNERS, spare_ms=margins.get(_OWNERS, 0)
        ),
    )
    if margin is None:
        return None
    found["heartbeat.margin"] = margin
    # Retries that are no slower than a timeout cost no time, and are the fewest that do not.
    timeouts = ("heartbeat.attempt_timeout", "heartbeat.retry_interval")
    attempt = least_on(grid, lambda x: meets(subject, found | dict.fromkeys(timeouts, x), _LOSS, 0))
    if attempt is None:
        return None
    found |= dict.fromkeys(timeouts, attempt)
    interval = greatest_on(grid, lambda x: meets(subject, found | {"heartbeat.interval": x}, _LOSS))
    if interval is None or interval < attempt:  # it would ask more often than a failing holder does
        return None
    return found | {"heartbeat.interval": interval}


def _choose(subject: Subject, grid: Grid, margins: Margins) -> Changes:
    shortest = least_on(grid, lambda lease: _around_lease(subject, grid, margins, lease))
    least = _around_lease(subject, grid, margins, shortest) if shortest else None
    if shortest is None or least is None:
        raise hopeless(subject, [_OWNERS, _LOSS])
    guards = (
        "turn_lock" in subject.sections and "heartbeat" in subject.sections["turn_lock"].behind()
    )
    longest = []
    for name in ["takeover", *["recovery"] * guards]:
        if (required := subject.settings.get(f"require.{name}")) is None:
            continue

        def frees_in_time(lease: int, required_ms: int = required.value) -> bool:
            trial = subject.changed(least | {"heartbeat.lease": lease})
            return lease >= shortest and trial.figures()["takeover"].ms <= required_ms

        if not frees_in_time(shortest):
            graceless = {"turn_lock.grace": 0, "turn_lock.terminal_grace": 0} if guards else {}
            raise too_tight(subject, name, least | graceless, [_OWNERS, _LOSS])
        longest.append(greatest_on(grid[grid.index(shortest) :], frees_in_time) or shortest)
    return _around_lease(subject, grid, margins, min(longest, default=shortest)) or least
