"""Writes what was found as a timing file. Text from the user's file stays text."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence

from leaseproof_proofs.sources.importing.found import Found, Setting

_LONGEST_NAME = 100
_STARTING_VALUES = (
    "STARTING VALUES, not from your file. A verdict is only as true as these figures, so replace "
    "them with the worst that your system does."
)


def timing_file(source: str, found: Sequence[Found], skipped: Sequence[str] = ()) -> list[str]:
    """Several programs become a profile each, and `check` judges them all."""
    lines = _comment(f"Imported from {source} by `leaseproof import`.")
    lines += [line for each in skipped for line in _comment(f"Skipped: {each}")]
    shares_assumptions = all(each.assume == found[0].assume for each in found)
    if shares_assumptions:
        lines += _table("assume", found[0].assume, [_STARTING_VALUES])
    for name, each in zip(_profile_names(found), found, strict=True):
        prefix = f"profiles.{json.dumps(name)}." if len(found) > 1 else ""
        if not shares_assumptions:
            lines += _table(f"{prefix}assume", each.assume, [_STARTING_VALUES])
        lines += _table(prefix + each.section, each.settings, each.notes)
    return lines


def _profile_names(found: Sequence[Found]) -> Iterator[str]:
    taken: set[str] = set()
    for each in found:
        stem = name = re.sub(r"[^\w./-]", "_", each.name[:_LONGEST_NAME], flags=re.ASCII) or "_"
        copies = 1
        while name in taken:
            copies += 1
            name = f"{stem}-{copies}"
        taken.add(name)
        yield name


def _table(header: str, settings: Sequence[Setting], notes: Sequence[str]) -> list[str]:
    pairs = [f"{each.key} = {json.dumps(each.value)}" for each in settings]
    width = max((len(pair) for pair in pairs if not pair.endswith("]")), default=0)
    rows = (
        f"{pair:<{width}}  # {_inert(each.comment)}" if each.comment else pair
        for pair, each in zip(pairs, settings, strict=True)
    )
    return ["", *(line for note in notes for line in _comment(note)), f"[{header}]", *rows]


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(_inert(text), 98, break_on_hyphens=False)]


def _inert(text: str) -> str:
    """Printable ASCII, which can neither end a comment nor depend on the terminal's encoding."""
    return re.sub(r"[^ -~]", "?", text)
