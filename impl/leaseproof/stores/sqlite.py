"""Leases among the processes of one host, in a SQLite file on a local disk.

Expiry is judged on the boot clock, read under the write lock, so a step of the wall clock changes
nothing. Requests that arrive together share one commit.
"""

import contextlib
import math
import os
import secrets
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from leaseproof.errors import ExecutionOwnershipError, StoreError
from leaseproof.lease.requests import (
    DEFAULT_TIMEOUT_MS,
    EXTENDING,
    Acquire,
    LeaseStatus,
    Read,
    Request,
    Revoke,
    Write,
)
from leaseproof.stores import ledger
from leaseproof.stores.base import OUTSIDE_A_TRANSACTION, LeaseStore, answer
from leaseproof.stores.batcher import Batcher, Channel, Pending
from leaseproof.stores.history import Historian, count_commit
from leaseproof.system.clock import now_ms
from leaseproof.system.threads import beyond_signals

FORMAT_VERSION = 1
_LONGEST_TIMEOUT_MS = 2**30
_COMMITS_PER_CHECKPOINT = 500
# Tokens and values must survive a power cut. Renewals and releases need not: no holder of this host
# survives it either.
_DURABLE = Acquire, Write, Revoke

# The version has a table of its own because the file may be the application's database too.
_SCHEMA = (
    "CREATE TABLE leaseproof_format (version INTEGER NOT NULL)",
    f"INSERT INTO leaseproof_format VALUES ({FORMAT_VERSION})",
    """CREATE TABLE leaseproof_leases (
        name TEXT PRIMARY KEY,
        lease_id TEXT,
        token INTEGER NOT NULL,
        renewed_ms REAL NOT NULL,
        expires_ms REAL NOT NULL,
        value TEXT,
        granted_ms REAL NOT NULL,
        keep_ms INTEGER NOT NULL,
        kept_for TEXT,
        breakable INTEGER NOT NULL
    ) WITHOUT ROWID""",
)
_ROW = f"{', '.join(ledger.Row._fields)} FROM leaseproof_leases"
_SELECT = f"SELECT {_ROW} WHERE name = ?"
_SELECT_GRANTED = f"SELECT name, {_ROW} WHERE lease_id IS NOT NULL ORDER BY name"
_REPLACE = f"REPLACE INTO leaseproof_leases VALUES (?{', ?' * len(ledger.Row._fields)})"
# It changes nothing, but takes the write lock, which every grant needs.
_GUARD = """UPDATE leaseproof_leases SET token = token WHERE name = :name AND token = :token
    AND lease_id IS NOT NULL AND renewed_ms <= :now AND :now < expires_ms"""


