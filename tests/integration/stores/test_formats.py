"""Stores that an earlier release wrote."""

import base64
import json

import psycopg
import pytest
from msgspec.structs import replace

import leaseproof
from leaseproof import LeaseHeldError, LeaseInDoubtError
from leaseproof.stores.remote.connect import open_remote
from leaseproof.stores.remote.records import Marker
from leaseproof.stores.requests import Acquire, Break
from leaseproof_proofs.servers.etcd import _post
from support import ROOT

FORMATS = ROOT / "tests/formats"


def on_this_server(marker, url):
    """The marker as it would be had this very server written it, and kept running."""
    with leaseproof.connect(f"{url}?namespace=elsewhere") as store:
        identity = store._session.marker.server
    return marker.replace(Marker.parse(marker).server, identity)


def load_postgres(server, is_same_server):
    with psycopg.connect(server.url, autocommit=True) as admin:
        admin.execute((FORMATS / "postgres-1.sql").read_text())
        [(marker, written_ms)] = admin.execute(
            "SELECT record, written_ms FROM leaseproof_leases WHERE name = ''"
        )
        if is_same_server:
            update = "UPDATE leaseproof_leases SET record = %s WHERE record = %s"
            admin.execute(update, (on_this_server(marker, server.url), marker))
    return server.url, Marker.parse(marker), written_ms


def load_etcd(server, is_same_server):
    keys, marker_key = json.loads((FORMATS / "etcd-1.json").read_text()), "leaseproof/format-1/l/"
    marker = Marker.parse(keys[marker_key].removeprefix("0 "))
    if is_same_server:
        keys[marker_key] = "0 " + on_this_server(keys[marker_key][2:], server.url)
    for pair in keys.items():
        key, value = (base64.b64encode(each.encode()).decode() for each in pair)
        _post(server.port, "/v3/kv/put", {"key": key, "value": value})
        if (lease := pair[1].partition(" ")[0]).isdecimal() and int(lease):
            _post(server.port, "/v3/lease/grant", {"ID": lease, "TTL": "600"})
    return f"{server.url}?namespace=format-1", marker, marker.began_ms


@pytest.mark.parametrize("is_same_server", [True, False])
@pytest.mark.parametrize("kind", ["postgresql", "etcd"])
def test_format_1_opens_whole(start_server, kind, is_same_server):
    load = load_etcd if kind == "etcd" else load_postgres
    url, marker, written_ms = load(start_server(kind), is_same_server)
    store, token = open_remote(url, clock=lambda: written_ms + 1000), marker.first_token
    assert {name: (each.lease_id, each.token) for name, each in store.holders().items()} == {
        "held": ("a", token),
        "revoked": ("(revoked)", token + 1),
        "turn:guarded": ("c", token),
        "turn:plain": ("d", token),
    }
    assert store.read("held").value == "checkpoint ✓"
    released = store.read("released")
    assert (released.token, released.value, released.stamp) == (token, "page 3", "a stamp")
    assert 800 < store.read("turn:guarded").age_ms <= 1000
    if not is_same_server:
        assert store.limits() == (120_000, 120_000)
        with pytest.raises(LeaseInDoubtError):
            store.acquire("released", "new", 1000)
        return
    assert replace(store._session.marker, server=marker.server) == marker
    for name in ("held", "revoked", "turn:guarded", "turn:plain", "loop:reserved"):
        with pytest.raises(LeaseHeldError):
            store.acquire(name, "rival", 1000)
    store.renew("held", "a", token, 30_000)
    assert store.acquire("released", "new", 1000) == token + 1
    assert store.submit(Acquire("loop:reserved", "new", 1000, party="host:1")).result() == token + 1
    assert not store.submit(Break("turn:guarded", token)).result()
    assert store.submit(Break("turn:plain", token)).result()


def test_an_earlier_guard_is_replaced_where_it_is_by_a_role_that_may(start_server, caplog):
    server = start_server("postgresql")
    load_postgres(server, is_same_server=False)
    with psycopg.connect(server.url, autocommit=True) as admin:
        admin.execute("""CREATE ROLE web LOGIN; GRANT ALL ON leaseproof_leases TO web;
            CREATE SCHEMA AUTHORIZATION postgres""")
        web_url = server.url.replace("postgres@", "web@") + "?namespace=web"
        web = leaseproof.connect(web_url)
        assert "older leaseproof_guard" in caplog.text
        web.declare_new()
        guard = f"SELECT leaseproof_guard('job', {web.acquire('job', 'a', 60_000)}, 'web')"
        admin.execute(guard)
        leaseproof.connect(server.url).close()
        with pytest.raises(psycopg.errors.NoActiveSqlTransaction):
            admin.execute(guard)
        assert not admin.execute("SELECT FROM pg_tables WHERE schemaname = 'postgres'").rowcount
    with psycopg.connect(web_url.partition("?")[0]) as connection:
        connection.execute(guard)
