"""Real threads, processes, signals and time, with wide bounds."""

import asyncio
import contextlib
import signal
import sqlite3
import subprocess
import sys
import textwrap
import threading

import pytest

import leaseproof
from leaseproof import ExecutionAuthorityLostError
from support import eventually

QUICK = leaseproof.resolve_heartbeat_timing(3000, 400, 2000)

PRELUDE = """
import math, os, sys, time, leaseproof
store = leaseproof.connect(sys.argv[1])
quick = leaseproof.resolve_heartbeat_timing(1500, 300, 300, attempt_timeout_ms=1000)
slow = leaseproof.resolve_heartbeat_timing(600_000)
"""


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/leases.db"


@pytest.fixture
def spawn(url, tmp_path):
    with contextlib.ExitStack() as stack:

        def start(code):
            command = [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(code), url]
            child = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
            stack.enter_context(child)
            stack.callback(child.kill)
            return child

        yield start


@contextlib.contextmanager
def frozen_writer(store):
    with contextlib.closing(sqlite3.connect(store.path, timeout=20)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def test_processes_that_race_for_a_new_file_never_overlap(spawn):
    code = """
    for _ in range(40):
        with store.hold("job", slow, wait_ms=math.inf) as lease:
            os.close(os.open("inside", os.O_CREAT | os.O_EXCL))
            print(lease.token)
            os.unlink("inside")
    """
    children = [spawn(code) for _ in range(6)]
    tokens = [int(line) for child in children for line in child.communicate(timeout=120)[0].split()]
    assert [child.returncode for child in children] == [0] * 6
    assert sorted(tokens) == list(range(1, 241))


def test_a_killed_holder_is_taken_over(spawn, url):
    child = spawn('with store.hold("job", quick): print("held"); time.sleep(60)')
    assert child.stdout.readline() == "held\n"
    child.kill()
    with leaseproof.connect(url) as store, store.hold("job", QUICK, wait_ms=20_000) as lease:
        assert lease.token == 2


def test_a_holder_frozen_past_its_lease_is_fenced_and_told(spawn, url):
    child = spawn("""
    try:
        with store.hold("job", quick) as lease:
            print(lease.token)
            os.kill(os.getpid(), __import__("signal").SIGSTOP)
            try:
                store.write("job", lease.token, "stale")
            except leaseproof.ExecutionOwnershipError as error:
                print(error.code)
    except leaseproof.ExecutionAuthorityLostError:
        print("lost")
    """)
    assert child.stdout.readline() == "1\n"
    patient = leaseproof.resolve_heartbeat_timing(600_000)
    with leaseproof.connect(url) as store, store.hold("job", patient, wait_ms=20_000) as lease:
        lease.write("fresh")
        child.send_signal(signal.SIGCONT)
        assert child.communicate(timeout=20)[0].split() == ["STALE_EXECUTION_OWNER", "lost"]
        status = store.read("job")
        assert (status.token, status.value) == (2, "fresh")
        assert status.lease_id


def test_a_thread_is_told_before_expiry_while_the_store_hangs(url):
    with leaseproof.connect(url) as store, pytest.raises(ExecutionAuthorityLostError):  # noqa: SIM117
        with store.hold("job", QUICK) as lease, frozen_writer(store):
            assert lease.lost.wait(20)
            telemetry = lease.telemetry()
    assert telemetry.authority_lost_at < telemetry.lease_expires_at


def test_a_task_is_cancelled_while_the_store_hangs(url):
    async def main(store):
        with pytest.raises(ExecutionAuthorityLostError):
            async with store.hold("job", QUICK):
                with frozen_writer(store):
                    await asyncio.sleep(60)
        return asyncio.current_task().cancelling()

    with leaseproof.connect(url) as store:
        assert asyncio.run(main(store)) == 0


def test_a_blocked_event_loop_keeps_its_lease(url):
    async def main(store):
        timing = leaseproof.resolve_heartbeat_timing(20_000, 20, attempt_timeout_ms=10_000)
        async with store.hold("job", timing) as lease:
            eventually(lambda: lease.telemetry().renewal_count >= 3)
            return lease.remaining_ms()

    with leaseproof.connect(url) as store:
        assert asyncio.run(main(store)) > 0


def test_a_forked_child_leaves_its_parents_lease_alone(spawn):
    child = spawn("""
    with store.hold("job", slow) as lease:
        if pid := os.fork():
            os.waitpid(pid, 0)
            print(store.read("job").lease_id is not None, store.read("child").token)
        else:
            with store.hold("child", slow):
                print(lease.remaining_ms())
            try:
                lease.check()
            except leaseproof.ExecutionAuthorityLostError:
                print("not mine")
    """)
    assert child.communicate(timeout=20)[0] == "0\nnot mine\nTrue 1\n"


def test_a_thousand_leases_share_two_threads(url):
    timing = leaseproof.resolve_heartbeat_timing(30_000, 500, attempt_timeout_ms=20_000)
    with leaseproof.connect(url) as store, contextlib.ExitStack() as stack:
        threads = threading.active_count()
        leases = [stack.enter_context(store.hold(f"job {n}", timing)) for n in range(1000)]
        eventually(lambda: all(lease.telemetry().renewal_count for lease in leases))
        assert threading.active_count() <= threads + 2
        assert not any(lease.lost.is_set() for lease in leases)
