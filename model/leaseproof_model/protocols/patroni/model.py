"""Patroni's members on etcd: the leader's loop, its key and its watchdog.

Each cycle reads the cluster, updates the key, writes the WAL position, feeds the watchdog, writes
the member's own record, and sleeps. Only a failed read or update demotes. Nothing in the loop
looks at how old the key is, so each slow step after an update adds to the ones before it.
"""

from enum import Enum, auto
from typing import NamedTuple

from leaseproof_model import (
    Clock,
    Due,
    Model,
    Record,
    Span,
    action,
    deadline,
    invariant,
    require,
    witness,
)


class Bounds(NamedTuple):
    """In real milliseconds. A step can take any time up to its bound, and a pause more."""

    expiry: Span
    reply: float
    """From an update's landing to its reply."""
    write: float
    """Each of the two writes whose failure is ignored."""
    sleep: float
    """From the start of one cycle to the start of the next."""
    read: float
    update: float
    watchdog: Span
    pause: float
    stop: float


class Phase(Enum):
    REPLICA = auto()
    READING = auto()
    UPDATING = auto()
    CONFIRMING = auto()
    WRITING_POSITION = auto()
    WRITING_MEMBER = auto()
    ASLEEP = auto()
    STOPPING = auto()
    ORPHANED = auto()


class Member(Record):
    phase: Phase = Phase.REPLICA
    primary: bool = False
    step: Clock = 0
    cycle: Clock = 0
    unfed: Clock = 0


