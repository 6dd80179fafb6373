"""What the runtime reports, and that no observer can harm a lease."""

import asyncio
import contextlib
import json
import logging
import os
import subprocess
import sys
import threading

import pytest

import leaseproof
from leaseproof.events import file as event_file
from leaseproof.events import observers as events
from support import eventually

TIMING = leaseproof.resolve_heartbeat_timing(30_000)
WHOLE_HOLD = ["acquire", "granted", "start", "stop", "release", "released"]


@pytest.fixture
def store():
    with leaseproof.connect("memory://") as store:
        yield store


@pytest.fixture
def log(tmp_path):
    return tmp_path / "events.jsonl"


def read(log):
    return [json.loads(line) for line in log.read_text().splitlines() if line]


def kinds(seen):
    return [event["event"] for event in seen]


def hold_once(store, name="job"):
    with store.hold(name, TIMING):
        pass


def python(code, log):
    prelude = "import leaseproof, os\ntiming = leaseproof.resolve_heartbeat_timing(30_000)\n"
    env = os.environ | {"LEASEPROOF_EVENTS": str(log)}
    command = [sys.executable, "-W", "ignore", "-c", prelude + code]
    return subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)


def test_a_log_numbers_its_lines_and_has_no_value(store, log):
    with leaseproof.log_events(log), store.hold("job", TIMING) as lease:
        lease.write("secret")
        store.revoke("job", lease.token)
        with pytest.raises(leaseproof.ExecutionOwnershipError):
            lease.write("secret")
    hold_once(store, "too late")
    lines = read(log)
    assert kinds(lines) == [*WHOLE_HOLD[:3], "write", "write", *WHOLE_HOLD[3:], "close"]
    assert [line["seq"] for line in lines] == list(range(9))
    assert [line["outcome"] for line in lines[3:5]] == ["accepted", "refused"]
    assert "secret" not in log.read_text()


def test_tasks_turns_and_ticks_are_reported(store, tmp_path):
    async def in_a_task():
        async with store.hold("task", TIMING) as lease:
            await lease.write_async("x")

    leaseproof.add_loop(tmp_path, "a")
    guarded = leaseproof.TurnLockTiming(guard=TIMING)
    turn_lock = leaseproof.TurnLock(store, "scope", guarded, probe_sandbox=dict, probe_session=dict)
    seen = []
    with leaseproof.observe(seen.append):
        asyncio.run(in_a_task())
        with turn_lock.hold() as lease:
            lease.write("x")
        leaseproof.run_supervisor_beat(tmp_path, env={}, run_tick_fn=lambda *_, write: write("x"))
    for name in ("task", "turn:scope", "loop:a"):
        own = [event for event in seen if event["lease"] == name]
        assert sorted(kinds(own)) == sorted([*WHOLE_HOLD, "write"])


def test_a_hook_that_blocks_delays_no_loss_and_learns_what_it_missed(store, monkeypatch):
    monkeypatch.setattr(events, "_LONGEST_QUEUE", 2)
    let_go, seen = threading.Event(), []
    with leaseproof.observe(lambda event: (let_go.wait(), seen.append(event))):
        with (
            pytest.raises(leaseproof.ExecutionAuthorityLostError),
            store.hold("job", TIMING, max_hold_ms=200) as lease,
        ):
            assert lease.lost.wait(20)
        hold_once(store)
        let_go.set()
    assert "dropped" in kinds(seen)


def test_a_hook_that_raises_gets_the_next_event(store, caplog):
    with leaseproof.observe(lambda event: 1 / 0):
        hold_once(store)
    assert caplog.text.count("an event hook failed") == len(WHOLE_HOLD)


def test_logging_hears_of_a_loss_as_a_warning(store, caplog):
    caplog.set_level(logging.INFO, "leaseproof")
    with (
        contextlib.suppress(leaseproof.ExecutionAuthorityLostError),
        store.hold("job", TIMING, max_hold_ms=200) as lease,
    ):
        lease.lost.wait(20)
    eventually(lambda: len(caplog.records) == 3)
    assert [(record.levelname, record.message) for record in caplog.records] == [
        ("INFO", "'job': start token=1"),
        ("WARNING", "'job': lost cause=max_hold token=1"),
        ("INFO", "'job': stop token=1"),
    ]


def test_a_full_disk_leaves_a_gap_and_one_warning(log, caplog):
    log.symlink_to("/dev/full")
    file = event_file.EventFile(log)
    file.append([{"event": "a"}])
    file.append([{"event": "b"}])
    log.unlink()
    log.write_text('{"v":1,"sou')
    file.append([{"event": "c"}])
    torn, *lines = log.read_text().splitlines()
    assert torn == '{"v":1,"sou'
    assert [(e["seq"], e["event"]) for e in map(json.loads, lines)] == [(3, "dropped"), (4, "c")]
    assert caplog.text.count("events are being lost") == 1


def test_a_log_follows_its_rotation(store, log):
    with leaseproof.log_events(log):
        hold_once(store)
        eventually(lambda: log.read_text().count("\n") == 6)
        log.rename(log.with_suffix(".1"))
        hold_once(store)
    assert [line["seq"] for line in read(log)] == list(range(6, 13))


def test_a_log_that_cannot_be_opened_raises_in_code_and_warns_from_the_environment(tmp_path):
    log = tmp_path / "missing" / "events.jsonl"
    with pytest.raises(FileNotFoundError):
        leaseproof.log_events(log)
    process = python("with leaseproof.connect('memory://').hold('job', timing): pass", log)
    assert "events are being lost" in process.communicate()[1]
    assert process.returncode == 0


def test_processes_and_their_forks_share_a_file(log):
    code = """
import multiprocessing
def work():
    for _ in range(100):
        with leaseproof.connect('memory://').hold('job', timing):
            pass
work()
child = multiprocessing.get_context('fork').Process(target=work)
child.start()
child.join()
"""
    assert [each.communicate()[1] for each in [python(code, log) for _ in range(2)]] == [""] * 2
    by_source = {}
    for line in read(log):
        by_source.setdefault(line["source"], []).append(line["seq"])
    assert list(by_source.values()) == [list(range(601))] * 4


def test_a_forked_child_does_not_report_its_parents_hold(log):
    code = """
with leaseproof.connect('memory://').hold('job', timing):
    if os.fork():
        os.wait()
"""
    python(code, log).communicate()
    assert kinds(read(log)) == [*WHOLE_HOLD, "close"]
