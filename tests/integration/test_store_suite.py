import random
import time
from concurrent.futures import Future

import pytest

import leaseproof
from leaseproof.stores import ledger
from leaseproof.stores.base import answer
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.requests import Acquire, Break, Read, Release, Renew, Revoke, Write
from leaseproof.system.clock import now_ms
from leaseproof_proofs.conformance.run import Effort
from leaseproof_proofs.conformance.run_on_store import check_store
from leaseproof_proofs.conformance.store.clients import clients_of
from leaseproof_proofs.testing import StoreConformance
from support import cli, cli_json


@pytest.fixture
def url(request, tmp_path):
    match request.param:
        case "memory":
            return "memory://"
        case "sqlite":
            return f"sqlite:///{tmp_path}/leases.db"
        case "pgbouncer":
            postgres = request.getfixturevalue("postgres_server")
            return request.getfixturevalue("start_server")("pgbouncer", postgres).url
    return request.getfixturevalue(f"{request.param}_server").url


@pytest.mark.parametrize(
    "url", ["memory", "sqlite", "postgres", "pgbouncer", "redis", "etcd"], indirect=True
)
class TestEveryStore(StoreConformance):
    @pytest.fixture(autouse=True)
    def _use(self, url):
        self.url = url


def test_the_command_leaves_other_keys_alone_and_none_of_its_own(start_server):
    redis = pytest.importorskip("redis")
    server = start_server("redis")
    with leaseproof.connect(server.url) as store, redis.Redis(port=server.port) as raw:
        store.declare_new()
        store.acquire("job", "mine", 60_000)
        before = {key: raw.dump(key) for key in raw.scan_iter()}
        code, report, _ = cli_json(
            "conform", "--store", f"{server.url}?Namespace=default", "--runs", 1
        )
        assert (code, report["verdict"]) == (0, "safe")
        assert {key: raw.dump(key) for key in raw.scan_iter()} == before


def test_the_users_namespace_is_replaced_and_other_options_stay(redis_server):
    url = f"{redis_server.url}?name%73pace=live&max-lease=1h&client_name=a%26b"
    with clients_of(url) as clients:
        for address in (client.address for client in clients):
            assert address.namespace.startswith("conform-")
            assert address.max_lease_ms < 3_600_000
            assert address.options == {"client_name": "a&b"}


@pytest.mark.parametrize(
    "arguments", [["nowhere://x"], [""], ["memory://", "--flaw", "no-watchdog"]]
)
def test_a_bad_store_option_is_bad_input(arguments):
    assert cli("conform", "--store", *arguments)[0] == 2


class Client(leaseproof.LeaseStore):
    """Of a store whose rules are `apply`. Like a third party's, it cannot list its holders."""

    def __init__(self, rows, apply, slack_ms=0):
        self.rows, self.apply, self.slack_ms = rows, apply, slack_ms

    def submit(self, request):
        future = Future()
        with self.rows._lock:
            reply = self.execute(request)
        answer(future, reply)
        return future

    def execute(self, request):
        row = self.rows._rows.get(request.name, ledger.Row())
        self.rows._rows[request.name], reply = self.apply(request, row, now_ms())
        return reply

    def close(self):
        pass


def clients(apply=ledger.apply, kind=Client, **options):
    rows = MemoryStore()
    return [kind(rows, apply, **options) for _ in range(3)]


def lasting(factor, extra_ms=0):
    """Its leases last another time than they were asked to, and its statuses hide that."""

    def apply(request, row, now):
        length_ms = (row.expires_ms - row.renewed_ms) * factor + extra_ms
        seen = row._replace(expires_ms=row.renewed_ms + length_ms)
        changed, reply = ledger.apply(request, seen, now)
        if isinstance(request, Read) and reply.lease_id:
            reply = ledger.apply(request, row, min(now, row.expires_ms - 0.01))[1]
        if changed.expires_ms == seen.expires_ms:
            changed = changed._replace(expires_ms=row.expires_ms)
        return changed, reply

    return apply


def misreading(kind, change):
    """It judges one kind of request against a changed row."""

    def apply(request, row, now):
        seen = change(request, row) if isinstance(request, kind) else row
        changed, reply = ledger.apply(request, seen, now)
        return row if changed is seen else changed, reply

    return apply


