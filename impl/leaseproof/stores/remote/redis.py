"""Redis and Valkey. A namespace is one hash, so it is lost whole or not at all."""

import hashlib
import math
import socket
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any

import hiredis
import redis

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

_SCRIPT = resources.files(__package__).joinpath("redis.lua").read_bytes()
_DIGEST = hashlib.sha1(_SCRIPT, usedforsecurity=False).hexdigest()
_MOST_WORDS = 7000  # Lua's stack holds no more
_READ_BYTES = 64 * 1024
_SWAPPED = Swapped()
_EPOCH_CHANGED, _SOME_LANDED = 0, 2


class RedisServer(Server):
    errors = (redis.RedisError,)

    def __init__(self, address: Address, clock: Callable[[], float] | None) -> None:
        scheme = address.scheme.replace("valkey", "redis").replace("redis+unix", "unix")
        database = address.path.strip("/")
        if scheme != "unix" and database and not database.isdecimal():
            raise ValueError("a Redis database is a number, as in redis://localhost:6379/0")
        try:
            # Only its connection is used: a client's retries would send commands twice.
            pool = redis.ConnectionPool.from_url(address.for_driver(scheme), protocol=2)
            self._connection: Any = pool.make_connection()
        except (TypeError, ValueError, redis.RedisError) as error:
            raise ValueError(f"redis-py refuses the URL: {address.redacted(str(error))}") from None
        self._key = f"leaseproof:{address.namespace}"
        self._is_fenced = address.failover_is_fenced
        self._clock = clock

    def connect(self, create: bool) -> None:
        connection = self._connection
        connection.socket_connect_timeout = connection.socket_timeout = self.timeout_s
        connection.connect()
        self._socket: socket.socket = connection._sock
        self._reader = hiredis.Reader(redis.InvalidResponse, redis.ResponseError)

    def disconnect(self) -> None:
        self._connection.disconnect()

    def fileno(self) -> int:
        return self._socket.fileno()

    def remarks(self) -> list[Remark]:
        info = self._info()
        policy, role = info.get("maxmemory_policy", "unknown"), info.get("role", "unknown")
        evicts = not policy.startswith(("noeviction", "volatile-"))
        mode = info.get("redis_mode") or info.get("server_mode", "unknown")
        return [
            Remark("version", info.get("valkey_version") or info["redis_version"], "the server's"),
            Remark(
                "maxmemory-policy",
                policy,
                "the server may evict live leases and their tokens; set it to noeviction"
                if evicts
                else "leases have no TTL, so none is evicted",
                evicts,
            ),
            Remark(
                "mode",
                mode,
                "it must be standalone: a cluster fails over asynchronously",
                mode != "standalone",
            ),
            Remark("role", role, "it must be the primary", role != "master"),
            replicas_remark(
                "connected_slaves", int(info.get("connected_slaves", 0)), self._is_fenced
            ),
            Remark(
                "appendonly",
                "yes" if info.get("aof_enabled") == "1" else "no",
                "exclusion does not need it, but leases and values survive a crash only with it",
            ),
        ]

    def survey(self) -> Survey:
        _, _, identity, marker = self._run(["", "", self._time(), "0"])
        self._expected = identity, marker
        # A snapshot has a replication id in it, so do not rely on that alone to show a restart.
        return Survey(f"{self._info()['run_id']}:{identity.decode()}", _entry(marker))

    def exchange(self, survey: Survey, steps: Sequence[Look | Swap]) -> Sequence[Entry | Swapped]:
        words: list[str | bytes] = [*self._expected, self._time(), str(len(steps))]
        commands = None
        for step in steps:
            if isinstance(step, Look):
                words += ("read" if step.with_value else "look", "l" + step.name, "", "", "")
                continue
            expected, record, not_after_ms = step.expected, step.record, step.not_after_ms
            kind = "begin"
            if not step.begins_span:
                commands = step.operations
                kind, record = "keep", _stored(Entry(record, expected.written_ms))
                if step.value is not None:
                    kind, record = "write", f"{record}\n{step.value}"
            not_after = "" if not_after_ms == math.inf else str(round(not_after_ms * 1000))
            words += (kind, "l" + step.name, _stored(expected), not_after, record)
        _, outcome, *rest = self._run([*words, *commands] if commands else words)
        if outcome == _EPOCH_CHANGED:
            raise EpochChangedError
        if commands is not None and outcome == _SOME_LANDED:
            failure = next((each for each in rest if isinstance(each, Exception)), None)
            return [Swapped(0, failure or rest)]
        results: list[Entry | Swapped] = [_SWAPPED] * len(steps)
        for place, stored, value in rest:
            results[place] = _entry(stored, value)
        return results

    def entries(self) -> dict[str, Entry]:
        self.survey()  # for the time
        fields: dict[bytes, bytes] = {}
        cursor = None
        while cursor != b"0":
            cursor, page = self._call("HSCAN", self._key, cursor or "0", "COUNT", "1000")
            fields.update(zip(page[::2], page[1::2], strict=True))
        return {
            field[1:].decode(): _entry(stored, fields.get(b"v" + field[1:]))
            for field, stored in fields.items()
            if field.startswith(b"l")
        }

    def erase(self) -> None:
        self._call("UNLINK", self._key)

    def prepare(self, operations: Any) -> object:
        words: list[str | bytes] = []
        for command in operations:
            if not (isinstance(command, tuple | list) and 0 < len(command) <= _MOST_WORDS):
                raise TypeError(
                    f'give commands such as [("SET", "key", "value")], up to {_MOST_WORDS} words'
                )
            try:
                words += (str(len(command)), *map(self._connection.encoder.encode, command))
            except redis.DataError as error:
                raise TypeError(str(error)) from None
        return words

    def _info(self) -> dict[str, str]:
        lines = self._call("INFO").decode(errors="replace").splitlines()
        return dict(line.partition(":")[::2] for line in lines)

    def _time(self) -> str:
        return str(round(self._clock() * 1000)) if self._clock else ""

    def _run(self, words: list[str | bytes]) -> Any:
        try:
            reply = self._call("EVALSHA", _DIGEST, "1", self._key, *words)
        except redis.ResponseError as error:
            if not str(error).startswith("NOSCRIPT"):
                raise
            reply = self._call("EVAL", _SCRIPT, "1", self._key, *words)
        self.now_ms = int(reply[0]) / 1000
        return reply

    def _call(self, *words: str | bytes) -> Any:
        """No numbers: hiredis crashes if Ctrl-C arrives while it formats one."""
        if abs(self.timeout_s - (self._socket.gettimeout() or 0)) > 0.001:
            self._socket.settimeout(self.timeout_s)
        # The driver's own path costs as much again as the round trip.
        self._socket.sendall(hiredis.pack_command(words))  # type: ignore[arg-type]
        while (reply := self._reader.gets()) is False:
            if not (received := self._socket.recv(_READ_BYTES)):
                raise ConnectionError("the server closed the connection")
            self._reader.feed(received)
        if isinstance(reply, Exception):
            raise reply
        return reply


def _stored(entry: Entry) -> str:
    return f"{round(entry.written_ms * 1000)} {entry.record}" if entry.record else ""


def _entry(stored: bytes, value: bytes | None = None) -> Entry:
    if not stored:
        return ABSENT
    written_us, record = stored.decode().split(" ", 1)
    return Entry(record, int(written_us) / 1000, 0, None if value is None else value.decode())
