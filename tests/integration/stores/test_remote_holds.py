"""Holds, turn locks and supervisors on real servers, with wide bounds."""

import asyncio
import os
import signal
import threading
import time

import pytest

import leaseproof
from leaseproof import LeaseHeldError, UnsafeStoreError, resolve_heartbeat_timing
from leaseproof.stores.requests import MAX_VALUE_BYTES, Acquire
from support import cli, cli_json, eventually

LONG = resolve_heartbeat_timing(30_000)
SHORT = resolve_heartbeat_timing(3000, 200, 1000, attempt_timeout_ms=1000, pace="sent")


def test_a_hold_excludes_another_client_and_is_renewed(server, client):
    one, other = client(server), client(server)
    with one.hold("job", SHORT) as lease:
        eventually(lambda: lease.telemetry().renewal_count >= 2)
        with pytest.raises(LeaseHeldError), other.hold("job", SHORT):
            pass
        assert other.holders()["job"].token == lease.token
    with other.hold("job", SHORT) as successor:
        assert lease.token < successor.token < 2**53


@pytest.mark.parametrize("text", ["'; DROP TABLE x --", "a\0b\nc d", "nämé/☃%s", '"\\'])
def test_text_stays_text(server, client, text):
    store = client(server)
    store.write(text, store.acquire(text, text, 30_000), text)
    status = client(server).holders()[text]
    assert (status.lease_id, status.value) == (text, text)


def test_the_largest_values_share_a_batch_with_renewals(server, client):
    store = client(server)

    async def write(name):
        async with store.hold(name, LONG) as lease:
            await lease.write_async(name * MAX_VALUE_BYTES)

    async def main():
        await asyncio.gather(*map(write, "abc"))

    asyncio.run(main())
    assert store.read("b").value == "b" * MAX_VALUE_BYTES


def test_tasks_that_share_a_name_take_turns(server, client):
    stores, inside, tokens = [client(server), client(server)], [], []

    async def work(store):
        async with store.hold("job", LONG, wait_ms=60_000) as lease:
            inside.append(lease)
            await asyncio.sleep(0.001)
            assert inside.pop() is lease and not inside
            tokens.append(lease.token)

    async def main():
        await asyncio.gather(*map(work, stores * 6))

    asyncio.run(main())
    assert tokens == sorted(set(tokens)) and len(tokens) == 12


def test_many_leases_need_no_more_threads_and_the_last_ends_them(redis_server, client):
    store = client(redis_server)

    def ours():
        return [each for each in threading.enumerate() if each.name == "leaseproof-store"]

    eventually(lambda: not ours())
    holds = [store.hold(f"job {n}", SHORT) for n in range(300)]
    leases = [hold.__enter__() for hold in holds]
    eventually(lambda: all(lease.telemetry().renewal_count for lease in leases))
    assert len(ours()) == 1
    for hold in holds:
        hold.__exit__(None, None, None)
    eventually(lambda: not ours())


def test_a_forked_child_gets_its_own_connection(server, client):
    store = client(server)
    with store.hold("parent", SHORT) as lease:
        if not (child := os.fork()):
            try:
                with store.hold("child", SHORT) as own:
                    own.write("from the child")
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        lease.write("still the parent's")
    assert store.read("child").value == "from the child"


def test_a_lease_above_max_lease_is_refused_at_once(server, client):
    hold = client(server, "max_lease=10s").hold("job", LONG, wait_ms=float("inf"))
    with pytest.raises(UnsafeStoreError, match="max_lease=30s"), hold:
        pass


def test_a_client_that_would_wait_too_little_is_refused(server, client):
    client(server, "max_lease=30s")
    with pytest.raises(UnsafeStoreError, match="max_lease=30000ms"):
        client(server, "max_lease=5s")


def test_prepare_raises_max_lease(server, client):
    client(server, "max_lease=10s")
    store = client(server, "MAX-LEASE=1%20min")
    assert cli_json("prepare", "--store", store.url)[0] == 0
    with store.hold("job", LONG) as lease:
        assert lease.token


def test_a_new_client_sees_a_turn_locks_age(server, client):
    client(server).submit(Acquire("turn:chat", "gone", 30_000, 30_000, breakable=True)).result()
    time.sleep(0.3)
    assert 250 <= client(server).read("turn:chat").age_ms < 30_000


def test_attendance_can_be_read_from_another_host(server, client, tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    for root in (here, there):
        loop = leaseproof.add_loop(root, "sync", command=["true"])
    store, other = client(server, "max_lease=2m"), client(server, "max_lease=2m")
    assert leaseproof.loop_attendance(there, loop, store=other) == "unattended"
    assert leaseproof.run_supervisor_beat(here, store=store, holder="one").ticked == ["sync"]
    assert leaseproof.run_supervisor_beat(there, store=other).skipped_locked == ["sync"]
    assert leaseproof.read_executor_heartbeat(there, "sync", store=other).holder == "one"
    assert cli("loops", "--root", there, "--store", other.url)[0] == 0
    assert cli("loops", "--root", there)[0] == 1


def test_a_single_beat_waits_for_a_new_store(redis_server, client, tmp_path):
    leaseproof.add_loop(tmp_path, "sync", command=["true"])
    store, beats = client(redis_server, "max_lease=3s", new=False), []
    options = {"store": store, "lease_ms": 3000, "interval_ms": 1, "on_beat": beats.append}
    leaseproof.run_loop_supervisor(tmp_path, max=2, **options)
    assert "is new" in beats[0].errored[0].error
    assert beats[1].ticked == ["sync"]


@pytest.mark.parametrize("kind", ["postgresql", "redis", "etcd"])
def test_a_frozen_server_holds_nobody_up_for_long(kind, start_server, client):
    server = start_server(kind)
    store = client(server)
    with pytest.raises(leaseproof.ExecutionAuthorityLostError), store.hold("job", SHORT) as lease:
        server.freeze()
        assert lease.lost.wait(20)
    with pytest.raises(leaseproof.ExecutionOwnershipError) as caught:
        store.hold("other", SHORT, wait_ms=100).__enter__()
    assert caught.value.code == "LOCK_TIMEOUT"
    server.thaw()
    with store.hold("other", SHORT, wait_ms=20_000) as lease:
        assert lease.token


def test_an_interrupted_call_leaves_the_store_usable(start_server, client):
    server = start_server("redis")
    store = client(server)
    store.read("job")
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with server.frozen(), pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        store.acquire("job", "a", 30_000)
    signal.signal(signal.SIGALRM, earlier)
    assert store.read("other").token == 0  # and not the late reply to the acquire
