"""Lays alternatives out as TLA+'s aligned lists, with what they share written only once."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

AND, OR = "/\\", "\\/"
_WIDTH = 72

Lines = list[str]


class Branch(NamedTuple):
    guards: tuple[str, ...]
    effects: tuple[str, ...] = ()
    unchanged: tuple[str, ...] = ()


def bulleted(bullet: str, items: Iterable[Lines]) -> Lines:
    return [f"{'  ' if n else bullet} {line}" for item in items for n, line in enumerate(item)]


def sequence(opening: str, items: Iterable[str]) -> Lines:
    start = f"{opening}<<"
    text = f"{start}{', '.join(items)}>>"
    return textwrap.wrap(text, _WIDTH, subsequent_indent=" " * len(start), break_long_words=False)


def unchanged(variables: Sequence[str]) -> list[Lines]:
    return [sequence("UNCHANGED ", variables)] if variables else []


def any_of(branches: Sequence[Branch], finally_: Sequence[str] = ()) -> Lines:
    """Guards come first, so that TLC builds no state for a step that is not enabled."""
    distinct = list(dict.fromkeys(branches))
    if not distinct:
        return ["FALSE"]
    shared = Branch(*map(_common, zip(*distinct, strict=True)))
    groups: dict[object, list[Branch]] = {}
    for branch in distinct:
        rest = Branch(*map(_without, branch, shared, strict=False))
        groups.setdefault(rest.guards[:1] or rest, []).append(rest)
    choice = [bulleted(OR, map(any_of, groups.values()))] if len(distinct) > 1 else []
    parts = [
        *([guard] for guard in shared.guards),
        *choice,
        *([effect] for effect in shared.effects),
        *unchanged(shared.unchanged),
        *([last] for last in finally_),
    ]
    return bulleted(AND, parts) if len(parts) > 1 else parts[0] if parts else ["TRUE"]


def _common(parts: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(item for item in parts[0] if all(item in other for other in parts))


def _without(items: tuple[str, ...], dropped: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(item for item in items if item not in dropped)
