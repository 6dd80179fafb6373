import asyncio
import concurrent.futures
import contextlib
import sqlite3
import threading

import pytest

import leaseproof
from leaseproof import ExecutionOwnershipError, LeaseHeldError, StoreError
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.requests import Acquire
from leaseproof.stores.sqlite import SqliteStore
from leaseproof.system.futures import Reply
from support import ROOT, FakeTime


@pytest.fixture
def time():
    return FakeTime(1000)


@pytest.fixture(params=["memory", "sqlite"])
def store(request, time, tmp_path):
    memory = request.param == "memory"
    with MemoryStore(time) if memory else SqliteStore(tmp_path / "leases.db", time) as store:
        yield store


def refusal(call, *arguments):
    with pytest.raises(ExecutionOwnershipError) as caught:
        call(*arguments)
    return caught.value.code


def test_a_lease_is_dead_at_its_exact_expiry(store, time):
    assert store.acquire("job", "a", 100) == 1
    time.now += 99
    with pytest.raises(LeaseHeldError):
        store.acquire("job", "b", 100)
    time.now += 1
    assert refusal(store.renew, "job", "a", 1, 100) == "LEASE_EXPIRED"
    assert refusal(store.write, "job", 1, "late") == "LEASE_EXPIRED"
    assert store.acquire("job", "b", 100) == 2
    assert refusal(store.renew, "job", "a", 1, 100) == "STALE_EXECUTION_OWNER"


def test_tokens_grow_across_releases_and_renewal_keeps_them(store):
    for token in (1, 2, 3):
        assert store.acquire("job", f"id {token}", 100) == token
        store.renew("job", f"id {token}", token, 100)
        assert store.read("job").token == token
        assert store.release("job", f"id {token}")
    assert refusal(store.renew, "job", "id 3", 3, 100) == "LEASE_NOT_FOUND"


def test_an_acquire_can_be_repeated_after_a_lost_reply(store, time):
    store.acquire("job", "a", 100)
    time.now += 60
    assert store.acquire("job", "a", 100) == 1
    assert store.read("job").expires_in_ms == 100


def test_a_superseded_holder_can_neither_write_nor_release(store, time):
    store.acquire("job", "a", 100)
    time.now += 100
    store.acquire("job", "b", 100)
    store.write("job", 2, "new")
    assert refusal(store.write, "job", 1, "old") == "STALE_EXECUTION_OWNER"
    assert not store.release("job", "a")
    assert store.read("job") == leaseproof.LeaseStatus("b", 2, 100, "new", 0)


def test_names_are_only_text(store):
    names = [
        "x:y",
        "x/y",
        "X/Y",
        "../x",
        "'; DROP TABLE leaseproof_leases; --",
        "a\0b",
        "a\0c",
        "é",
    ]
    assert [store.acquire(name, name, 100) for name in names] == [1] * len(names)


@pytest.mark.parametrize("name", ["", "x" * 1025, "\ud800", 7])
def test_a_bad_name_is_refused(store, name):
    with pytest.raises((ValueError, TypeError)):
        store.acquire(name, "a", 100)


def test_a_closed_store_refuses(store):
    store.close()
    with pytest.raises(StoreError, match="closed"):
        store.read("job")


def test_requests_that_arrive_together_keep_their_order(store):
    replies = [store.submit(Acquire(f"job {n // 2}", f"id {n}", 100)) for n in range(400)]
    assert [reply.exception() is None for reply in replies] == [True, False] * 200


def test_a_reboot_ends_leases_and_keeps_tokens(tmp_path):
    with SqliteStore(tmp_path / "leases.db", FakeTime(5_000_000)) as before:
        before.acquire("job", "a", 30_000)
    with SqliteStore(tmp_path / "leases.db", FakeTime(8000)) as after:
        assert refusal(after.write, "job", 1, "late") == "LEASE_EXPIRED"
        assert after.acquire("job", "b", 30_000) == 2


def test_a_wall_clock_step_changes_nothing(tmp_path, monkeypatch):
    with SqliteStore(tmp_path / "leases.db") as store:
        store.acquire("job", "a", 600_000)
        monkeypatch.setattr("time.time", lambda: 2**40)
        monkeypatch.setattr("time.time_ns", lambda: 2**70)
        assert store.read("job").lease_id == "a"


