"""Fencing inside the user's own transactions."""

import asyncio
import contextlib
import sqlite3

import psycopg
import pytest
import redis

import leaseproof
from leaseproof import ExecutionOwnershipError, LeaseHeldError

TIMING = leaseproof.resolve_heartbeat_timing(30_000)


@pytest.fixture(params=["postgres", "pgbouncer", "sqlite"])
def database(request, client, start_server, tmp_path):
    """A store, and a way to connect to its database, which has an empty table `report`."""
    if request.param == "sqlite":
        store = leaseproof.connect(f"sqlite:///{tmp_path}/app.db")
        with sqlite3.connect(store.path) as connection:
            connection.execute("CREATE TABLE report (line text)")
        return store, lambda: sqlite3.connect(store.path)
    server = request.getfixturevalue("postgres_server")
    if request.param == "pgbouncer":
        server = start_server("pgbouncer", server)
    with psycopg.connect(server.url) as connection:
        connection.execute("DROP TABLE IF EXISTS report; CREATE TABLE report (line text)")
    return client(server), lambda: psycopg.connect(server.url)


def test_a_stale_token_takes_its_transaction_with_it(database):
    store, connect = database
    with store.hold("job", TIMING) as lease, connect() as connection:
        lease.guard(connection)
        connection.execute("INSERT INTO report VALUES ('current')")
    for lease_id in (None, "successor"):
        if lease_id:
            store.acquire("job", lease_id, 30_000)
        with connect() as connection:
            connection.execute("INSERT INTO report VALUES ('stale')")
            with pytest.raises(ExecutionOwnershipError):
                store.guard(connection, "job", lease.token)
            connection.commit()
    with connect() as connection:
        assert connection.execute("SELECT * FROM report").fetchall() == [("current",)]


def test_a_guard_outside_a_transaction_is_refused(database):
    store, connect = database
    with store.hold("job", TIMING) as lease, contextlib.closing(connect()) as connection:
        is_sqlite = isinstance(connection, sqlite3.Connection)
        setattr(connection, *(("isolation_level", None) if is_sqlite else ("autocommit", True)))
        with pytest.raises(RuntimeError, match="begin one"):
            lease.guard(connection)


def test_an_open_sqlite_guard_blocks_every_grant(tmp_path):
    store = leaseproof.connect(f"sqlite:///{tmp_path}/app.db")
    with store.hold("job", TIMING) as lease, sqlite3.connect(store.path) as connection:
        lease.guard(connection)
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            sqlite3.connect(store.path, timeout=0).execute("BEGIN IMMEDIATE")
        with pytest.raises(ValueError, match="only a transaction in"):
            lease.guard(sqlite3.connect(tmp_path / "other.db"))


def test_an_open_guard_blocks_a_takeover_and_no_renewal(postgres_server, client):
    store, rival = client(postgres_server), client(postgres_server)
    token = store.acquire("job", "owner", 30_000)
    with psycopg.connect(postgres_server.url) as connection:
        store.guard(connection, "job", token)
        store.renew("job", "owner", token, 30_000)
        assert store.release("job", "owner")
        with pytest.raises(LeaseHeldError, match="guarded transaction"):
            rival.acquire("job", "rival", 30_000)
    assert rival.acquire("job", "rival", 30_000) > token


def test_the_server_ends_the_guard_of_a_stalled_holder(postgres_server, client):
    store = client(postgres_server)
    with contextlib.closing(psycopg.connect(postgres_server.url)) as connection:
        store.guard(connection, "job", store.acquire("job", "stalled", 2000))
        with store.hold("job", TIMING, wait_ms=30_000), pytest.raises(psycopg.Error):
            connection.commit()


def test_an_async_connection_can_be_guarded(postgres_server, client):
    store = client(postgres_server)

    async def main():
        async with await psycopg.AsyncConnection.connect(postgres_server.url) as connection:
            async with store.hold("job", TIMING) as lease:
                await lease.guard_async(connection)
            with pytest.raises(ExecutionOwnershipError):
                await store.guard_async(connection, "job", lease.token)

    asyncio.run(main())


def test_redis_commands_run_only_under_a_live_token(redis_server, client):
    store, key = client(redis_server), client(redis_server).address.namespace
    with store.hold("job", TIMING) as lease:
        assert lease.transact([("SET", key, b"\xff"), ("GET", key), ("GET", "absent")]) == [
            b"OK",
            b"\xff",
            None,
        ]
        with pytest.raises(redis.ResponseError):
            lease.transact([("INCR", key), ("DEL", key)])
        with pytest.raises(TypeError):
            lease.transact(["SET key value"])
    with pytest.raises(ExecutionOwnershipError):
        store.transact("job", lease.token, [("SET", key, "stale")])
    assert redis.Redis.from_url(redis_server.url).get(key) == b"\xff"


def test_etcd_writes_land_only_under_a_live_token(etcd_server, client):
    store = client(etcd_server)
    # Another name's fenced value is a key that the store can read back.
    key = f"leaseproof/{store.address.namespace}/v/probe"
    store.acquire("probe", "reader", 30_000)
    with store.hold("job", TIMING) as lease:
        asyncio.run(lease.transact_async({key: "current"}))
        with pytest.raises(ValueError, match="etcd refuses"):
            lease.transact({"": "no key"})
        lease.check()
    with pytest.raises(ExecutionOwnershipError):
        store.transact("job", lease.token, {key: None})
    assert store.read("probe").value == "current"
