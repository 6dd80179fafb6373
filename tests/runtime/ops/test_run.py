"""`run`, `status` and `break`, with real processes and wide bounds."""

import contextlib
import ctypes
import fcntl
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

import leaseproof
from leaseproof.errors import MayLingerError
from leaseproof.stores.requests import WhileLocked
from leaseproof.system.guardian import Guarded
from support import ROOT, cli, cli_json, eventually, timing_text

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

        def start(*command, options=(), **more):
            words = ["-m", "leaseproof", "run", *STORE, "--lease", "job", *options, "--"]
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE) | more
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


def is_locked():
    return subprocess.run([sys.executable, "-c", NEEDS_THE_LOCK], capture_output=True).returncode


@contextlib.contextmanager
def struck(process, fault):
    """No signal thaws a process that a debugger holds."""
    attach, detach, ptrace = 16, 17, ctypes.CDLL(None).ptrace
    if fault != "debugger":
        process.send_signal(fault)
    elif ptrace(attach, process.pid, None, None):
        pytest.skip("this host allows no debugger")
    try:
        yield
    finally:
        if fault == "debugger" and ptrace(detach, process.pid, None, None):
            os.waitpid(process.pid, os.WNOHANG)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP, "debugger"])
@pytest.mark.parametrize("victim", [0, 1], ids=["backup", "guardian"])
def test_either_guardian_ends_a_daemon_when_the_other_fails(tmp_path, victim, fault):
    left_ms = [60_000]
    command = Guarded([sys.executable, "-c", STUBBORN], None, os.environ, lambda: left_ms[0], 100)
    eventually((tmp_path / "started").exists, 60)
    daemon = next(
        each
        for each in psutil.Process(command._process.pid).children(recursive=True)
        if os.getsid(each.pid) == each.pid
    )
    assert is_locked()
    with struck(daemon.parents()[2 - victim], fault):
        if fault != signal.SIGKILL:
            left_ms[0] = 0
            command.move_deadline()
        eventually(lambda: not is_locked())
    if fault == signal.SIGKILL:
        with pytest.raises(MayLingerError):
            command.wait()
    else:
        with contextlib.suppress(MayLingerError):
            assert command.wait() == 128 + signal.SIGKILL


def guarded(script, kill_after_ms=20_000):
    return Guarded(["sh", "-c", script], None, os.environ, lambda: 60_000, kill_after_ms)


@pytest.mark.parametrize("target", ["$PPID", "$(cut -d' ' -f4 /proc/$PPID/stat)"])
def test_a_stopped_guardian_does_not_hold_up_a_command_that_has_finished(target):
    began = time.monotonic()
    assert guarded(f"kill -STOP {target}; exit 7").wait() == 7
    assert time.monotonic() - began < 30


def test_orphans_are_reaped_while_the_command_runs(tmp_path):
    command = guarded("for i in 1 2 3; do (true & echo $! >>pids); done; touch done; sleep 60")
    eventually((tmp_path / "done").exists)
    pids = [int(each) for each in (tmp_path / "pids").read_text().split()]
    eventually(lambda: not any(map(psutil.pid_exists, pids)))
    command.send()
    assert command.wait() == 128 + signal.SIGTERM


@pytest.mark.parametrize("ending", ["exit", "TERM", "INT"])
@pytest.mark.parametrize("launcher", ["", "setsid"])
def test_every_descendant_is_asked_once_and_has_time_to_clean_up(tmp_path, launcher, ending):
    (tmp_path / "child").write_text(
        "trap 'trap - TERM; sleep 0.3 && touch cleaned; exit' TERM\n"
        "touch ready; while :; do sleep 0.02; done"
    )
    command = guarded(f"{launcher} sh child & until [ -e leave ]; do sleep 0.02; done")
    eventually((tmp_path / "ready").exists)
    if ending == "exit":
        (tmp_path / "leave").touch()
    else:
        command.send(getattr(signal, f"SIG{ending}"))
    command.wait()
    assert (tmp_path / "cleaned").exists()


def test_a_reload_does_not_stand_in_for_the_request_to_stop(tmp_path):
    left_ms = [60_000]
    script = "trap 'touch reloaded' HUP; trap 'exit 9' TERM; touch up; while :; do sleep 0.02; done"
    command = Guarded(["sh", "-c", script], None, os.environ, lambda: left_ms[0], 20_000)
    eventually((tmp_path / "up").exists)
    command.send(signal.SIGHUP)
    eventually((tmp_path / "reloaded").exists)
    left_ms[0] = 0
    command.move_deadline()
    assert command.wait() == 9


def test_descriptors_ignored_signals_and_the_mask_are_as_under_env(start):
    def arrange():
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD, signal.SIGWINCH):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGALRM])

    with open(os.devnull) as extra:  # noqa: PTH123
        options = {"preexec_fn": arrange, "pass_fds": [extra.fileno()]}
        for command in (["grep", "^Sig[IB]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
            expected = subprocess.check_output(["env", *command], text=True, **options)
            child = start(*command, **options)
            assert (child.communicate(timeout=60)[0], child.returncode) == (expected, 0)


def test_the_audit_sees_no_overlap_when_only_the_wrapper_was_frozen(start, monkeypatch):
    monkeypatch.setenv("LEASEPROOF_EVENTS", "events.jsonl")
    first = start("sh", "-c", "echo up; sleep 100")
    first.stdout.readline()
    with leaseproof.connect(STORE[1]) as store:
        store.submit(WhileLocked("x", lambda _: first.send_signal(signal.SIGSTOP))).result()
    assert start("true", options=["--wait"]).wait(60) == 0
    first.send_signal(signal.SIGCONT)
    assert first.wait(60) == 124
    found = {each["check"] for each in cli_json("audit", "events.jsonl")[1]["findings"]}
    assert found - {"store_latency"} == {"pause"}


@pytest.mark.parametrize("is_listening", [False, True], ids=["down", "silent"])
def test_a_wait_on_a_failing_store_says_why(start, is_listening):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if is_listening:
            server.listen()
        options = ["--store", f"redis://127.0.0.1:{server.getsockname()[1]}", "--wait", "40s"]
        child = start("true", options=options, stderr=subprocess.PIPE)
        assert "still waiting for 'job': " in child.stderr.readline()
        assert child.poll() is None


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