def test_format_1_opens_whole(tmp_path, time):
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript((ROOT / "tests/formats/sqlite-1.sql").read_text())
    with SqliteStore(tmp_path / "old.db", time) as store:
        assert store.read("held") == leaseproof.LeaseStatus("a", 41, 29_500, "checkpoint", 900)
        assert store.read("turn:lapsed") == leaseproof.LeaseStatus(None, 3, 0, None, 950)
        with pytest.raises(leaseproof.LeaseHeldError):
            store.acquire("loop:reserved", "c", 1000)
        assert store.acquire("released", "b", 100) == 8


def test_a_newer_format_is_refused(tmp_path):
    SqliteStore(tmp_path / "leases.db").close()
    with contextlib.closing(sqlite3.connect(tmp_path / "leases.db")) as connection, connection:
        connection.execute("UPDATE leaseproof_format SET version = 99")
    with pytest.raises(StoreError, match=r"format 99.*upgrade"):
        SqliteStore(tmp_path / "leases.db")


def test_a_file_of_another_kind_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("not a database " * 100)
    with pytest.raises(StoreError, match="not a database"):
        SqliteStore(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "not a database " * 100


def test_a_replaced_file_is_an_error_and_not_a_definite_loss(tmp_path):
    with SqliteStore(tmp_path / "leases.db") as store:
        store.acquire("job", "a", 600_000)
        for file in tmp_path.iterdir():
            file.unlink()
        with SqliteStore(tmp_path / "leases.db"), pytest.raises(StoreError) as caught:
            store.renew("job", "a", 1, 600_000)
    assert leaseproof.classify_heartbeat_renewal_error(caught.value) == "TRANSIENT_RENEWAL_FAILURE"


def test_urls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with leaseproof.connect("sqlite:///my%20leases.db") as relative:
        relative.acquire("job", "a", 600_000)
    with leaseproof.connect(f"SQLite:///{tmp_path}/my leases.db") as absolute:
        assert absolute.read("job").lease_id == "a"
    with pytest.raises(StoreError, match="does not exist"):
        leaseproof.connect("sqlite:///missing/leases.db")


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:hunter2@localhost/db",
        "me:hunter2@localhost",
        "sqlite://me:hunter2@leases.db",
        "sqlite:///:memory:",
        "sqlite:///x.db?password=hunter2",
        "memory://hunter2",
    ],
)
def test_a_bad_url_is_explained_without_its_password(url):
    with pytest.raises(ValueError, match=r"memory://|sqlite:///") as caught:
        leaseproof.connect(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["memory://", "sqlite:///{}/leases.db"])
def test_the_standard_library_can_wait_for_replies(url, tmp_path):
    with leaseproof.connect(url.format(tmp_path)) as store:
        replies = [store.submit(Acquire("job", lease_id, 60_000)) for lease_id in "ab"]
        assert set(concurrent.futures.as_completed(replies, 20)) == set(replies)
        assert concurrent.futures.wait(replies, 20).done == set(replies)
        assert replies[0].result() == 1
        assert isinstance(replies[1].exception(), leaseproof.LeaseHeldError)


@pytest.mark.parametrize(
    ("end", "until"),
    [
        (lambda reply: reply.set_result(1), concurrent.futures.FIRST_COMPLETED),
        (lambda reply: reply.set_exception(OSError()), concurrent.futures.FIRST_EXCEPTION),
        (lambda reply: reply.cancel(), concurrent.futures.FIRST_COMPLETED),
    ],
)
def test_a_reply_wakes_those_that_already_wait(end, until):
    first, second = Reply(), Reply()
    assert not concurrent.futures.wait([first, second], 0).done
    threading.Timer(0.02, end, [first]).start()
    assert concurrent.futures.wait([first, second], 20, until) == ({first}, {second})
    in_order = concurrent.futures.as_completed([first, second], 20)
    assert next(in_order) is first
    end(second)
    assert list(in_order) == [second]


def test_a_task_sees_that_the_reply_which_it_awaits_was_cancelled():
    async def main():
        awaited = asyncio.wrap_future(reply := Reply())
        reply.cancel()
        await asyncio.wait([awaited], timeout=20)
        return awaited.cancelled()

    assert asyncio.run(main())
