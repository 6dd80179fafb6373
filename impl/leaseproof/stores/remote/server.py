"""All that a remote store asks of its server: to look at records, and to swap them atomically."""

import math
import select
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct

from leaseproof.stores.remote.records import Record

MARKER = ""
"""The name of the record that says which epoch the store is in. No lease can have it."""


class Entry(Struct, gc=False):
    record: str
    written_ms: float
    """When its span began, on the clock that judges it."""
    revision: int = 0
    value: str | None = None
    is_quiet: bool = False
    """A hint that its span has ended, from a server with no clock. It excludes nobody."""
    dated_s: int | None = None
    """What such a server's coarse clock read when the write that began its span was on its way."""


ABSENT = Entry("", 0)


class Look(Struct, gc=False):
    name: str
    with_value: bool = False


class Swap(Struct, gc=False):
    """Lands only on the very entry `expected`, and before `not_after_ms` if there is a clock."""

    name: str
    expected: Entry
    record: str
    begins_span: bool
    parsed: Record = Record()
    """What the record says, for guards and hints on the server."""
    not_after_ms: float = math.inf
    value: str | None = None
    operations: Any = None
    """The user's own writes, from `Server.prepare`. Such a step is sent alone."""


class Swapped(Struct, gc=False):
    revision: int = 0
    reply: object = None


class Survey(NamedTuple):
    """The server and the marker for which steps were prepared. They land in no other."""

    identity: str
    marker: Entry


class Remark(NamedTuple):
    """One of a server's settings, and what it means for leases."""

    setting: str
    value: str
    meaning: str
    is_unsafe: bool = False


class EpochChangedError(Exception):
    """No step was taken."""


class Server(ABC):
    """One connection, used by one thread at a time. After an error it is disconnected."""

    errors: ClassVar[tuple[type[Exception], ...]]
    has_clock: ClassVar[bool] = True
    can_hide_ctrl_c: ClassVar[bool] = False
    most_steps: ClassVar[int] = 1000
    slack_ms: float = 0
    """How late a client that has not been watching may be in seeing that a span has ended."""
    now_ms: float = 0
    """The time of the last reply, on the clock that judges entries."""
    timeout_s: float
    """For each round trip. Its user sets it."""

    @abstractmethod
    def connect(self, create: bool) -> None: ...

    @abstractmethod
    def disconnect(self) -> None: ...

    @abstractmethod
    def fileno(self) -> int: ...

    @abstractmethod
    def remarks(self) -> list[Remark]: ...

    @abstractmethod
    def survey(self) -> Survey: ...

    @abstractmethod
    def exchange(self, survey: Survey, steps: Sequence[Look | Swap]) -> Sequence[Entry | Swapped]:
        """For each step, `Swapped` or else the entry that is there. No two steps share a name.

        `survey` is the last one made.
        """

    @abstractmethod
    def entries(self) -> dict[str, Entry]: ...

    @abstractmethod
    def erase(self) -> None: ...

    def prepare(self, operations: Any) -> object:
        """Check the user's own writes, on a server that has `transact`."""
        raise NotImplementedError

    def continues(self, identity: str, earlier: str) -> bool:
        """Whether the server must have kept all that it confirmed under the `earlier` identity."""
        return identity == earlier

    def judging_ms(self) -> float:
        """A time that the judging clock has reached."""
        return self.now_ms

    def dating_ms(self) -> float:
        """The same instant on a clock that other hosts can read."""
        return self.now_ms

    def has_hung_up(self) -> bool:
        """An idle connection has nothing to read but its end."""
        if not hasattr(select, "poll"):
            return bool(select.select([self.fileno()], [], [], 0)[0])
        poll = select.poll()  # select() fails on a high descriptor
        poll.register(self.fileno(), select.POLLIN)
        return bool(poll.poll(0))


def replicas_remark(setting: str, count: int, is_fenced: bool) -> Remark:
    if not count:
        return Remark(setting, "0", "there is no asynchronous replica to fail over to")
    if is_fenced:
        meaning = "the URL says that the primary is always stopped before a replica is promoted"
        return Remark(setting, str(count), meaning)
    meaning = (
        "after an asynchronous failover the old primary can go on renewing while the new one "
        "grants. Use a server with no such replica or, if the primary is always stopped before "
        "one is promoted, add failover=fenced to the URL"
    )
    return Remark(setting, str(count), meaning, is_unsafe=True)