class Patroni(Model):
    leader: Member | None = None
    key_age: Clock = 0

    def __init__(
        self, members: int, bounds: Bounds, *, watchdog: bool, orphans: bool = False
    ) -> None:
        """With `orphans`, Patroni can die and leave its PostgreSQL running."""
        self.members = Member.named(f"node {n + 1}" for n in range(members))
        self.bounds = bounds
        self.watchdog = watchdog
        self.orphans = orphans

    def workers(self) -> list[str]:
        return [str(m) for m in self.members if m.primary]

    # ---- The loop

    @action
    def campaign(self, m: Member) -> str:
        require(m.phase is Phase.REPLICA and self._is_open_to(m))
        m.phase, m.step, m.cycle = Phase.UPDATING, 0, 0
        return "asks for the leader key"

    @action
    def hear_reply(self, m: Member) -> str:
        require(m.phase is Phase.CONFIRMING)
        self._begin(m, Phase.WRITING_POSITION)
        then = "writes its WAL position" if m.primary else "calls etcd again before it promotes"
        return f"hears that it has the key, and {then}"

    @action
    def feed(self, m: Member) -> str:
        require(m.phase is Phase.WRITING_POSITION)
        story = "is done with that write" if m.primary else "becomes the primary"
        m.primary, m.unfed = True, 0
        self._begin(m, Phase.WRITING_MEMBER)
        return f"{story}, and feeds the watchdog" if self.watchdog else story

    @action
    def end_cycle(self, m: Member) -> str:
        require(m.phase is Phase.WRITING_MEMBER)
        if m.cycle < self.bounds.sleep:
            self._begin(m, Phase.ASLEEP)
            return "is done with the write of its member record, and sleeps"
        self._begin_cycle(m)
        return "is done with the write of its member record, and begins an overdue cycle"

    @action
    def wake(self, m: Member) -> str:
        require(m.phase is Phase.ASLEEP)  # an event can wake it at any time
        self._begin_cycle(m)
        return "wakes, and reads the cluster"

    @action
    def finish_read(self, m: Member) -> str:
        require(m.phase is Phase.READING)  # what it reads is a cache, and may be stale
        self._begin(m, Phase.UPDATING)
        return "has read the cluster, and updates the key"

    @action
    def give_up(self, m: Member) -> str:
        require(m.phase in (Phase.READING, Phase.UPDATING))
        if not m.primary:
            m.phase = Phase.REPLICA
            return "does not get the key"
        call = "read" if m.phase is Phase.READING else "update"
        self._begin(m, Phase.STOPPING)
        return f"gives up on the {call}, and tells PostgreSQL to stop"

    @action
    def finish_stop(self, m: Member) -> str:
        require(m.phase is Phase.STOPPING)
        self._step_down(m)
        return "PostgreSQL takes no more writes"

    # ---- What else can end a primary

    @action(when=lambda model: model.watchdog)
    def watchdog_fires(self, m: Member) -> str:
        require(m.primary and m.unfed >= self.bounds.watchdog.earliest)
        self._step_down(m)
        return "is reset by its watchdog"

    @action
    def crash(self, m: Member) -> str:
        require(m.phase is not Phase.REPLICA)
        self._step_down(m)
        return "stops, together with its PostgreSQL"

    @action
    def release(self, m: Member) -> str:
        require(m.phase is Phase.REPLICA and self.leader is m)
        self._lapse()
        return "releases the key"

    @action(when=lambda model: model.orphans)
    def patroni_dies(self, m: Member) -> str:
        require(m.primary and m.phase is not Phase.ORPHANED)
        m.phase = Phase.ORPHANED
        return "Patroni is killed, and PostgreSQL goes on taking writes"

    # ---- etcd

    @action(by="store")
    def land_update(self, m: Member) -> str:
        require(m.phase is Phase.UPDATING and self._is_open_to(m))
        self.leader, self.key_age = m, 0
        self._begin(m, Phase.CONFIRMING)
        return f"gives {m} the key for another ttl"

    @action(by="store")
    def land_unheard_update(self) -> str:
        require(self.leader is not None)
        self.key_age = 0
        return "extends the key for a request whose reply is lost"

    @action(by="store")
    def expire(self) -> str:
        require(self.leader is not None and self.key_age >= self.bounds.expiry.earliest)
        story = f"the key of {self.leader} expires"
        self._lapse()
        return story

    # ---- Time

    @deadline("finish_read", "give_up", "hear_reply", "feed", "end_cycle", "land_update")
    def call_returns(self, m: Member) -> Due:
        if m.phase in (Phase.REPLICA, Phase.ASLEEP, Phase.STOPPING, Phase.ORPHANED):
            return None
        return m.step, self._longest_call(m) + self.bounds.pause

    @deadline("wake")
    def sleep_ends(self, m: Member) -> Due:
        return (m.cycle, self.bounds.sleep + self.bounds.pause) if m.phase is Phase.ASLEEP else None

    @deadline("finish_stop")
    def stop_ends(self, m: Member) -> Due:
        return (m.step, self.bounds.stop) if m.phase is Phase.STOPPING else None

    @deadline("watchdog_fires")
    def watchdog_runs_out(self, m: Member) -> Due:
        return (m.unfed, self.bounds.watchdog.latest) if self.watchdog and m.primary else None

    @deadline("expire")
    def key_ends(self) -> Due:
        return (self.key_age, self.bounds.expiry.latest) if self.leader is not None else None

    # ---- Claims

    @invariant
    def no_two_primaries(self, m: Member, other: Member) -> bool:
        return not (m.primary and other.primary)

    @invariant
    def no_orphan_primary(self, m: Member, other: Member) -> bool:
        return not (m.phase is Phase.ORPHANED and other.primary)

    @witness
    def primary_is_stopping(self, m: Member) -> bool:
        return m.phase is Phase.STOPPING

    @witness
    def rival_finds_a_primary(self, m: Member, rival: Member) -> bool:
        return m.primary and rival.phase is Phase.UPDATING

    @witness
    def primary_is_orphaned(self, m: Member) -> bool:
        return m.phase is Phase.ORPHANED

    # ---- The steps, in detail

    def _is_open_to(self, m: Member) -> bool:
        return self.leader is None or self.leader is m

    def _begin(self, m: Member, phase: Phase) -> None:
        m.phase, m.step = phase, 0

    def _begin_cycle(self, m: Member) -> None:
        m.cycle = 0
        self._begin(m, Phase.READING)

    def _step_down(self, m: Member) -> None:
        m.phase, m.primary = Phase.REPLICA, False

    def _longest_call(self, m: Member) -> float:
        if m.phase is Phase.READING:
            return self.bounds.read
        if m.phase is Phase.UPDATING:
            return self.bounds.update
        return self.bounds.reply if m.phase is Phase.CONFIRMING else self.bounds.write

    def _lapse(self) -> None:
        self.leader = None
