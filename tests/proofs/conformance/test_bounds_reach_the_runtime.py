"""What `check` was told and what it prints are what the runtime does."""

import threading

import pytest

import leaseproof
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.remote import etcd_clock
from leaseproof.stores.requests import Acquire
from leaseproof.timing.file.reader import read_timing_file
from leaseproof_model.protocols.assumptions import ETCD_SLACK_MS
from leaseproof_proofs.sources.designs import claim_of
from leaseproof_proofs.sources.timing_file import TimingSubject
from support import FakeTime, cli

ASSUME = {
    "pause": '"100ms"',
    "stop": '"100ms"',
    "clock_drift": '"0ppm"',
    "store_latency": '"50ms"',
    "store_outage": '"0s"',
    "clock_skew": '"10ms"',
    "cold_start": '"1s"',
    "registration": '"1s"',
    "longest_turn": '"1m"',
    "probes_can_fail": "true",
    "turn_outlives_holder": "false",
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(sections, **changes):
        assumed = "".join(f"{key} = {value}\n" for key, value in (ASSUME | changes).items())
        (path := tmp_path / "leaseproof.toml").write_text(f"{sections}\n[assume]\n{assumed}")
        return read_timing_file(path)

    return write


class Recording(MemoryStore):
    def __init__(self, *clock):
        super().__init__(*clock)
        self.timeouts_ms = {}

    def submit(self, request):
        self.timeouts_ms[type(request).__name__] = request.timeout_ms
        return super().submit(request)


def beat(tick=lambda root, loop_id: None, **options):
    timing = leaseproof.load_supervisor_timing()
    return leaseproof.run_supervisor_beat("root", run_tick_fn=tick, env={}, **timing | options)


def test_a_loop_reads_unattended_just_after_the_files_window(write):
    loop = leaseproof.add_loop("root", "job")
    own = leaseproof.add_loop("root", "slow", tick_ms=60_000)
    write('supervisor = { tick_period = "1s", unattended_ticks = 2.5 }')
    beat(now=lambda: 0)
    readings = [leaseproof.loop_attendance("root", loop, {}, now) for now in (2500, 2501)]
    assert readings == ["attended", "unattended"]
    assert leaseproof.loop_attendance("root", own, {}, 150_000) == "attended"


def test_an_edit_of_the_file_reaches_loops_that_were_added_and_ticked_before_it(write):
    write('supervisor = { tick_period = "1h" }')
    cli("loops", "add", "job", "--root", "root", "--", "true")
    beat(now=lambda: leaseproof.system.clock.wall_ms() - 600_000)
    assert cli("loops", "--root", "root")[0] == 0
    write('supervisor = { tick_period = "1m" }')
    assert cli("loops", "--root", "root")[0] == 1


def test_a_reservation_lasts_no_longer_than_the_files_period(write):
    write('supervisor = { tick_period = "1s" }')
    leaseproof.add_loop("root", "job")
    store = MemoryStore(time := FakeTime(now=0))
    beat(store=store, holder="one")
    time.now = 1000
    assert beat(store=store, holder="other").ticked == ["job"]


def test_more_loops_than_were_checked_are_reported(write, caplog):
    write("supervisor = { loops = 1 }")
    for loop_id in "ab":
        leaseproof.add_loop("root", loop_id)
        beat()
        assert ("loops = 1" in caplog.text) == (loop_id == "b")


def test_a_kill_that_comes_after_the_lease_is_refused(write):
    write("supervisor = {}")
    with pytest.raises(leaseproof.UnsafeTimingError):
        beat(kill_after_ms=60_000)


def test_a_supervisors_requests_wait_for_the_tick_timeout(write):
    write('supervisor = { tick_timeout = "40s" }', store_latency='"10s"')
    leaseproof.add_loop("root", "job")
    beat(lambda root, loop_id, write: write("x"), store=(store := Recording()))
    assert store.timeouts_ms == dict.fromkeys(["Acquire", "Write", "Release"], 40_000)


@pytest.mark.parametrize("guard", ["heartbeat", "none"])
def test_a_turn_locks_requests_outwait_the_assumed_latency(write, guard):
    sections = (
        f'heartbeat.lease = "5m"\nturn_lock = {{ guard = "{guard}", probe_timeout = "20ms" }}'
    )
    write(sections, store_latency='"10s"')
    store, silence = Recording(time := FakeTime(now=0)), threading.Event()
    store.submit(Acquire("turn:chat", "dead", 1000, 10**7)).result()
    time.now = 10**6
    lock = leaseproof.TurnLock(
        store,
        "chat",
        leaseproof.load_turn_lock_timing(),
        probe_sandbox=lambda: silence.wait(5),  # beyond the file's timeout, within the default
        probe_session=dict,
    )
    with lock.hold():
        silence.set()
    assert min(store.timeouts_ms[kind] for kind in ("Acquire", "Read", "Break")) > 10_100


@pytest.mark.parametrize("claim_id", ["heartbeat.takeover", "turn_lock.recovery"])
def test_etcds_own_bound_is_printed_until_the_file_allows_for_it(write, claim_id):
    assert ETCD_SLACK_MS == etcd_clock.SLACK_MS
    sections = 'heartbeat.lease = "30s"\nturn_lock = { grace = "1s", terminal_grace = "1s" }'
    file = write(sections)
    assert "30.05 s (on etcd, 32.05 s)" in claim_of(file, claim_id).statement
    assert all(
        "on etcd, 32.05 s" in each.meaning for each in TimingSubject(file).figures().values()
    )
    statement = claim_of(write(sections, store_slack='"2s"'), claim_id).statement
    assert "32.05 s" in statement and "etcd" not in statement
