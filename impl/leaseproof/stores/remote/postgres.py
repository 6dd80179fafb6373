"""PostgreSQL. Each call is one statement and keeps no session state, so a pooler can carry it."""

import contextlib
import json
import math
import socket
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from leaseproof.errors import ExecutionOwnershipError, StoreError, UnsafeStoreError
from leaseproof.stores.base import OUTSIDE_A_TRANSACTION, LeaseStore
from leaseproof.stores.remote.address import Address
from leaseproof.stores.remote.server import (
    ABSENT,
    Entry,
    EpochChangedError,
    Look,
    Remark,
    Server,
    Survey,
    Swap,
    Swapped,
    replicas_remark,
)
from leaseproof.stores.remote.store import RemoteStore
from leaseproof.system.timers import TIMERS, log

_SCHEMA = resources.files(__package__).joinpath("postgres.sql").read_text()
_REVISION = 2
"""Of the functions. A client replaces older ones, and each works with every client of format 1."""
_INSTALLED_REVISION = f"""SELECT CASE WHEN pg_is_in_recovery() THEN {_REVISION}
    WHEN to_regclass('leaseproof_leases') IS NULL OR to_regproc('leaseproof_guard') IS NULL THEN 0
    ELSE coalesce(substring(
        obj_description(to_regproc('leaseproof_guard'), 'pg_proc') FROM '^revision ([0-9]+)$'
    )::int, 1) END"""
# The store may be in a later schema of the search path than the one where new things go.
_INSTALL = f"""SELECT pg_advisory_xact_lock(hashtext('leaseproof'));
    SELECT set_config('search_path', relnamespace::regnamespace::text, true) FROM pg_class
    WHERE oid = to_regclass('leaseproof_leases');
    {_SCHEMA}
    COMMENT ON FUNCTION leaseproof_guard IS 'revision {_REVISION}'"""
_ELSEWHERE = """SELECT relnamespace::regnamespace::text FROM pg_class
    WHERE relname = 'leaseproof_leases' AND oid IS DISTINCT FROM to_regclass('leaseproof_leases')"""
_MOST_TRIES = 20
# A server that waits for a lock does not notice that its client has hung up.
_EXCHANGE = """SELECT set_config('lock_timeout', %s, true),
    leaseproof_exchange(%s, %s, %s, %s, %s, %s)"""
_GUARD = "SELECT leaseproof_guard(%s, %s, %s)"
_REFUSED = "LP001"
# A role without pg_read_all_stats sees each replica, but not that it is synchronous.
_SETTINGS = """SELECT current_setting('server_version'), pg_is_in_recovery(),
    current_setting('fsync'), (
        SELECT count(*) FROM pg_stat_replication r
        WHERE sync_state IS DISTINCT FROM 'sync' AND state IS DISTINCT FROM 'backup'
            AND application_name NOT IN ('pg_basebackup', 'pg_receivewal')
            AND NOT EXISTS (
                SELECT FROM pg_replication_slots WHERE active_pid = r.pid AND slot_type = 'logical'
            )
    )"""


