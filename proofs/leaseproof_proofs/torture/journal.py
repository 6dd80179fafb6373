"""What the workers and the faults did, on the host's boot clock, apart from the runtime's log."""

import json
import os
from pathlib import Path
from typing import Literal, NamedTuple, get_args

Outcome = Literal["accepted", "refused", "failed"]


class Began(NamedTuple):
    hold: str
    name: str
    token: int
    seat: int
    pid: int
    at_ms: float
    has_max_hold: bool


class Confirmed(NamedTuple):
    """The store granted or renewed, so it owes the holder a whole lease from `sent_ms`."""

    hold: str
    sent_ms: float


class Worked(NamedTuple):
    hold: str
    at_ms: float


class Told(NamedTuple):
    """The work saw `lease.lost`."""

    hold: str
    at_ms: float


class Ended(NamedTuple):
    hold: str
    at_ms: float


class Wrote(NamedTuple):
    hold: str
    sent_ms: float
    replied_ms: float
    outcome: Outcome


class Saw(NamedTuple):
    """A holder read the fenced value, which names the hold that wrote it."""

    hold: str
    sent_ms: float
    replied_ms: float
    writer: str | None


class Stalled(NamedTuple):
    """A worker found that it had not run for a while, for whatever reason."""

    pid: int
    from_ms: float
    to_ms: float


class Stopped(NamedTuple):
    """From SIGSTOP to SIGCONT."""

    pid: int
    from_ms: float
    to_ms: float


class Injected(NamedTuple):
    fault: str
    hold: str | None
    """What it was aimed at; None for the server."""
    from_ms: float
    to_ms: float


class Trouble(NamedTuple):
    """The run itself went wrong, so it cannot pass."""

    what: str


Entry = (
    Began | Confirmed | Worked | Told | Ended | Wrote | Saw | Stalled | Stopped | Injected | Trouble
)
_KINDS = {kind.__name__: kind for kind in get_args(Entry)}


class Journal:
    """One file for all processes. An entry is one append, so a kill loses none that was added."""

    def __init__(self, folder: Path) -> None:
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT
        self._descriptor = os.open(folder / "journal.jsonl", flags, 0o644)
        self._read_to = 0

    def add(self, entry: Entry) -> None:
        line = json.dumps({"kind": type(entry).__name__, **entry._asdict()})
        # A kill can cut an append short; the first newline keeps the next entry whole.
        os.write(self._descriptor, f"\n{line}\n".encode())

    def news(self) -> list[Entry]:
        """The entries since the last call."""
        size = os.fstat(self._descriptor).st_size
        unread = os.pread(self._descriptor, size - self._read_to, self._read_to)
        whole = unread[: unread.rfind(b"\n") + 1]
        self._read_to += len(whole)
        records = [json.loads(line) for line in whole.splitlines() if line.endswith(b"}")]
        return [_KINDS[record.pop("kind")](**record) for record in records]

    def close(self) -> None:
        os.close(self._descriptor)
