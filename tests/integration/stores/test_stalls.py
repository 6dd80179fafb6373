"""Nothing else that a process does with its store holds up a renewal."""

import contextlib
import gc
import itertools
import select
import signal
import socket
import sqlite3
import sys
import threading
import time

import psycopg
import pytest

import leaseproof
from leaseproof import StoreError
from leaseproof.stores.requests import Acquire, Read, Release, Renew, Write
from support import eventually

LEASE = 30_000
PATIENT = {"timeout_ms": 60_000}


class Relay:
    """In front of a server. It can stall the connections that are open, and not later ones."""

    def __init__(self, server):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = server.url_through([self.listener.getsockname()[1]])
        self.flows, self.has_stalled = [], threading.Event()
        threading.Thread(target=self._accept, args=[server.port], daemon=True).start()

    @contextlib.contextmanager
    def stalled(self):
        self.has_stalled.clear()
        for flow in self.flows:
            flow.clear()
        try:
            yield
        finally:
            for flow in self.flows:
                flow.set()

    def _accept(self, port):
        with self.listener, contextlib.suppress(OSError):
            while True:
                ends = self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self.flows.append(flow := threading.Event())
                flow.set()
                threading.Thread(target=self._pass, args=[*ends, flow], daemon=True).start()

    def _pass(self, client, server, flow):
        with client, server, contextlib.suppress(OSError):
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    if not flow.is_set():
                        self.has_stalled.set()
                    flow.wait()
                    (server if source is client else client).sendall(data)


@pytest.fixture
def relay(server):
    relay = Relay(server)
    yield relay
    relay.listener.shutdown(socket.SHUT_RDWR)


def in_thread(function):
    def run():
        with contextlib.suppress(StoreError):
            function()

    threading.Thread(target=run, daemon=True).start()


@pytest.mark.parametrize("kind", ["write", "read", "acquire", "release", "renew", "limits"])
def test_a_renewal_passes_a_stalled_request(relay, client, kind):
    store = client(relay)
    token, other = store.acquire("job", "a", LEASE), store.acquire("other", "b", LEASE)
    request = {
        "write": Write("job", token, "value", **PATIENT),
        "read": Read("job", **PATIENT),
        "acquire": Acquire("third", "c", LEASE, **PATIENT),
        "release": Release("other", "b", **PATIENT),
        "renew": Renew("other", "b", other, LEASE, **PATIENT),
    }.get(kind)
    with relay.stalled():
        late = store.submit(request) if request else in_thread(store.limits)
        assert relay.has_stalled.wait(20)
        store.submit(Renew("job", "a", token, LEASE)).result(4)
        assert not (late and late.done())
    assert not (late and late.exception(20))  # it had its own timeout


def test_a_release_does_not_pass_the_acquire_that_it_undoes(relay, client):
    store = client(relay)
    token = store.acquire("other", "b", LEASE)
    with relay.stalled():
        store.submit(Acquire("job", "a", LEASE, **PATIENT))
        assert relay.has_stalled.wait(20)
        release = store.submit(Release("job", "a"))
        store.renew("other", "b", token, LEASE)
        store.read("other")
    assert release.result(20)


def test_a_holders_write_has_the_timeout_of_its_timing(relay, client):
    timing = leaseproof.resolve_heartbeat_timing(LEASE, attempt_timeout_ms=700)
    with client(relay).hold("job", timing) as lease, relay.stalled():
        began = time.monotonic()
        with pytest.raises(StoreError):
            lease.write("value")
        assert time.monotonic() - began < 4


