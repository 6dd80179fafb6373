"""`run`, `status` and `break`, with real processes and wide bounds."""

import contextlib
import fcntl
import json
import os
import resource
import signal
import subprocess
import sys

import pytest

import leaseproof
from leaseproof.guardian import Guarded
from leaseproof.stores.requests import WhileLocked
from support import ROOT, cli, eventually, timing_text

STORE = ["--store", "sqlite:///leases.db"]
QUICK = {"lease": "4s", "interval": "300ms", "margin": "2s", "attempt_timeout": "1s"}

# It ignores SIGTERM, and its daemon holds a kernel lock for as long as it lives.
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
NEEDS_THE_LOCK = "import fcntl; fcntl.flock(open('lock'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = timing_text(assume={"pause": "1500ms", "stop": "200ms"}, heartbeat=QUICK)
    (tmp_path / "leaseproof.toml").write_text(text)


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:

        def start(*command, options=()):
            words = ["-m", "leaseproof_proofs", "run", *STORE, "--lease", "job", *options, "--"]
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            child = subprocess.Popen([sys.executable, *words, *command], text=True, **pipes)
            stack.enter_context(child)
            stack.callback(child.kill)
            return child

        yield start


def holders():
    return json.loads(cli("status", *STORE, "--format", "json")[1]).get("leases")


def test_it_passes_the_token_streams_and_exit_code_and_releases(start):
    for token in (1, 2):
        child = start("sh", "-c", 'echo "$LEASEPROOF_TOKEN $1 $(cat)"; exit 7', "-", "--wait $x")
        assert (child.communicate("in", 60)[0], child.returncode) == (f"{token} --wait $x in\n", 7)
    assert start("./no-such-program").wait(60) == 127
    assert holders() == []


def test_a_long_command_keeps_its_lease_and_a_rival_is_refused_or_waits(start):
    first = start("sh", "-c", "echo up; read line")
    assert first.stdout.readline() == "up\n"
    assert start("true").wait(60) == 75
    assert start("true", options=["--wait", "4.5s"]).wait(60) == 75
    waiter = start("true", options=["--wait"])
    assert [each["token"] for each in holders()] == [1]
    first.communicate("\n", 60)
    assert (first.returncode, waiter.wait(60)) == (0, 0)


@pytest.mark.parametrize("name", ["TERM", "INT", "USR1"])
def test_signals_are_forwarded(start, name):
    child = start("sh", "-c", f"trap 'exit 9' {name}; echo up; while :; do sleep 0.05; done")
    child.stdout.readline()
    child.send_signal(getattr(signal, f"SIG{name}"))
    assert (child.wait(60), holders()) == (9, [])


def test_a_signal_reaches_a_command_with_a_process_group_of_its_own(start):
    code = "import os, time; os.setsid(); print(flush=True); time.sleep(100)"
    child = start(sys.executable, "-c", code)
    child.stdout.readline()
    child.terminate()
    assert child.wait(60) == 128 + signal.SIGTERM


def test_the_lease_is_left_to_expire_if_the_guardian_dies(start, tmp_path):
    (tmp_path / "leaseproof.toml").write_text(timing_text(heartbeat={"lease": "10m"}))
    assert start("sh", "-c", "kill -9 $PPID; sleep 100").wait(60) == 124
    assert [each["token"] for each in holders()] == [1]


def test_the_guardian_works_among_many_open_files():
    with contextlib.ExitStack() as stack:
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        for _ in range(1100):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        command = Guarded(["sleep", "100"], None, os.environ, lambda: 3000, 1000)
        assert command.wait() == 128 + signal.SIGTERM


@pytest.mark.parametrize("fault", ["kill", "freeze", "break"])
def test_the_command_and_its_daemon_are_gone_before_a_rival_starts(start, tmp_path, fault):
    first = start(sys.executable, "-c", STUBBORN)
    eventually((tmp_path / "started").exists, 60)
    rival = start(sys.executable, "-c", NEEDS_THE_LOCK, options=["--wait"])
    with (tmp_path / "lock").open() as lock, pytest.raises(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    if fault == "break":
        assert cli("break", *STORE, "--lease", "job", "--token", 1)[0] == 0
    else:
        # With the write lock in our hands, the wrapper cannot be frozen inside a commit.
        with leaseproof.connect(STORE[1]) as store:
            number = signal.SIGKILL if fault == "kill" else signal.SIGSTOP
            store.submit(WhileLocked("x", lambda _: first.send_signal(number))).result()
    assert rival.wait(60) == 0
    first.send_signal(signal.SIGCONT)
    assert first.wait(60) == (-signal.SIGKILL if fault == "kill" else 124)


def test_break_needs_the_right_token_and_lets_nobody_in():
    with leaseproof.connect(STORE[1]) as store:
        token = store.acquire("job", "a", 600_000)
        assert cli("break", *STORE, "--lease", "job", "--token", token + 1)[0] == 1
        store.renew("job", "a", token, 600_000)
        assert cli("break", *STORE, "--lease", "job", "--token", token)[0] == 0
        with pytest.raises(leaseproof.ExecutionOwnershipError):
            store.write("job", token, "late")
        assert not store.release("job", "a")
        with pytest.raises(leaseproof.LeaseHeldError):
            store.acquire("job", "b", 1000)
    assert "(revoked)" in cli("status", *STORE)[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", *STORE, "--lease", "job"], "give the command"),
        (["run", *STORE, "--lease", "", "--", "true"], "a lease's name"),
        (["run", "--store", "memory://", "--lease", "job", "--", "true"], "exclude nobody"),
        (["run", "--store", "x://me:secret@h", "--lease", "job", "--", "true"], "no store for x"),
        (
            [
                "run",
                *STORE,
                "--lease",
                "j",
                "--file",
                ROOT / "examples/slow-stop.toml",
                "--",
                "true",
            ],
            "31.003",
        ),
        (["status", *STORE], "there is no lease store"),
    ],
)
def test_bad_input_exits_2_and_makes_no_store(tmp_path, words, message):
    code, _, error = cli(*words)
    assert (code, message in error, "secret" in error) == (2, True, False)
    assert not (tmp_path / "leases.db").exists()