class SqliteStore(LeaseStore, Channel):
    """One connection is enough: whatever stalls a write to the file stalls every other."""

    def __init__(self, path: str | os.PathLike[str], clock: Callable[[], float] = now_ms) -> None:
        self.path = Path(path).expanduser().resolve()
        self._clock = clock
        self._lock = threading.Lock()
        self._batcher = Batcher(self)
        self._connection: sqlite3.Connection | None = None
        self._durable: bool | None = None
        self._timeout_ms: int | None = None
        self._historian: Historian | None = None
        self._file_id: tuple[int, int] | None = None
        self._closed = False
        with _OPEN_STORES_LOCK:
            _OPEN_STORES.add(self)
        beyond_signals(lambda: self.execute([]))

    def submit[T](self, request: Request[T]) -> Future[T]:
        return self._batcher.submit(request)

    def close(self) -> None:
        with self._lock:
            self._closed, self._historian = True, None
            self.disconnect()

    def perform(self, batch: Sequence[Pending]) -> None:
        replies = self.execute([each.request for each in batch])
        for each, reply in zip(batch, replies, strict=True):
            answer(each.future, reply)

    def execute(self, requests: Sequence[Request[Any]]) -> list[object]:
        """Apply requests in one transaction, blocking. Refusals are among the replies."""
        timeout_ms = max((each.timeout_ms for each in requests), default=DEFAULT_TIMEOUT_MS)
        with self._connected(math.ceil(min(timeout_ms, _LONGEST_TIMEOUT_MS))) as connection:
            return self._transact(connection, requests) if requests else []

    def holders(self) -> dict[str, LeaseStatus]:
        def granted() -> dict[str, ledger.Row]:
            if self._closed or self._is_lost():
                raise StoreError(f"the lease store {self.path} is closed, deleted or replaced")
            # A long listing must hold up no renewal, so it has a connection of its own.
            with SqliteStore(self.path) as other, other._connected(DEFAULT_TIMEOUT_MS) as reader:
                return {name: ledger.Row(*rest) for name, *rest in reader.execute(_SELECT_GRANTED)}

        rows, now = beyond_signals(granted), self._clock()
        return {name: row.status(now) for name, row in rows.items() if row.is_taken(now)}

    def guard(self, connection: Any, name: str, token: int) -> None:
        if not isinstance(connection, sqlite3.Connection):
            raise TypeError("give a sqlite3 Connection to the store's file")
        cursor = connection.cursor()
        cursor.row_factory = None
        file = os.fsdecode(cursor.execute("PRAGMA database_list").fetchall()[0][2])
        if self._is_lost():
            _roll_back(connection)  # it may be in the old file, where the token still looks live
            raise StoreError(f"the lease store {self.path} was deleted or replaced")
        if not (file and self.path.samefile(file)):
            raise ValueError(f"a guard protects only a transaction in {self.path}")
        cursor.execute(_GUARD, {"name": name, "token": -1, "now": 0})  # the clock is read after it
        if not connection.in_transaction:
            raise RuntimeError(OUTSIDE_A_TRANSACTION)
        cursor.execute(_GUARD, {"name": name, "token": token, "now": self._clock()})
        if not cursor.rowcount:
            _roll_back(connection)
            message = f"token {token} does not hold the lease {name!r}"
            raise ExecutionOwnershipError("STALE_EXECUTION_OWNER", message)

    @contextlib.contextmanager
    def _connected(self, timeout_ms: int) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._closed:
                raise StoreError("the store is closed")
            try:
                if self._file_id:
                    self._require_same_file()
                connection = self._connection or self._connect(timeout_ms)
                if timeout_ms != self._timeout_ms:
                    connection.execute(f"PRAGMA busy_timeout = {timeout_ms}")
                    self._timeout_ms = timeout_ms
                yield connection
            except (sqlite3.Error, OSError) as error:
                self.disconnect()
                raise StoreError(f"cannot use the lease store {self.path}: {error}") from error

    def _transact(
        self, connection: sqlite3.Connection, requests: Sequence[Request[Any]]
    ) -> list[object]:
        durable = any(isinstance(request, _DURABLE) for request in requests)
        if durable != self._durable:
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        writes = not all(isinstance(request, Read) for request in requests)
        replies, changes, serial = [], [], 0
        with connection:
            connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            if writes:
                historian = self._historian or Historian(self.path, self._clock is now_ms)
                self._historian, history = historian, historian.read(connection, self._clock())
            apply = history.apply if writes else ledger.apply
            for request in requests:
                row = ledger.Row(*connection.execute(_SELECT, (request.name,)).fetchone() or ())
                changed, reply = apply(request, row, self._clock())
                if changed is not row:
                    connection.execute(_REPLACE, (request.name, *changed))
                    changes.append((request, changed))
                replies.append(reply)
            if any(isinstance(request, EXTENDING) for request, _ in changes):
                serial = count_commit(connection, history)
        if changes:
            historian.committed(serial, changes, self._clock())
            self._require_same_file()  # a newcomer to a new file may have missed these
        # Chance spreads the work over processes too short-lived to count commits.
        if writes and secrets.randbelow(_COMMITS_PER_CHECKPOINT) == 0:
            with contextlib.suppress(sqlite3.OperationalError):  # the commit stands
                self._checkpoint(connection)
        return replies

    def _checkpoint(self, connection: sqlite3.Connection) -> None:
        """It waits for nobody. Before SQLite 3.51.3, one that races with another process's commit
        can lose that commit, so a second connection holds the write lock meanwhile."""
        with contextlib.closing(sqlite3.connect(self.path, timeout=0, autocommit=True)) as other:
            other.execute("BEGIN IMMEDIATE")
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _connect(self, timeout_ms: int) -> sqlite3.Connection:
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"the folder {self.path.parent} does not exist")
        timeout_s = timeout_ms / 1000
        connection = self._connection = sqlite3.connect(
            self.path, timeout=timeout_s, isolation_level=None, check_same_thread=False
        )
        self._durable, self._timeout_ms = None, timeout_ms
        _enable_wal(connection, timeout_s)
        connection.executescript("PRAGMA wal_autocheckpoint = 0; PRAGMA fullfsync = ON")
        if _format_version(connection) is None:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                for statement in _SCHEMA if _format_version(connection) is None else ():
                    connection.execute(statement)
        if (version := _format_version(connection)) != FORMAT_VERSION:
            raise sqlite3.DatabaseError(
                f"it has format {version} and this leaseproof reads {FORMAT_VERSION}; "
                "upgrade leaseproof"
            )
        self._file_id = self._identify()
        return connection

    def _identify(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_dev, status.st_ino

    def _is_lost(self) -> bool:
        try:
            return self._identify() != self._file_id
        except FileNotFoundError:
            return True

    def _require_same_file(self) -> None:
        # Else we would go on renewing in a deleted file while others are granted in a new one.
        if self._is_lost():
            raise OSError("the file was deleted or replaced while it was open")

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def _roll_back(connection: sqlite3.Connection) -> None:
    if connection.autocommit is True and connection.in_transaction:  # `rollback` would do nothing
        connection.execute("ROLLBACK")
    connection.rollback()


def _enable_wal(connection: sqlite3.Connection, timeout_s: float) -> None:
    """The switch to WAL ignores the busy timeout when processes race to create the file."""
    give_up = time.monotonic() + timeout_s
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.005)
        else:
            return


def _format_version(connection: sqlite3.Connection) -> object:
    if connection.execute("PRAGMA table_info(leaseproof_format)").fetchall():
        return connection.execute("SELECT max(version) FROM leaseproof_format").fetchall()[0][0]
    return None


# A connection that crosses a fork can corrupt the file, even if the child never uses it. So all
# are closed before a fork, and each side opens its own on its next request.
_OPEN_STORES: weakref.WeakSet[SqliteStore] = weakref.WeakSet()
_OPEN_STORES_LOCK = threading.Lock()


def _before_fork() -> None:
    _OPEN_STORES_LOCK.acquire()
    for store in _OPEN_STORES:
        store._lock.acquire()
        store.disconnect()


def _after_fork(in_child: bool) -> None:
    for store in _OPEN_STORES:
        if in_child:
            store._batcher, store._historian = Batcher(store), None
        store._lock.release()
    _OPEN_STORES_LOCK.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