def test_a_locked_row_holds_up_no_other_and_leaves_nobody_waiting(postgres_server, client):
    store, url = client(postgres_server), postgres_server.url
    tokens = {name: store.acquire(name, "a", LEASE) for name in "abc"}
    with psycopg.connect(url) as locker, psycopg.connect(url, autocommit=True) as admin:
        locker.execute("SELECT FROM leaseproof_leases WHERE name = 'b' FOR SHARE")
        with store._batcher._lock:  # so that they share a batch
            a, b, c = (
                store.submit(Renew(name, "a", token, LEASE, timeout_ms=1500))
                for name, token in tokens.items()
            )
        assert (a.exception(), c.exception()) == (None, None)
        assert isinstance(b.exception(), StoreError)
        waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        eventually(lambda: not admin.execute(waiting).rowcount)


def test_a_sqlite_checkpoint_waits_for_no_reader_and_keeps_the_log_short(tmp_path, monkeypatch):
    monkeypatch.setattr("leaseproof.stores.sqlite._COMMITS_PER_CHECKPOINT", 1)
    store = leaseproof.connect(f"sqlite:///{tmp_path}/leases.db")
    token = store.acquire("job", "a", LEASE)
    for _ in range(100):
        store.renew("job", "a", token, LEASE)
    assert (tmp_path / "leases.db-wal").stat().st_size < 100_000
    with contextlib.closing(sqlite3.connect(store.path, autocommit=False)) as reader:
        reader.execute("SELECT * FROM leaseproof_leases").fetchall()
        for _ in range(3):
            store.submit(Renew("job", "a", token, LEASE, **PATIENT)).result(4)


@contextlib.contextmanager
def handling(number, handler):
    earlier = signal.signal(number, handler)
    gc.disable()  # Python itself drops an exception that is raised in a finalizer
    try:
        yield
    finally:
        gc.enable()
        signal.signal(number, earlier)


def raising(error):
    def handler(*_):
        raise error

    return handler


@pytest.mark.parametrize("kind", [TimeoutError, ValueError, psycopg.OperationalError])
def test_a_handlers_exception_is_not_taken_for_the_servers(start_server, client, kind):
    server = start_server("redis")
    store, error = client(server), kind("from the handler")
    with server.frozen(), handling(signal.SIGALRM, raising(error)):
        for call in [
            store.holders,
            store.limits,
            lambda: store.read("job"),
            lambda: client(server),
        ]:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            with pytest.raises(kind) as caught:
                call()
            assert caught.value is error


def signalled_at(step, number, call):
    """Whether `call` was long enough to get the signal, at its `step`th entry to or exit from a
    function. Python runs a handler at each, except as a `with` takes its lock."""
    steps = itertools.count()

    def profile(frame, event, function):
        is_entry = event == "call" and not frame.f_generator  # closing one counts as a call
        can_run = is_entry or (event == "c_return" and function.__name__ != "__enter__")
        if can_run and next(steps) == step:
            signal.raise_signal(number)

    sys.setprofile(profile)
    try:
        call()
    finally:
        sys.setprofile(None)
    return next(steps) > step


@pytest.mark.parametrize("kind", [KeyboardInterrupt, TimeoutError, RuntimeError])
@pytest.mark.parametrize("place", ["sqlite", "postgres", "redis", "etcd"])
def test_an_exception_at_any_step_reaches_the_caller(request, client, tmp_path, place, kind):
    if place == "sqlite":
        store = leaseproof.connect(f"sqlite:///{tmp_path}/leases.db")
    else:
        store = client(request.getfixturevalue(f"{place}_server"))
    token, other = store.acquire("job", "a", LEASE), store.acquire("other", "b", LEASE)
    handler = signal.default_int_handler if kind is KeyboardInterrupt else raising(kind())
    with handling(signal.SIGINT, handler):
        for step in itertools.count():
            try:
                was_sent = signalled_at(step, signal.SIGINT, lambda: store.write("job", token, ""))
            except kind:
                store.submit(Renew("other", "b", other, LEASE)).result(20)
                assert store.submit(Renew("job", "a", token, LEASE)).result(20) is None
                assert store.read("other").token == other
            else:
                break
    assert step > 10 and not was_sent
