"""Real supervisor processes, killed and frozen, on real time with wide bounds."""

import contextlib
import fcntl
import random
import signal
import subprocess
import sys
import time

import pytest

import leaseproof
from support import eventually

# Safe while pause + stop stays below 2.5 s.
TIMING = "interval_ms=20, lease_ms=3000, tick_timeout_ms=500"

# The kernel keeps the lock for as long as a tick lives, frozen or not, so an overlap cannot hide.
TICKS = """
import fcntl, time

def tick(root, loop_id, fencing_token, signal):
    with open("lock", "w") as lock, open("log", "a", buffering=1) as log:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.write("overlap\\n")
        log.write(f"{fencing_token}\\n")
        signal.wait(5 if fencing_token % 7 == 0 else 0.03)
"""


@pytest.fixture
def supervise(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(timing=TIMING):
            code = f"import leaseproof; leaseproof.run_loop_supervisor('.', {timing})"
            child = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path)
            )
            stack.callback(child.kill)
            return child

        yield start


def test_twelve_supervisors_never_overlap_a_tick(tmp_path, supervise, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ticks.py").write_text(TICKS)
    leaseproof.add_loop(".", "job", call="ticks:tick")
    log, rng = tmp_path / "log", random.Random(0)
    children = [supervise() for _ in range(12)]

    def ticker():
        with leaseproof.connect("sqlite:///leases.db") as store:
            holder = []
            eventually(lambda: holder.append(store.read("loop:job").lease_id) or holder[-1], 60)
        return next((each for each in children if holder[-1].startswith(f"{each.pid}-")), None)

    eventually(log.exists, 60)
    for fault in range(12):
        ticks = len(log.read_text().split())
        victim = (fault % 3 < 2 and ticker()) or rng.choice(children)
        if fault % 4 == 0:
            victim.kill()
            children[children.index(victim)] = supervise()
        else:
            victim.send_signal(signal.SIGSTOP)
            time.sleep(rng.uniform(0.2, 0.9))
            victim.send_signal(signal.SIGCONT)
        eventually(lambda ticks=ticks: len(log.read_text().split()) > ticks + 4, 60)
    lines = log.read_text().split()
    assert "overlap" not in lines
    assert lines == sorted(set(lines), key=int)


STUBBORN = """
import fcntl, os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    lock = open("lock", "w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    open("started", "w")
time.sleep(120)
"""


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP, None])
def test_a_command_and_its_daemon_end_whatever_befalls_the_supervisor(
    tmp_path, supervise, monkeypatch, fault
):
    monkeypatch.chdir(tmp_path)
    leaseproof.add_loop(".", "job", command=[sys.executable, "-c", STUBBORN])
    timeout_ms = 100_000 if fault == signal.SIGKILL else 3000
    child = supervise(f"lease_ms=600_000, tick_timeout_ms={timeout_ms}, kill_after_ms=100")
    eventually((tmp_path / "started").exists)
    if fault:
        child.send_signal(fault)

    def is_free():
        with (tmp_path / "lock").open() as lock, contextlib.suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) is None

    eventually(is_free)
