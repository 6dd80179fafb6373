"""What an importer hands back: the timings of one program, and where each came from."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leaseproof.errors import BadInputError
from leaseproof.text import printable


class UnimportableError(BadInputError):
    """Names the cause and the repair. It quotes no value from the file, which may be a secret."""


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except UnimportableError as error:
        raise UnimportableError(f"{printable(name)}: {printable(str(error))}") from None


class Setting(NamedTuple):
    key: str
    value: str | bool | int | Sequence[str]
    """As the timing file spells it; `duration` spells a duration."""
    comment: str
    """Where it was found, or whose default it is."""


class Found(NamedTuple):
    section: str
    name: str
    """Of the program. It names the profile, if a file has several."""
    settings: Sequence[Setting]
    assume: Sequence[Setting]
    """Starting values for the assumptions that the section needs."""
    notes: Sequence[str] = ()


class Import(NamedTuple):
    found: Sequence[Found] = ()
    skipped: Sequence[str] = ()
    """What was recognised but has no timings to check, and why."""
    warnings: Sequence[str] = ()
    """What had to be guessed."""


def guessed(keys: Sequence[str]) -> list[Setting]:
    """A comment would not reach `check`, and this key does."""
    comment = "a verdict that one could change is unknown until you confirm and remove it"
    return [Setting("guessed", list(keys), comment)] if keys else []


def duration(ms: int) -> str:
    return f"{ms}ms" if ms % 1000 else f"{ms // 1000}s"
