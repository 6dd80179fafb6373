"""A server that restarts or loses data. The servers are real, and their time is virtual."""

import os
import shutil
import subprocess

import psycopg
import pytest
import redis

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


def test_a_copy_of_the_database_is_noticed(start_server):
    server = start_server("postgresql")
    url = server.url.rpartition("/")[0] + "/app"
    with psycopg.connect(server.url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE app")
        with leaseproof.connect(url) as store:
            store.declare_new()
        admin.execute("CREATE DATABASE snapshot TEMPLATE app")
        leaseproof.connect(url).acquire("job", "owner", LEASE)
        admin.execute("DROP DATABASE app WITH (FORCE)")
        admin.execute("CREATE DATABASE app TEMPLATE snapshot")
    with pytest.raises(LeaseInDoubtError):
        leaseproof.connect(url).acquire("job", "rival", LEASE)


def test_a_spell_as_a_replica_is_noticed(start_server):
    world, nobody = World(start_server("redis")), start_server("redis")
    nobody.kill()
    admin = redis.Redis.from_url(world.server.url)
    admin.replicaof("127.0.0.1", nobody.port)
    admin.replicaof("NO", "ONE")
    assert world.waits_then_grants("job")


def test_on_etcd_short_lived_clients_see_a_lost_turn_lock_age(start_server):
    world = World(start_server("etcd"))
    world.restart("kept")
    first, look = world.client(), Read("turn:chat", 10 * WAIT)
    for _ in range(2):
        first.submit(look).result()
        world.now += WAIT
    newcomer = world.client()
    seen = newcomer.submit(look).result()
    assert seen.age_ms == 2 * WAIT
    assert newcomer.submit(Break("turn:chat", seen.token)).result()


def test_max_lease_is_not_lowered_under_a_longer_lease(redis_server, client):
    store = client(redis_server)
    store.acquire("job", "owner", LEASE)
    shorter = leaseproof.connect(store.url.replace("=30s", "=1s"), lazy=True)
    with pytest.raises(StoreError, match="longer leases"):
        shorter.prepare()
    store.release("job", "owner")
    shorter.prepare()
    assert shorter.limits() == (1000, 0)


def test_the_first_hold_on_a_new_store_waits_and_says_why(redis_server, client, caplog):
    store = client(redis_server, "max_lease=600ms", new=False)
    began = leaseproof.now_ms()
    with store.hold("job", leaseproof.resolve_heartbeat_timing(600, attempt_timeout_ms=400)):
        assert leaseproof.now_ms() - began > 300
    assert "prepare --new" in caplog.text
