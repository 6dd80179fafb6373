"""The tick's timeout and period say what the user needs, so they stay."""

import math

from leaseproof_model import seconds
from leaseproof_proofs.sources.suggestions.grid import (
    Grid,
    below,
    conditions_of,
    greatest_on,
    hopeless,
    least_on,
    meets,
    round_if_possible,
)
from leaseproof_proofs.tuning.suggest import ConflictError
from leaseproof_proofs.verify.subject import Changes, Margins, Subject

_TICKS, _ALARM = "supervisor.no-double-tick", "supervisor.no-false-alarm"


def suggest(subject: Subject, margins: Margins) -> Changes:
    return round_if_possible(_choose, subject, margins)


def _choose(subject: Subject, grid: Grid, margins: Margins) -> Changes:
    now = {name: each.value for name, each in subject.settings.items()}
    period = now["supervisor.tick_period"]

    def around(timeout: int) -> Changes | None:
        found: Changes = {"supervisor.tick_timeout": timeout}

        def is_long_enough(lease: int) -> bool:
            trial = found | {"supervisor.lease": lease}
            return meets(subject, trial, _TICKS, spare_ms=margins.get(_TICKS, 0)) and meets(
                subject, trial, _ALARM, 2
            )

        lease = now["supervisor.lease"]
        found["supervisor.lease"] = (
            lease if is_long_enough(lease) else least_on(grid, is_long_enough)
        )
        # A longer interval than the period would be less traffic, but also fewer ticks than asked.
        interval = found["supervisor.lease"] and greatest_on(
            below(grid, max(period, now["supervisor.interval"]) + 1),
            lambda x: meets(subject, found | {"supervisor.interval": x}, _ALARM),
        )
        return found | {"supervisor.interval": interval} if interval else None

    # Else the timeout shares the attendance window with the interval.
    share = below(grid, min(period, now["supervisor.tick_timeout"]) + 1)
    for timeout in (now["supervisor.tick_timeout"], *_halvings(share)):
        if found := around(timeout):
            return found
    if any(
        c.slack_ms == -math.inf
        for each in (_TICKS, _ALARM)
        for c in conditions_of(subject, {}, each) or ()
    ):
        raise hopeless(subject, [_TICKS, _ALARM])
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
        grid = below(grid, grid[-1] * 3 // 4 + (grid[-1] > 1))
    return found
