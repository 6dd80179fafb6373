"""What the processes of a host remember of a SQLite file, where losing the file cannot erase it.

Each process shows a few numbers as the lengths of read locks on the file's folder. They block
nobody, leave nothing on the disk, and last while the process does, even if it is frozen.
"""

import contextlib
import math
import os
import re
import struct
import sys
import zlib
from enum import IntEnum
from pathlib import Path

from leaseproof.system.clock import now_ms

if sys.platform == "linux":
    import fcntl

_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid
_VALUE_BITS, _FACT_BITS, _FILE_BITS = 40, 2, 21
_MOST = 2**_VALUE_BITS - 1


class Fact(IntEnum):
    SERIAL = 0
    """Of the last commit in which the process was granted a lease or renewed one."""
    LEASES_END_MS = 1
    TURN_LOCKS_END_MS = 2


class Witness:
    """For one file. Where the system has no such locks, it shows and sees nothing."""

    def __init__(self, path: Path) -> None:
        self._shown = dict.fromkeys(Fact, 0)
        self._places: list[tuple[int, int]] = []
        """Each is a folder's descriptor, and where this file's locks begin."""
        for each in _RETIRED.copy():
            each.retire()
        for folder in _folders(path) if sys.platform == "linux" else ():
            key = zlib.crc32(os.fsencode(path.relative_to(folder))) % 2**_FILE_BITS
            with contextlib.suppress(OSError):
                self._places.append((os.open(folder, os.O_RDONLY), key << _FACT_BITS))

    def show(self, fact: Fact, value: float) -> None:
        """Unless it shows more already."""
        length = math.ceil(min(value, _MOST))
        if length > self._shown[fact]:
            self._shown[fact] = length
            for place in self._places:
                _lock(place, fact, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, 0, length)

    def withdraw(self, fact: Fact) -> None:
        if length := self._shown[fact]:
            self._shown[fact] = 0
            for place in self._places:
                _lock(place, fact, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, 0, length)

    def highest(self, fact: Fact, least: int = 0) -> int:
        """That any process shows, this one included."""
        value = max(least, self._shown[fact])
        for place in self._places:
            while (seen := _lock(place, fact, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, value, 1)) > value:
                value = seen
        return value

    def retire(self) -> None:
        """A lease outlives the store object that took it, so its locks may have to stay."""
        if now_ms() < max(self._shown[Fact.LEASES_END_MS], self._shown[Fact.TURN_LOCKS_END_MS]):
            _RETIRED.add(self)
        else:
            self.close()

    def close(self) -> None:
        _RETIRED.discard(self)
        with contextlib.suppress(IndexError):
            while True:
                os.close(self._places.pop()[0])


_RETIRED: set[Witness] = set()


def _lock(
    place: tuple[int, int], fact: Fact, command: int, kind: int, offset: int, length: int
) -> int:
    """Gives the length of a witness's lock that is in the way, or 0."""
    descriptor, start = place[0], (place[1] + fact) << _VALUE_BITS
    try:
        reply = fcntl.fcntl(descriptor, command, _FLOCK.pack(kind, 0, start + offset, length, 0))
    except OSError:
        return 0
    found, _, found_start, found_length, _ = _FLOCK.unpack(reply)
    return int(found_length) if (found, found_start) == (fcntl.F_RDLCK, start) else 0


def _folders(path: Path) -> set[Path]:
    """The file's own, which containers may share; and the top of its mount, which outlasts it."""
    top = path.parent
    with contextlib.suppress(OSError):
        mount = _mount_of(top)
        while mount and top != top.parent and _mount_of(top.parent) == mount:
            top = top.parent
    return {path.parent, top}


def _mount_of(folder: Path) -> list[str]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        return re.findall(r"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{descriptor}").read_text())
    finally:
        os.close(descriptor)
