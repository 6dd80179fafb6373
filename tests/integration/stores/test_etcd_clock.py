"""How a client that has never seen a record learns its age from a real etcd."""

import asyncio
import base64
import json
import time
import urllib.request

import pytest
from hypothesis import given
from hypothesis import strategies as st

import leaseproof
from leaseproof import LeaseHeldError, LeaseInDoubtError, resolve_heartbeat_timing
from leaseproof.stores.remote.etcd_clock import CLOCK_LEASE, SLACK_MS, least_age_ms, read_clock
from leaseproof.stores.requests import Acquire, Release
from support import eventually

TIMING = resolve_heartbeat_timing(3000, 200, 1000, attempt_timeout_ms=1000)


def call(server, method, **request):
    url = f"http://127.0.0.1:{server.port}/v3/{method}"
    with urllib.request.urlopen(url, json.dumps(request).encode()) as reply:
        return json.load(reply)


def rewrite(server, store, name, change):
    key = base64.b64encode(f"leaseproof/{store.address.namespace}/l/{name}".encode()).decode()
    value = base64.b64decode(call(server, "kv/range", key=key)["kvs"][0]["value"]).decode()
    call(server, "kv/put", key=key, value=base64.b64encode(change(value).encode()).decode())


def lock_on(store):
    timing, absent = leaseproof.TurnLockTiming(grace_ms=0), {"status": "absent"}
    return leaseproof.TurnLock(
        store, "chat", timing, probe_sandbox=lambda: absent, probe_session=dict
    )


@given(st.integers(0, 10**7), st.integers(0, 10**7))
def test_an_age_is_never_too_high_and_within_the_slack(written_ms, age_ms):
    readings = (-(-ms // 1000) for ms in (written_ms, written_ms + age_ms))
    assert age_ms - SLACK_MS < least_age_ms(*readings) <= age_ms


@pytest.mark.parametrize(
    ("left", "term", "reading"),
    [("90", "7", 10), ("90", "6", None), ("-1", "7", None), ("9223372036", "7", None)],
    ids=["running", "deposed leader", "revoked", "no leader yet"],
)
def test_only_a_current_leaders_running_clock_is_believed(left, term, reading):
    class Gateway:
        def call(self, *_):
            return {"header": {"raft_term": term}, "TTL": left, "grantedTTL": "100"}

    assert read_clock(Gateway(), 7, 1) == reading


def test_clients_that_each_try_once_never_take_over_early(etcd_server, client):
    store, sent = client(etcd_server), time.monotonic()
    store.acquire("job", "gone", 1500)

    def takes_over():
        try:
            with leaseproof.connect(store.url) as newcomer:
                return newcomer.acquire("job", "next", 1000)
        except LeaseHeldError:
            return False

    eventually(takes_over)
    assert time.monotonic() - sent >= 1.5


def test_every_span_has_ended_for_a_newcomer_within_the_slack(etcd_server, client):
    store = client(etcd_server)
    revoked = store.acquire("revoked", "gone", 1000)
    store.acquire("live", "here", 30_000)
    for name in ("dead", "reserved"):
        store.acquire(name, "gone", 1000)
    store.submit(Release("reserved", "gone", None, "one", 1000)).result()
    store.submit(Acquire("turn:past its ttl", "gone", 500, 1000)).result()
    store.submit(Acquire("turn:chat", "gone", 1000, 30_000)).result()
    client(etcd_server).revoke("revoked", revoked)
    time.sleep(1 + store.slack_ms / 1000)
    for name in ("dead", "revoked", "reserved", "turn:past its ttl"):
        assert client(etcd_server).acquire(name, "next", 1000)
    assert lock_on(client(etcd_server)).reconcile().released
    with pytest.raises(LeaseHeldError) as caught:
        client(etcd_server).acquire("live", "next", 1000)
    assert not isinstance(caught.value, LeaseInDoubtError)


@pytest.mark.parametrize("fault", ["the clock is revoked", "the record is undated"])
def test_a_record_of_unknown_age_is_watched_for_a_whole_lease(etcd_server, client, fault):
    store = client(etcd_server)
    store.acquire("job", "gone", 1000)
    if fault == "the clock is revoked":
        call(etcd_server, "lease/revoke", ID=CLOCK_LEASE)
    else:
        # A writer that knows no dates copies the old one along, under an etcd lease of its own.
        rewrite(etcd_server, store, "job", lambda v: f"7 {v.split()[1].rsplit(',', 1)[0]},-99]")
    began = time.monotonic()
    with client(etcd_server).hold("job", TIMING):
        assert time.monotonic() - began >= 1


@pytest.mark.parametrize("in_a_task", [False, True])
def test_one_reconcile_frees_a_dead_turns_lock_of_unknown_age(etcd_server, client, in_a_task):
    client(etcd_server).submit(Acquire("turn:chat", "gone", 1000, 30_000)).result()
    call(etcd_server, "lease/revoke", ID=CLOCK_LEASE)
    lock, began = lock_on(client(etcd_server)), time.monotonic()
    assert (asyncio.run(lock.reconcile_async()) if in_a_task else lock.reconcile()).released
    assert time.monotonic() - began >= 1


def test_a_revoked_clock_frees_no_live_turns_lock(etcd_server, client):
    store = client(etcd_server)
    timing = leaseproof.TurnLockTiming(guard=TIMING)
    with leaseproof.TurnLock(store, "chat", timing, probe_sandbox=dict, probe_session=dict).hold():
        call(etcd_server, "lease/revoke", ID=CLOCK_LEASE)
        assert not lock_on(client(etcd_server)).reconcile().released