class PostgresServer(Server):
    errors = (psycopg.Error,)
    can_hide_ctrl_c = True  # psycopg first waits for a cancellation, which may fail

    def __init__(self, address: Address, clock: Callable[[], float] | None) -> None:
        try:
            self._options: dict[str, Any] = conninfo_to_dict(address.for_driver("postgresql"))
        except psycopg.Error as error:
            problem = address.redacted(str(error).strip())
            raise ValueError(f"psycopg refuses the URL: {problem}") from None
        self._address = address
        self._clock = clock
        self._connection: psycopg.Connection[Any] | None = None

    def connect(self, create: bool) -> None:
        defaults = {"connect_timeout": math.ceil(self.timeout_s), "application_name": "leaseproof"}
        options: dict[str, Any] = defaults | self._options
        self._connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
        self._socket = socket.socket(fileno=socket.dup(self._connection.fileno()))
        revision = self._rows(_INSTALLED_REVISION)[0][0]
        self._require_no_twin()
        if not (revision or create):
            raise StoreError("there is no lease store in it")
        if create and revision < _REVISION:
            self._install(is_upgrade=bool(revision))
            self._require_no_twin()

    def _install(self, is_upgrade: bool) -> None:
        try:
            self._rows(_INSTALL)
        except psycopg.errors.InsufficientPrivilege:
            if not is_upgrade:
                raise
            log.warning(
                "%s has an older leaseproof_guard, which this role may not replace. "
                "Run `leaseproof prepare` as the role that owns it",
                self._address.label,
            )

    def _require_no_twin(self) -> None:
        """Two roles with schemas of their own would each find a store, and exclude nobody."""
        if "search_path" not in self._options.get("options", ""):
            for (schema,) in self._rows(_ELSEWHERE):
                raise UnsafeStoreError(
                    f"the schema {schema} has a lease store that this role does not use. Name "
                    "the schema that you mean in the URL, as in ?options=-csearch_path%3DSCHEMA"
                )

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._socket.close()
            self._connection = None

    def fileno(self) -> int:
        return self._socket.fileno()

    def remarks(self) -> list[Remark]:
        version, is_standby, fsync, replicas = self._rows(_SETTINGS)[0]
        return [
            Remark("version", version, "the server's"),
            Remark(
                "role", "standby" if is_standby else "primary", "it must be the primary", is_standby
            ),
            replicas_remark("asynchronous standbys", replicas, self._address.failover_is_fenced),
            Remark(
                "fsync",
                fsync,
                "exclusion does not depend on it; only with it do values survive a power cut",
            ),
        ]

    def survey(self) -> Survey:
        _, identity, record, written_ms = self._exchange(Survey("", ABSENT), [])
        return Survey(identity, _entry(record, written_ms))

    def exchange(self, survey: Survey, steps: Sequence[Look | Swap]) -> Sequence[Entry | Swapped]:
        missed = self._exchange(survey, [_row(*each) for each in enumerate(steps)])[0]
        if missed is None:
            raise EpochChangedError
        results: list[Entry | Swapped] = [Swapped()] * len(steps)
        for place, record, written_ms, value in missed:
            results[place] = _entry(
                record, written_ms, None if value is None else bytes.fromhex(value)
            )
        return results

    def entries(self) -> dict[str, Entry]:
        self.survey()  # for the time
        query = """SELECT name, record, written_ms, CASE WHEN lease_ms > 0 THEN value END
            FROM leaseproof_leases WHERE namespace = %s"""
        rows = self._rows(query, self._address.namespace)
        return {name.decode(): _entry(*rest) for name, *rest in rows}

    def erase(self) -> None:
        query = "DELETE FROM leaseproof_leases WHERE namespace = %s"
        for rows in (" AND name = ''", ""):  # live leases can go only after the marker
            self._rows(query + rows, self._address.namespace)

    def _exchange(self, survey: Survey, steps: list[Any]) -> list[Any]:
        (identity, marker), now_ms = survey, float(self._clock()) if self._clock else None
        arguments = identity, marker.record, float(marker.written_ms), json.dumps(steps), now_ms
        wait = str(min(math.ceil(self.timeout_s * 1000), 2**31 - 1))
        for _ in range(_MOST_TRIES):
            # Above READ COMMITTED, a conflict undoes the whole statement.
            with contextlib.suppress(psycopg.errors.SerializationFailure):
                rows = self._rows(_EXCHANGE, wait, self._address.namespace, *arguments)
                self.now_ms, *reply = rows[0][1]
                return list(reply)
        raise StoreError("its transactions keep failing to serialize")

    def _rows(self, query: Any, *arguments: object) -> list[Any]:
        assert self._connection
        line, timed_out = self._socket, []

        def hang_up() -> None:  # the driver has no timeout, and a frozen server cancels nothing
            timed_out.append(True)
            with contextlib.suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

        timer = TIMERS.schedule(hang_up, self.timeout_s * 1000)
        try:
            cursor = self._connection.execute(query, arguments or None)
            return cursor.fetchall() if cursor.description else []
        except psycopg.OperationalError as error:
            raise TimeoutError("the server did not reply") if timed_out else error from None
        finally:
            timer.clear()


def _row(place: int, step: Look | Swap) -> dict[str, object]:
    key = step.name.encode().hex()
    if isinstance(step, Look):
        return {"place": place, "key": key, "reads": step.with_value}
    return {
        "place": place,
        "key": key,
        "was": step.expected.record,
        "was_ms": step.expected.written_ms,
        "new": step.record,
        "begins": step.begins_span,
        "not_after_ms": None if step.not_after_ms == math.inf else step.not_after_ms,
        "epoch": step.parsed.epoch,
        "token": step.parsed.token,
        "lease_ms": step.parsed.lease_ms,
        "value": None if step.value is None else step.value.encode().hex(),
    }


def _entry(record: str | None, written_ms: float, value: bytes | None = None) -> Entry:
    if record is None:
        return ABSENT
    return Entry(record, written_ms, 0, None if value is None else value.decode())


class PostgresStore(RemoteStore):
    transaction = LeaseStore.transaction  # it has `guard` instead

    def guard(self, connection: Any, name: str, token: int) -> None:
        if not isinstance(connection, psycopg.Connection):
            raise TypeError("give a psycopg Connection; for an AsyncConnection, use guard_async")
        with _guarding(connection):
            connection.execute(_GUARD, (name, token, self.address.namespace))

    async def guard_async(self, connection: Any, name: str, token: int) -> None:
        if not isinstance(connection, psycopg.AsyncConnection):
            raise TypeError("give a psycopg AsyncConnection")
        with _guarding(connection):
            await connection.execute(_GUARD, (name, token, self.address.namespace))


@contextlib.contextmanager
def _guarding(connection: psycopg.BaseConnection[Any]) -> Iterator[None]:
    try:
        yield
    except psycopg.errors.NoActiveSqlTransaction:
        raise RuntimeError(OUTSIDE_A_TRANSACTION) from None
    except psycopg.Error as error:
        if error.sqlstate != _REFUSED:
            raise
        message = error.diag.message_primary or ""
        raise ExecutionOwnershipError("STALE_EXECUTION_OWNER", message) from error
    if connection.info.transaction_status == TransactionStatus.IDLE:
        raise RuntimeError(OUTSIDE_A_TRANSACTION)
