"""A server that restarts or loses data. The servers are real, and their time is virtual."""

import os
import shutil
import subprocess

import pytest

import leaseproof
from leaseproof import ExecutionOwnershipError, LeaseHeldError, LeaseInDoubtError, StoreError
from leaseproof.stores.remote.connect import open_remote
from leaseproof.stores.requests import Acquire, Break, Read

LEASE, WAIT = 10_000, 20_000


class World:
    def __init__(self, server):
        self.server = server
        self.now = 1_000_000.0
        self.owner = self.client()
        self.owner.declare_new()

    def client(self):
        return open_remote(f"{self.server.url}?max_lease=20s", clock=lambda: self.now)

    def restart(self, data):
        self.server.kill()
        self.server.start(data)
        self.now += 100

    def waits_then_grants(self, name):
        rival = self.client()
        for _ in range(2):
            with pytest.raises(LeaseInDoubtError):
                rival.acquire(name, "rival", LEASE)
            self.now += WAIT - 1
        return rival.acquire(name, "rival", LEASE)


@pytest.fixture(params=["postgresql", "redis", "etcd"])
def world(request, start_server):
    return World(start_server(request.param))


@pytest.mark.parametrize("data", ["wiped", "restored"])
def test_a_lost_lease_is_waited_out_and_tokens_grow(world, data):
    world.owner.acquire("job", "early", LEASE)
    world.owner.release("job", "early")
    world.server.back_up()
    token = world.owner.acquire("job", "owner", LEASE)
    world.restart(data)
    with pytest.raises(ExecutionOwnershipError):
        world.owner.write("job", token, "stale")
    assert world.waits_then_grants("job") > token
    assert world.client().acquire("never used", "newcomer", LEASE)  # it need not wait again
    with pytest.raises(StoreError, match="not new"):
        world.client().declare_new()


def test_only_its_holder_carries_a_lease_through_a_restart(world):
    token = world.owner.acquire("job", "owner", LEASE)
    late = world.owner.acquire("short", "owner", 105)
    world.restart("kept")
    with pytest.raises(ExecutionOwnershipError):
        world.client().write("job", token, "from a process that cannot vouch for it")
    with pytest.raises(ExecutionOwnershipError):
        world.owner.renew("short", "owner", late, 105)
    world.owner.renew("job", "owner", token, LEASE)
    world.client().write("job", token, "accepted again")
    assert world.owner.release("job", "owner")
    assert world.client().acquire("job", "next", LEASE) == token + 1


def test_an_older_copy_of_a_record_lets_no_rival_in(start_server):
    world = World(start_server("redis"))
    token = world.owner.acquire("job", "owner", LEASE)
    world.server.back_up()
    world.now += LEASE - 1000
    world.owner.renew("job", "owner", token, LEASE)
    world.restart("restored")
    world.owner.write("job", token, "begins no span")
    world.now += 2000
    for store in (world.owner, world.client()):
        with pytest.raises(LeaseHeldError):
            store.acquire("job", "rival", LEASE)


def test_a_superseded_record_that_comes_back_is_dead(start_server):
    world = World(start_server("redis"))
    token = world.owner.acquire("job", "owner", LEASE)
    world.server.back_up()
    world.owner.release("job", "owner")
    world.client().acquire("job", "successor", LEASE)
    world.restart("restored")
    with pytest.raises(ExecutionOwnershipError):
        world.owner.write("job", token, "stale")
    world.owner.release("job", "owner")
    with pytest.raises(LeaseInDoubtError):
        world.client().acquire("job", "third", LEASE)


def test_a_lost_turn_lock_stays_until_it_is_reconciled(world):
    ttl = 10 * WAIT
    turn = Acquire("turn:chat", "owner", LEASE, ttl)
    token = world.owner.submit(turn).result()
    world.restart("wiped")
    store = world.client()
    seen = store.submit(Read("turn:chat", ttl)).result()
    assert not store.submit(Break("turn:chat", seen.token)).result()  # its guard may be live
    world.now += WAIT
    assert type(store.submit(turn).exception()) is LeaseHeldError
    assert store.submit(Read("turn:chat", ttl)).result().age_ms == WAIT
    assert store.submit(Break("turn:chat", seen.token)).result()
    assert store.submit(turn).result() > token
    assert not store.submit(Break("turn:chat", seen.token)).result()


def test_deleting_the_data_of_a_running_server_is_noticed(server, client):
    store = client(server)
    store.acquire("job", "owner", LEASE)
    client(server).erase()
    with pytest.raises(LeaseInDoubtError, match="may have lost data"):
        store.acquire("other", "owner", LEASE)


def test_an_etcd_snapshot_restored_under_the_same_cluster_id_is_noticed(start_server, tmp_path):
    if not (shutil.which("etcdctl") or os.environ.get("LEASEPROOF_SKIP_NOTHING")):
        pytest.skip("etcdctl is missing; install Debian's etcd-client")
    world = World(server := start_server("etcd"))
    for name in "abcd":
        world.owner.acquire(name, "owner", LEASE)
    # This is what `etcdctl snapshot restore` leaves: the keys, under a new log.
    subprocess.run(
        ["etcdctl", f"--endpoints=127.0.0.1:{server.port}", "snapshot", "save", tmp_path / "db"],
        check=True,
    )
    token = world.owner.acquire("job", "owner", LEASE)
    server.kill()
    shutil.rmtree(server.data / "node0")
    flags = [each for each in server._command(0) if each.startswith(("--name", "--data", "--init"))]
    subprocess.run(["etcdctl", "snapshot", "restore", tmp_path / "db", *flags], check=True)
    server.start("kept")
    assert world.waits_then_grants("job") > token


def test_the_first_hold_on_a_new_store_waits_and_says_why(redis_server, client, caplog):
    store = client(redis_server, "max_lease=600ms", new=False)
    began = leaseproof.now_ms()
    with store.hold("job", leaseproof.resolve_heartbeat_timing(600, attempt_timeout_ms=400)):
        assert leaseproof.now_ms() - began > 300
    assert "prepare --new" in caplog.text