def miswriting(kind, change):
    """After one kind of request, it stores a changed row."""

    def apply(request, row, now):
        changed, reply = ledger.apply(request, row, now)
        is_struck = isinstance(request, kind) and changed is not row
        return change(row, changed) if is_struck else changed, reply

    return apply


def any_token(request, row):
    return row._replace(token=request.token)


BROKEN = {
    "expires early": lasting(0.7),
    "expires late": lasting(1.3),
    "repeats a token": miswriting(Release, lambda _, new: new._replace(token=new.token - 1)),
    "accepts a stale write": misreading(Write, any_token),
    "accepts a late write": misreading(Write, lambda _, row: row._replace(expires_ms=1e18)),
    "revives a dead lease": misreading(Renew, lambda _, row: row._replace(expires_ms=1e18)),
    "renews for any token": misreading(Renew, any_token),
    "forgets a renewal": miswriting(Renew, lambda old, _: old),
    "forgets a value": miswriting(Release, lambda _, new: new._replace(value=None)),
    "releases for anyone": misreading(Release, lambda r, row: row._replace(lease_id=r.lease_id)),
    "keeps nothing": miswriting(Acquire, lambda _, new: new._replace(keep_ms=0)),
    "reserves nothing": miswriting(Release, lambda _, new: new._replace(keep_ms=0)),
    "breaks a guard": misreading(Break, lambda _, row: row._replace(breakable=True)),
    "breaks a successor": misreading(Break, any_token),
    "frees what it revokes": miswriting(Revoke, lambda _, new: new.freed()),
}


class Caching(Client):
    """Trusts its own last sight of a name for writes."""

    last = ledger.Row()

    def execute(self, request):
        if isinstance(request, Write):
            return ledger.apply(request, self.last, now_ms())[1] or self.overwrite(request)
        reply = super().execute(request)
        self.last = self.rows._rows[request.name]
        return reply

    def overwrite(self, request):
        rows = self.rows._rows
        rows[request.name] = rows[request.name]._replace(value=request.value)


class Racing(Client):
    """Reads and writes in two steps."""

    def execute(self, request):
        row = self.rows._rows.get(request.name, ledger.Row())
        changed, reply = ledger.apply(request, row, now_ms())
        if changed is not row:
            self.rows._lock.release()
            time.sleep(0.002)
            self.rows._lock.acquire()
            self.rows._rows[request.name] = changed
        return reply


class Stalling(Client):
    """Sound, but now and then a request or a reply takes about a lease."""

    def __init__(self, rows, apply):
        super().__init__(rows, apply)
        self.random = random.Random(0)

    def submit(self, request):
        self.stall()
        future = super().submit(request)
        self.stall()
        return future

    def stall(self):
        time.sleep(self.random.choice([0] * 30 + [0.01, 0.04]))


def is_caught(make_clients):
    """A stall of this machine can hide a fault from one run, though it can invent none."""
    return any(check_store(make_clients(), Effort(50, seed)).mismatch for seed in range(3))


@pytest.mark.parametrize("fault", BROKEN)
def test_a_store_that_breaks_a_rule_is_caught(fault):
    assert is_caught(lambda: clients(BROKEN[fault]))


@pytest.mark.parametrize("kind", [Caching, Racing])
def test_a_fault_between_clients_is_caught(kind):
    assert is_caught(lambda: clients(kind=kind))


def test_a_store_may_be_late_by_its_declared_slack_and_no_more():
    assert check_store(clients(lasting(1, 12), slack_ms=12), Effort(50)).mismatch is None
    assert is_caught(lambda: clients(lasting(1, 24), slack_ms=12))


def test_stalls_do_not_fail_a_sound_store():
    assert check_store(clients(kind=Stalling), Effort(50)).mismatch is None


def test_the_base_class_fails_with_the_requests_that_led_there():
    stores = iter(clients(BROKEN["repeats a token"]))

    class Suite(StoreConformance):
        def connect(self):
            return next(stores)

    with pytest.raises(AssertionError, match=r"(?s)Release\(.* -> True.*here the model"):
        Suite().test_the_model_explains_every_reply()
