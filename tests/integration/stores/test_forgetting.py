"""Records that are deleted, and SQLite files that are lost or put back."""

import contextlib
import shutil
import sqlite3
import subprocess
import sys

import psycopg
import pytest
import redis

import leaseproof
from leaseproof import LeaseHeldError, LeaseInDoubtError, StoreError
from leaseproof.stores.requests import Acquire
from leaseproof_proofs.servers.etcd import _post

LEASE = 30_000
TIMING = leaseproof.resolve_heartbeat_timing(LEASE)


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.execute(statement)


def copy(source, target):
    with (
        contextlib.closing(sqlite3.connect(source)) as one,
        contextlib.closing(sqlite3.connect(target)) as other,
    ):
        one.backup(other)


def prune(server, store):
    namespace = store.address.namespace
    if server.url.startswith("postgres"):
        with psycopg.connect(server.url) as admin:
            query = "DELETE FROM leaseproof_leases WHERE namespace = %s AND name <> ''"
            admin.execute(query, [namespace])
    elif server.url.startswith("redis"):
        redis.Redis.from_url(server.url).hdel(f"leaseproof:{namespace}", "ljob")
    else:
        _post(server.port, "/v3/kv/deleterange", {"key": store._session.server._key("l", "job")})


def test_tokens_grow_after_a_record_is_pruned(server, client):
    one, idle = client(server), client(server)  # the idle one last saw the clock before any grant
    tokens = []
    for store in (one, one, idle, one):
        for _ in range(3):
            with store.hold("job", TIMING) as lease:
                tokens.append(lease.token)
        prune(server, one)
        assert client(server).read("job").token == 0
    assert tokens == sorted(set(tokens))


def test_postgres_keeps_the_row_of_a_live_lease_unless_the_store_is_erased(postgres_server, client):
    store = client(postgres_server)
    store.acquire("job", "a", LEASE)
    store.submit(Acquire("turn:chat", "a", 1, LEASE)).result()
    prune(postgres_server, store)
    assert list(store.holders()) == ["job", "turn:chat"]
    store.erase()
    assert not store.holders()


def test_pruning_sqlite_spares_holders_and_repeats_no_token(tmp_path):
    store = leaseproof.connect(f"sqlite:///{tmp_path}/leases.db")
    store.acquire("held", "a", LEASE)
    for token in range(1, 4):
        assert store.acquire("job", "b", LEASE) == token
        store.release("job", "b")
        sql(store.path, "DELETE FROM leaseproof_leases")
        assert store.read("job").token == 0
    assert list(store.holders()) == ["held"]


def delete(path, _):
    for file in path.parent.iterdir():
        file.unlink()


def rename(path, backup):
    for file in list(path.parent.iterdir()):
        file.rename(file.with_name(f"old-{file.name}"))


def replace(path, backup):
    delete(path, backup)
    backup.rename(path)


def restore(path, backup):
    copy(backup, path)


def remake_folder(path, _):
    shutil.rmtree(path.parent)
    path.parent.mkdir()


@pytest.fixture
def path(tmp_path):
    if sys.platform != "linux":
        pytest.skip("only Linux has the locks by which a lost file is noticed")
    (tmp_path / "state").mkdir()
    return tmp_path / "state/leases.db"


@pytest.mark.parametrize("lose", [delete, rename, replace, restore, remake_folder])
def test_a_lease_that_the_file_forgot_is_waited_out_and_tokens_grow(path, tmp_path, lose):
    url = f"sqlite:///{path}"
    with leaseproof.connect(url) as owner:
        copy(path, tmp_path / "backup.db")
        sent_ms = leaseproof.now_ms()
        token = owner.acquire("job", "owner", 1000)
        lose(path, tmp_path / "backup.db")
    with leaseproof.connect(url) as rival, rival.hold("job", TIMING) as lease:
        assert leaseproof.now_ms() >= sent_ms + 1000
        assert lease.token > token


def test_another_process_is_kept_out_of_a_lost_lease_and_not_of_other_files(path):
    owner = leaseproof.connect(f"sqlite:///{path}")
    owner.acquire("job", "owner", 600_000)
    delete(path, None)
    code = "import sys, leaseproof; leaseproof.connect(sys.argv[1]).acquire('job', 'rival', 1000)"
    rival = subprocess.run([sys.executable, "-c", code, f"sqlite:///{path}"], capture_output=True)
    assert LeaseInDoubtError.__name__ in rival.stderr.decode()
    assert leaseproof.connect(f"sqlite:///{path}2").acquire("job", "rival", LEASE) == 1


def test_a_lost_turn_lock_keeps_only_turns_out(path):
    owner = leaseproof.connect(f"sqlite:///{path}")
    turn = Acquire("turn:chat", "owner", 600_000, 600_000, breakable=True)
    owner.submit(turn).result()
    delete(path, None)
    rival = leaseproof.connect(f"sqlite:///{path}")
    assert type(rival.submit(turn).exception()) is LeaseHeldError
    assert rival.acquire("job", "rival", LEASE)


def test_a_file_that_is_lost_while_nothing_is_held_costs_no_wait(path):
    owner = leaseproof.connect(f"sqlite:///{path}")
    with owner.hold("job", TIMING) as lease:
        pass
    delete(path, None)
    assert leaseproof.connect(f"sqlite:///{path}").acquire("job", "next", LEASE) > lease.token


def test_a_guard_in_a_lost_file_is_refused(path):
    store = leaseproof.connect(f"sqlite:///{path}")
    token = store.acquire("job", "owner", LEASE)
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("SELECT * FROM leaseproof_leases").fetchall()
        delete(path, None)
        leaseproof.connect(f"sqlite:///{path}").close()
        with pytest.raises(StoreError, match="replaced"):
            store.guard(connection, "job", token)
