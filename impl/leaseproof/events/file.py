"""Appends numbered events to a file that other processes append to as well."""

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from leaseproof.passwords import refuse_password
from leaseproof.system.timers import log

VERSION = 1

_encode = json.JSONEncoder(separators=(",", ":"), default=str).encode


class EventFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(refuse_password("an event log's path", path)).absolute()
        self._pid = 0
        self._source = ""
        self._next = 0
        self._failing = False

    def create(self) -> None:
        self._path.open("ab").close()

    def append(self, batch: Sequence[Mapping[str, Any]]) -> None:
        """Events that cannot be written keep their numbers, so that a reader sees the gap."""
        if self._pid != os.getpid():
            self._pid, self._next, self._failing = os.getpid(), 0, False
            self._source = f"{self._pid}-{os.urandom(6).hex()}"
        if self._failing:  # else a gap at the start would look like a rotation
            batch = [{"event": "dropped"}, *batch]
        first, self._next = self._next, self._next + len(batch)
        if first == 0 and batch[0]["event"] == "close":
            return
        lines = "".join(
            _encode({"v": VERSION, "source": self._source, "seq": seq, **event}) + "\n"
            for seq, event in enumerate(batch, first)
        )
        if (first == 0 or self._failing) and self._ends_mid_line():
            lines = "\n" + lines
        try:
            self._write(lines.encode())
        except OSError as error:
            if not self._failing:
                log.warning("events are being lost: cannot write %s: %s", self._path, error)
            self._failing = True
        else:
            self._failing = False

    def _write(self, data: bytes) -> None:
        # Opening it each time follows a rotation. One write keeps other processes' lines out.
        with self._path.open("ab", buffering=0) as file:
            if file.write(data) != len(data):
                raise OSError("the write was cut short")

    def _ends_mid_line(self) -> bool:
        with contextlib.suppress(OSError):
            if self._path.is_file():
                with self._path.open("rb") as file:
                    file.seek(-1, os.SEEK_END)
                    return file.read(1) != b"\n"
        return False
