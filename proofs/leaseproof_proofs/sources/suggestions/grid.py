"""Round durations to choose from, and what to say if none will do."""

import bisect
import math
from collections.abc import Callable, Sequence

from leaseproof.timing.file.quantities import LONGEST_MS
from leaseproof_model import Inequality, seconds
from leaseproof_proofs.sources.spelling import duration_text
from leaseproof_proofs.tuning.suggest import ConflictError
from leaseproof_proofs.verify.subject import Changes, Margins, Subject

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


def round_if_possible(
    choose: Callable[[Subject, Grid, Margins], Changes], subject: Subject, margins: Margins
) -> Changes:
    try:
        return choose(subject, _ROUND, margins)
    except ConflictError:
        return choose(subject, _EXACT, margins)


def least_on(grid: Grid, is_enough: Callable[[int], object]) -> int | None:
    place = bisect.bisect_left(grid, True, key=lambda x: bool(is_enough(x)))
    return grid[place] if place < len(grid) else None


def greatest_on(grid: Grid, fits: Callable[[int], object]) -> int | None:
    place = bisect.bisect_left(grid, True, key=lambda x: not fits(x))
    return grid[place - 1] if place else None


def below(grid: Grid, limit: int) -> Grid:
    return grid[: bisect.bisect_left(grid, limit)]


def conditions_of(subject: Subject, changes: Changes, claim_id: str) -> Sequence[Inequality] | None:
    claims = subject.claims_with(changes, [claim_id.partition(".")[0]])
    return claims[claim_id].conditions if claims else None


def meets(
    subject: Subject,
    changes: Changes,
    claim_id: str,
    only: int | None = None,
    *,
    spare_ms: float = 0,
) -> bool:
    conditions = conditions_of(subject, changes, claim_id)
    if conditions is None:
        return False
    return all(c.slack_ms >= spare_ms for n, c in enumerate(conditions) if only in (None, n))


def hopeless(subject: Subject, claim_ids: Sequence[str]) -> ConflictError:
    """Names the assumptions that no timing can outlast."""
    endless = {
        name: [
            t.label for c in found if c.slack_ms == -math.inf for t in c.left if t.ms == math.inf
        ]
        for name in claim_ids
        if (found := conditions_of(subject, {}, name))
    }
    unbounded = [name for name, each in subject.settings.items() if each.value == math.inf]
    labels = {f"assume.{label}" for each in endless.values() for label in each}
    if labels.intersection(unbounded):
        unbounded = [each for each in unbounded if each in labels]
        claim_ids = [name for name in claim_ids if endless.get(name)]
    why = f"{' and '.join(unbounded)} unbounded" if unbounded else "these assumptions"
    problem = f"no timing meets {' and '.join(claim_ids)} with {why}"
    return ConflictError([*claim_ids, *unbounded], problem)


def too_tight(subject: Subject, name: str, least: Changes, claims: Sequence[str]) -> ConflictError:
    needed_ms = subject.changed(least).figures()[name].ms
    required_ms = subject.settings[f"require.{name}"].value
    return ConflictError(
        [f"require.{name}", *claims],
        f"a {name} within {seconds(required_ms)} conflicts with "
        f"{' and '.join(claims)}, for which it must be {seconds(needed_ms)}. Under [require], set "
        f'{name} = "{duration_text(needed_ms)}" or more; or improve the system, and so what you '
        "assume",
    )
