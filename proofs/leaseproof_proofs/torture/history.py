"""The journal, gathered into holds."""

import collections
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from leaseproof_proofs.torture import journal
from leaseproof_proofs.torture.timing import DRIFT, LEASE_MS


@dataclass
class Hold:
    began: journal.Began
    confirmed_ms: float
    """When the last request that the store confirmed was sent."""
    worked_until_ms: float
    ended: bool = False
    """Not so while it works, or if its process was killed."""
    told_ms: float = math.inf
    writes: list[journal.Wrote] = field(default_factory=list)
    reads: list[journal.Saw] = field(default_factory=list)

    @property
    def expiry_ms(self) -> float:
        """The earliest that the store may let its lease end."""
        return self.confirmed_ms + LEASE_MS / (1 + DRIFT)

    def __str__(self) -> str:
        return f"process {self.began.pid} with token {self.began.token}"


class History:
    def __init__(self, entries: Iterable[journal.Entry] = ()) -> None:
        self.holds: dict[str, Hold] = {}
        self.by_name: dict[str, list[Hold]] = collections.defaultdict(list)
        self.stalls: dict[int, list[journal.Stalled]] = collections.defaultdict(list)
        self.stops: dict[int, list[journal.Stopped]] = collections.defaultdict(list)
        self.faults: list[journal.Injected] = []
        self.troubles: list[str] = []
        self._granted_ms: dict[str, float] = {}
        self.extend(entries)

    def extend(self, entries: Iterable[journal.Entry]) -> None:
        for entry in entries:
            self._add(entry)

    def _add(self, entry: journal.Entry) -> None:
        match entry:
            case journal.Began():
                granted_ms = self._granted_ms.pop(entry.hold, -math.inf)
                self.holds[entry.hold] = Hold(entry, granted_ms, entry.at_ms)
                self.by_name[entry.name].append(self.holds[entry.hold])
            case journal.Confirmed() if hold := self.holds.get(entry.hold):
                hold.confirmed_ms = max(hold.confirmed_ms, entry.sent_ms)
            case journal.Confirmed():
                earlier_ms = self._granted_ms.get(entry.hold, -math.inf)
                self._granted_ms[entry.hold] = max(earlier_ms, entry.sent_ms)
            case journal.Worked() | journal.Told() | journal.Ended():
                hold = self.holds[entry.hold]
                hold.worked_until_ms = entry.at_ms
                hold.ended = isinstance(entry, journal.Ended)
                if isinstance(entry, journal.Told):
                    hold.told_ms = entry.at_ms
            case journal.Wrote():
                self.holds[entry.hold].writes.append(entry)
            case journal.Saw():
                self.holds[entry.hold].reads.append(entry)
            case journal.Stalled():
                self.stalls[entry.pid].append(entry)
            case journal.Stopped():
                self.stops[entry.pid].append(entry)
            case journal.Injected():
                self.faults.append(entry)
            case journal.Trouble():
                self.troubles.append(entry.what)
