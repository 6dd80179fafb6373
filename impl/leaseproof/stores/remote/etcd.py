"""etcd. A transaction has no clock, and etcd can expire a live lease of its own early.

So a record is a plain key, dated by a reading of the leader's clock that its writer takes after the
request was made. A holder counts its lease from before that. A record is as old as two readings
prove, or as long as this client has watched its revision, whichever is more.

A key's value is an etcd lease's id, a space and the record. If that lease is the clock, the
record's array ends with the reading. Otherwise the record is undated: the lease is none ("0"), or
one that outlasts its span, and whose end tells a newcomer that the watch is worth its while.
"""

import base64
import functools
import http.client
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from leaseproof.errors import StoreError
from leaseproof.stores.remote import etcd_clock
from leaseproof.stores.remote.address import Address
from leaseproof.stores.remote.etcd_gateway import Gateway, RefusedError
from leaseproof.stores.remote.server import (
    ABSENT,
    MARKER,
    Entry,
    EpochChangedError,
    Look,
    Remark,
    Server,
    Survey,
    Swap,
    Swapped,
)
from leaseproof.system.clock import now_ms, wall_ms

_NO_LEASE = "0"
_MOST_OPERATIONS = 120
_PAGE = 1000


class EtcdServer(Server):
    errors = (http.client.HTTPException,)
    has_clock = False
    can_hide_ctrl_c = True  # in the finalizer of an HTTP response
    most_steps = 100  # etcd allows 128 operations in a transaction, nested ones included

    def __init__(self, address: Address, clock: Callable[[], float] | None) -> None:
        self._gateway = Gateway(address)
        self._prefix = f"leaseproof/{address.namespace}/"
        self._is_virtual = clock is not None
        self._own_clock, self._wall_clock = clock or now_ms, clock or wall_ms
        self.slack_ms = 0 if self._is_virtual else etcd_clock.SLACK_MS
        self._header: dict[str, str] = {}
        self._has_new_leader = False

    def connect(self, create: bool) -> None:
        self._gateway.connect(self.timeout_s)

    def disconnect(self) -> None:
        self._gateway.disconnect()

    def fileno(self) -> int:
        return self._gateway.fileno()

    def judging_ms(self) -> float:
        return self._own_clock()

    def dating_ms(self) -> float:
        return self._wall_clock()

    def remarks(self) -> list[Remark]:
        status = self._call("maintenance/status", {})
        return [
            Remark("version", status["version"], "the server's"),
            Remark(
                "database size",
                f"{int(status['dbSize']) / 2**20:.0f} MiB",
                "each renewal adds a revision, so run etcd with --auto-compaction-retention",
            ),
        ]

    def survey(self) -> Survey:
        marker = {"key": self._key("l", MARKER)}
        before = self._call("kv/range", marker)["header"]
        logged = int(self._call("maintenance/status", {})["raftIndex"])
        found = self._call("kv/range", marker)
        self.now_ms, self._has_new_leader = self._own_clock(), False
        after = self._header = found["header"]
        # A revision takes at least one entry of the log, and `snapshot restore` begins a new log.
        # Others write meanwhile, so the entries to spare are known only between two bounds.
        least, most = (logged - int(header["revision"]) for header in (after, before))
        identity = f"{after['cluster_id']}:{after['raft_term']}:{least}:{most}"
        return Survey(identity, self._entries([(found, {})])[0])

    def continues(self, identity: str, earlier: str) -> bool:
        """An election cannot be told from a restart on an old copy of the data."""
        (term, _, most), (old_term, least, _) = identity.rsplit(":", 2), earlier.rsplit(":", 2)
        return term == old_term and int(most) >= int(least)

    def exchange(self, survey: Survey, steps: Sequence[Look | Swap]) -> Sequence[Entry | Swapped]:
        if self._has_new_leader:
            raise EpochChangedError
        reading = functools.cache(
            lambda: etcd_clock.read_or_start_clock(self._gateway, self._term(), self.timeout_s)
        )
        transaction = {
            "compare": [self._is_at(MARKER, survey.marker)],
            "success": [{"request_txn": self._nested(step, reading)} for step in steps],
        }
        try:
            reply = self._call("kv/txn", transaction)
        except RefusedError as error:
            if isinstance(steps[0], Swap) and steps[0].operations:
                return [Swapped(-1, ValueError(f"etcd refuses these writes: {error}"))]
            raise
        self.now_ms = self._own_clock()
        self._follow(reply["header"])
        if not reply.get("succeeded"):
            raise EpochChangedError
        results: list[Entry | Swapped] = []
        found = {}
        for step, response in zip(steps, reply["responses"], strict=True):
            nested = response["response_txn"]
            if isinstance(step, Swap) and nested.get("succeeded"):
                revision = (
                    int(reply["header"]["revision"]) if _puts(step) else step.expected.revision
                )
                results.append(Swapped(revision))
            else:
                record, *value = (each["response_range"] for each in nested["responses"])
                found[len(results)] = record, value[0] if value else {}
                results.append(ABSENT)
        for place, entry in zip(found, self._entries(list(found.values())), strict=True):
            results[place] = entry
        return results

    def entries(self) -> dict[str, Entry]:
        records, values = self._all("l"), self._all("v")
        self.now_ms = self._own_clock()
        pairs = [(found, values.get(name, {})) for name, found in records.items()]
        return dict(zip(records, self._entries(pairs), strict=True))

    def erase(self) -> None:
        everything = {"key": _encode(self._prefix), "range_end": _encode(self._prefix[:-1] + "0")}
        self._call("kv/deleterange", everything)

    def prepare(self, operations: Any) -> object:
        usage = f"give at most {_MOST_OPERATIONS} keys, each with a value, or None to delete it"
        if not (isinstance(operations, Mapping) and len(operations) <= _MOST_OPERATIONS):
            raise TypeError(usage)
        writes = []
        for key, value in operations.items():
            if not (isinstance(key, str | bytes) and isinstance(value, str | bytes | None)):
                raise TypeError(f"{usage}; both are str or bytes")
            if value is None:
                writes.append({"request_delete_range": {"key": _encode(key)}})
            else:
                writes.append(_put(_encode(key), value))
        return writes

    def _call(self, method: str, request: object) -> Any:
        return self._gateway.call(method, request, self.timeout_s)

    def _follow(self, header: dict[str, str]) -> None:
        """A restore ends every connection, unless a proxy hides that."""
        before, self._header = self._header, header
        if header["cluster_id"] != before["cluster_id"] or any(
            int(header[key]) < int(before[key]) for key in ("revision", "raft_term")
        ):
            raise StoreError("it has gone back to an earlier state")
        self._has_new_leader = header["raft_term"] != before["raft_term"]

    def _key(self, kind: str, name: str) -> str:
        return _encode(f"{self._prefix}{kind}/{name}")

    def _is_at(self, name: str, entry: Entry) -> dict[str, object]:
        return {"key": self._key("l", name), "target": "MOD", "mod_revision": entry.revision}

    def _nested(self, step: Look | Swap, reading: Callable[[], int]) -> dict[str, object]:
        key, value_key = self._key("l", step.name), self._key("v", step.name)
        look = {"request_range": {"key": key}}
        if isinstance(step, Look):
            return {"success": [look, *[{"request_range": {"key": value_key}}] * step.with_value]}
        writes = list(step.operations or ())
        if _puts(step):
            writes.append(_put(key, self._dated(step, reading)))
        if step.value is not None:
            writes.append(_put(value_key, step.value))
        compare = [self._is_at(step.name, step.expected)]
        return {"compare": compare, "success": writes, "failure": [look]}

    def _term(self) -> int:
        return int(self._header["raft_term"])

    def _dated(self, swap: Swap, reading: Callable[[], int]) -> str:
        if self._is_virtual or not (swap.parsed.lease_ms or swap.parsed.keep_ms):
            return f"{_NO_LEASE} {swap.record}"
        kept_s = None if swap.begins_span else swap.expected.dated_s
        dated_s = reading() if kept_s is None else kept_s
        return f"{etcd_clock.CLOCK_LEASE} {swap.record.removesuffix(']')},{dated_s}]"

    def _entries(self, pairs: Sequence[tuple[Any, Any]]) -> list[Entry]:
        """From the replies to reading a record and its value."""

        @functools.cache
        def clocks() -> tuple[int | None, float]:
            now_s = etcd_clock.read_clock(self._gateway, self._term(), self.timeout_s)
            return now_s, self._own_clock()

        @functools.cache
        def has_ended(lease: str) -> bool:
            return bool(self._call("lease/timetolive", {"ID": lease}).get("TTL") == "-1")

        def entry_of(found: dict[str, str], value: str | None) -> Entry:
            lease, record = _decode(found).split(" ", 1)
            entry = Entry(record, self.now_ms, int(found["mod_revision"]), value)
            if lease != etcd_clock.CLOCK_LEASE:
                entry.is_quiet = lease != _NO_LEASE and has_ended(lease)
                return entry
            fields, _, reading = record.removesuffix("]").rpartition(",")
            entry.record, entry.dated_s = f"{fields}]", int(reading)
            now_s, own_ms = clocks()
            if now_s is None or now_s < entry.dated_s:  # only a watch can tell its age
                entry.is_quiet = True
            else:
                entry.written_ms = own_ms - etcd_clock.least_age_ms(entry.dated_s, now_s)
            return entry

        return [
            entry_of(found["kvs"][0], _decode(value["kvs"][0]) if value.get("kvs") else None)
            if found.get("kvs")
            else ABSENT
            for found, value in pairs
        ]

    def _all(self, kind: str) -> dict[str, Any]:
        start = f"{self._prefix}{kind}/".encode()
        request = {"key": _encode(start), "range_end": _encode(start[:-1] + b"0"), "limit": _PAGE}
        found = {}
        while True:
            page = self._call("kv/range", request)
            for each in page.get("kvs", ()):
                key = base64.b64decode(each["key"])
                found[key[len(start) :].decode()] = {"kvs": [each]}
                request["key"] = _encode(key + b"\0")
            if not page.get("more"):
                return found


def _puts(swap: Swap) -> bool:
    return swap.begins_span or swap.record != swap.expected.record


def _put(key: str, value: str | bytes) -> dict[str, dict[str, str]]:
    return {"request_put": {"key": key, "value": _encode(value)}}


def _encode(text: str | bytes) -> str:
    return base64.b64encode(text.encode() if isinstance(text, str) else text).decode()


def _decode(found: dict[str, str]) -> str:
    return base64.b64decode(found.get("value", "")).decode()
