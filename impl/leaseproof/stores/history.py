"""A SQLite store's defence against rows that are deleted, and a file that is lost or put back.

The file counts the commits that grant or renew. If a `Witness` shows a higher count, the file has
forgotten leases. Nothing is then granted until those have run out, and tokens go on from the clock.
"""

import sqlite3
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from leaseproof.errors import LeaseHeldError, LeaseInDoubtError
from leaseproof.lease.requests import EXTENDING, Acquire, Release, Request
from leaseproof.stores import ledger
from leaseproof.stores.witness import Fact, Witness
from leaseproof.system.clock import wall_ms

# An addition to format 1, which a client that does not know of it can ignore.
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS leaseproof_history (
        serial INTEGER NOT NULL,
        last_token INTEGER NOT NULL,
        noticed_ms REAL NOT NULL,
        leases_end_ms REAL NOT NULL,
        turn_locks_end_ms REAL NOT NULL
    )""",
    "INSERT INTO leaseproof_history VALUES (0, 0, 0, 0, 0)",
    """CREATE TRIGGER IF NOT EXISTS leaseproof_pruned BEFORE DELETE ON leaseproof_leases BEGIN
        SELECT RAISE(IGNORE) WHERE OLD.lease_id IS NOT NULL;
        UPDATE leaseproof_history SET last_token = max(last_token, OLD.token);
    END""",
)


class History(NamedTuple):
    serial: int
    last_token: int
    """No token that the file has forgotten is higher."""
    noticed_ms: float
    leases_end_ms: float
    turn_locks_end_ms: float

    def apply(
        self, request: Request[Any], row: ledger.Row, now: float
    ) -> tuple[ledger.Row, object]:
        """As `ledger.apply`."""
        changed, reply = ledger.apply(request, row, now)
        if not isinstance(request, Acquire) or changed.token == row.token:
            return changed, reply
        if self.noticed_ms <= now < self.leases_end_ms:
            left = f"another {(self.leases_end_ms - now) / 1000:.1f} s"
            message = (
                f"the file was deleted or replaced, so {request.name!r} may be held for {left}"
            )
            return row, LeaseInDoubtError("MISSION_OWNED", message)
        if request.keep_ms and self.noticed_ms <= now < self.turn_locks_end_ms:
            message = f"the file may have lost a lock on {request.name!r}, whose turn may still run"
            return row, LeaseHeldError("MISSION_OWNED", message)
        if changed.token > self.last_token:
            return changed, reply
        return changed._replace(token=self.last_token + 1), self.last_token + 1


class Historian:
    """Keeps one store object's part of a file's history, for as long as it is referred to."""

    def __init__(self, path: Path, has_boot_clock: bool) -> None:
        """Times on any other clock would mean nothing to other processes."""
        self._witness = Witness(path) if has_boot_clock else None
        if self._witness:
            weakref.finalize(self, self._witness.retire).atexit = False
        self._held: set[tuple[str, str]] = set()
        self._held_until_ms = 0.0

    def read(self, connection: sqlite3.Connection, now: float) -> History:
        """Under the write lock."""
        history = _stored(connection)
        if not (witness := self._witness):
            return history
        if (serial := witness.highest(Fact.SERIAL, history.serial)) > history.serial:
            is_this_boot = history.noticed_ms <= now
            history = History(
                serial,
                max(history.last_token, int(wall_ms() * 1000)),
                now,
                max(witness.highest(Fact.LEASES_END_MS), history.leases_end_ms * is_this_boot),
                max(
                    witness.highest(Fact.TURN_LOCKS_END_MS),
                    history.turn_locks_end_ms * is_this_boot,
                ),
            )
            connection.execute("DELETE FROM leaseproof_history")
            connection.execute("INSERT INTO leaseproof_history VALUES (?, ?, ?, ?, ?)", history)
        return history

    def committed(
        self, serial: int, changes: Sequence[tuple[Request[Any], ledger.Row]], now: float
    ) -> None:
        """Before any reply is given."""
        if not (witness := self._witness):
            return
        if now >= self._held_until_ms:
            self._held.clear()
        leases_end_ms = turn_locks_end_ms = 0.0
        for request, row in changes:
            if isinstance(request, Release):
                self._held.discard((request.name, request.lease_id))
            elif isinstance(request, EXTENDING):
                self._held.add((request.name, request.lease_id))
                if not row.breakable:
                    leases_end_ms = max(leases_end_ms, row.expires_ms)
                if row.keep_ms:
                    turn_locks_end_ms = max(turn_locks_end_ms, row.renewed_ms + row.keep_ms)
        self._held_until_ms = max(self._held_until_ms, leases_end_ms, turn_locks_end_ms)
        if self._held:
            witness.show(Fact.LEASES_END_MS, leases_end_ms)
            witness.show(Fact.TURN_LOCKS_END_MS, turn_locks_end_ms)
        else:
            witness.withdraw(Fact.LEASES_END_MS)
            witness.withdraw(Fact.TURN_LOCKS_END_MS)
        witness.show(Fact.SERIAL, serial)


def count_commit(connection: sqlite3.Connection, history: History) -> int:
    connection.execute("UPDATE leaseproof_history SET serial = serial + 1")
    return history.serial + 1


def _stored(connection: sqlite3.Connection) -> History:
    try:
        found = connection.execute("SELECT * FROM leaseproof_history").fetchall()
    except sqlite3.OperationalError as error:
        if "no such table" not in str(error):
            raise
        found = []
    if found:
        return History(*found[0])
    for statement in _SCHEMA:
        connection.execute(statement)
    return _stored(connection)
