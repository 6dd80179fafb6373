"""Fencing inside the user's own transactions."""

import asyncio
import contextlib
import os
import sqlite3
from pathlib import Path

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


@pytest.mark.parametrize(
    ("mode", "begin"),
    [
        ({}, None),
        ({"isolation_level": "IMMEDIATE"}, None),
        ({"isolation_level": None}, "BEGIN"),
        ({"autocommit": False}, None),
        ({"autocommit": True}, "BEGIN"),
        ({"autocommit": True}, "SAVEPOINT outermost"),
    ],
)
def test_a_refusal_ends_a_sqlite_transaction_in_every_mode(tmp_path, mode, begin):
    store = leaseproof.connect(f"sqlite:///{tmp_path}/app.db")
    token = store.acquire("job", "owner", 30_000)
    with contextlib.closing(sqlite3.connect(store.path, **mode)) as connection:
        connection.execute("CREATE TABLE report (line text)")
        connection.commit()
        if begin:
            connection.execute(begin)
        connection.execute("INSERT INTO report VALUES ('stale')")
        with pytest.raises(ExecutionOwnershipError):
            store.guard(connection, "job", token + 1)
        assert not connection.execute("SELECT * FROM report").fetchall()
        store.renew("job", "owner", token, 30_000)  # the write lock is free


def test_the_sql_guard_refuses_to_be_a_whole_transaction(postgres_server, client):
    store = client(postgres_server)
    arguments = "a (b", store.acquire("a (b", "owner", 30_000), store.address.namespace
    call = "leaseproof_guard('{}', {}, '{}')".format(*arguments)
    alone = [
        (f"SELECT {call}", None),
        (f"/* app */ select * from public.{call} AS g; -- why", None),
        ("SELECT leaseproof_guard(%s, (%s)::bigint, %s)", arguments),
    ]
    with psycopg.connect(postgres_server.url, autocommit=True) as connection:
        connection.execute("CREATE TEMP TABLE notes (line text)")
        for query, values in alone:
            for prepare in (False, True):
                with pytest.raises(psycopg.errors.NoActiveSqlTransaction, match="begin one"):
                    connection.execute(query, values, prepare=prepare)
                with connection.transaction():
                    connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
                    connection.execute(query, values, prepare=prepare)
        connection.execute(f"SELECT {call}; INSERT INTO notes VALUES ('one message')")
        connection.execute(f"INSERT INTO notes SELECT 'one statement' FROM {call}")
        connection.execute(f"DO $$ BEGIN PERFORM {call}; INSERT INTO notes VALUES ('do'); END $$")
        assert connection.execute("SELECT FROM notes").rowcount == 3
        assert not connection.execute("SELECT FROM leaseproof_guards").rowcount


def test_the_guard_shortens_a_transaction_timeout_that_is_running(start_server, client):
    programs = os.environ.get("LEASEPROOF_POSTGRES_17")
    server = start_server("postgresql", programs=programs and Path(programs))
    with contextlib.closing(psycopg.connect(server.url)) as connection:
        if connection.info.server_version < 170_000:
            (pytest.fail if os.environ.get("LEASEPROOF_SKIP_NOTHING") else pytest.skip)(
                "set LEASEPROOF_POSTGRES_17 to the bin folder of PostgreSQL 17 or later"
            )
        store = client(server)
        connection.execute("SET transaction_timeout = '1h'")
        store.guard(connection, "job", store.acquire("job", "busy", 1500))
        with pytest.raises(psycopg.errors.TransactionTimeout):
            for _ in range(200):
                connection.execute("SELECT pg_sleep(0.05)")
