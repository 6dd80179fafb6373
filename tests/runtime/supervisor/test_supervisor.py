"""The supervisor's public calls, on real threads. Timing itself is covered by conformance."""

import asyncio
import contextlib
import sqlite3
import sys
import threading

import pytest

import leaseproof
from leaseproof import LoopRegistryError, add_loop, run_loop_supervisor, run_supervisor_beat
from leaseproof.stores import ledger
from support import ROOT, eventually


def idle(root, loop_id):
    pass


def beat(root, tick=idle, **options):
    return run_supervisor_beat(root, **{"env": {}, "run_tick_fn": tick, "holder": "me", **options})


@pytest.fixture
def root(tmp_path):
    for loop_id in "ab":
        add_loop(tmp_path, loop_id)
    return tmp_path


def is_held(root, loop_id):
    with leaseproof.connect(f"sqlite:///{root}/leases.db") as store:
        return store.read(f"loop:{loop_id}").lease_id is not None


def test_a_beat_ticks_only_live_opted_in_loops_and_stamps_them(root):
    add_loop(root, "paused", auto_tick=False)
    add_loop(root, "done", status="done")
    assert beat(root) == leaseproof.SupervisorBeatSummary(ticked=["a", "b"])
    attendance = [
        leaseproof.loop_attendance(root, loop, {}) for loop in leaseproof.list_loops(root)
    ]
    assert attendance == ["attended", "attended", "not-applicable", "not-applicable"]


def test_the_kill_switch_freezes_beats_that_still_count(root):
    summaries = []
    env = {"H2A_LOOP_AUTOTICK_OFF": "1"}
    assert run_loop_supervisor(root, env=env, max=3, interval_ms=1, on_beat=summaries.append) == 3
    assert summaries == [leaseproof.SupervisorBeatSummary(frozen=True)] * 3


def test_tokens_grow_and_an_earlier_tick_cannot_write(root):
    writers = {}

    def tick(root, loop_id, *, fencing_token, write, **rest):
        if loop_id == "a":
            assert rest["execute"]
            write("progress")
            for earlier in writers.values():
                with pytest.raises(leaseproof.ExecutionOwnershipError):
                    earlier("late")
            writers[fencing_token] = write

    run_loop_supervisor(root, env={}, run_tick_fn=tick, max=3, interval_ms=1)
    assert list(writers) == [1, 2, 3]


@pytest.mark.parametrize("error", [OSError("boom"), KeyboardInterrupt("boom")])
def test_a_failing_tick_is_isolated_unstamped_and_open_to_others(root, error):
    def tick(root, loop_id):
        if loop_id == "a":
            raise error

    summary = beat(root, tick)
    assert (summary.ticked, summary.errored) == (["b"], [("a", "boom")])
    assert leaseproof.read_executor_heartbeat(root, "a") is None
    assert beat(root, holder="other").ticked == ["a"]


def test_a_tick_may_exit_as_a_script_does(root):
    summary = beat(root, lambda _, loop_id: sys.exit(0 if loop_id == "a" else 3))
    assert (summary.ticked, summary.errored) == (["a"], [("b", "the tick exited with 3")])


def test_a_generator_is_no_tick(root):
    def tick(root, loop_id):
        yield

    assert ["generator" in each.error for each in beat(root, tick).errored] == [True, True]


def test_a_dozen_supervisors_tick_a_loop_once(root):
    summaries = [beat(root, holder=f"supervisor {n}") for n in range(12)]
    assert [each.ticked for each in summaries] == [["a", "b"]] + [[]] * 11
    assert summaries[-1].skipped_locked == ["a", "b"]


def test_a_blocked_tick_delays_nobody_keeps_its_lease_and_never_stamps(root):
    let_go, signals = threading.Event(), {}

    def tick(root, loop_id, signal):
        signals[loop_id] = signal
        if loop_id == "a":
            let_go.wait()

    summary = beat(root, tick, lease_ms=60_000, tick_timeout_ms=1000)
    assert (summary.ticked, summary.errored) == (["b"], [("a", "the tick timed out after 1000 ms")])
    assert signals["a"].is_set()
    assert beat(root, holder="other").skipped_locked == ["a", "b"]
    let_go.set()
    eventually(lambda: not is_held(root, "a"))
    assert leaseproof.read_executor_heartbeat(root, "a") is None


def test_loops_tick_at_once(root):
    both = threading.Barrier(2)
    assert beat(root, lambda *_: both.wait(20)).ticked == ["a", "b"]


def test_a_loop_that_is_paused_after_the_listing_is_not_ticked(root, monkeypatch):
    listed = leaseproof.list_loops(root)
    leaseproof.update_loop(root, "a", auto_tick=False)
    monkeypatch.setattr("leaseproof.supervisor.beats.list_loops", lambda _: listed)
    ticked = []
    assert beat(root, lambda _, loop_id: ticked.append(loop_id)).ticked == ticked == ["b"]
    assert not is_held(root, "a")


def test_a_failing_store_or_callback_ends_nothing(root, monkeypatch):
    def fail(*_):
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(ledger, "apply", fail)
    summaries = []
    beats = run_loop_supervisor(
        root, env={}, max=2, interval_ms=1, on_beat=lambda each: summaries.append(each) or 1 / 0
    )
    assert (beats, [len(each.errored) for each in summaries]) == (2, [2, 2])


@pytest.mark.parametrize(
    "timing", [{"tick_timeout_ms": 120_000}, {"lease_ms": 1}, {"interval_ms": float("nan")}]
)
def test_an_impossible_timing_is_refused(root, timing):
    with pytest.raises(ValueError):
        beat(root, **timing)


def test_draining_signals_the_ticks_and_waits_for_them(root):
    stop, both = threading.Event(), threading.Barrier(2)

    def tick(root, loop_id, signal):
        both.wait(20)
        stop.set()
        assert signal.wait(20)

    assert run_loop_supervisor(root, env={}, run_tick_fn=tick, signal=stop) == 1
    assert not is_held(root, "a") and leaseproof.read_executor_heartbeat(root, "a")
    assert beat(root, signal=stop).ticked == []


@pytest.mark.parametrize("from_a_task", [False, True])
def test_an_async_tick_is_cancelled_at_its_timeout(root, from_a_task):
    cancelled, loops = threading.Event(), set()

    async def tick(root, loop_id):
        loops.add(asyncio.get_running_loop())
        try:
            await asyncio.sleep(60 if loop_id == "a" else 0)
        except asyncio.CancelledError:
            cancelled.set()
            raise

    options = {"env": {}, "run_tick_fn": tick, "tick_timeout_ms": 1000}

    async def main():
        summary = await leaseproof.run_supervisor_beat_async(root, **options)
        assert loops == {asyncio.get_running_loop()}
        assert await asyncio.to_thread(cancelled.wait, 20)
        return summary

    summary = asyncio.run(main()) if from_a_task else run_supervisor_beat(root, **options)
    assert (summary.ticked, summary.errored[0].loop_id) == (["b"], "a")
    assert cancelled.wait(20)


def test_a_tick_that_swallows_its_cancellation_keeps_the_lease_for_its_thread(root):
    let_go, returned = threading.Event(), []

    async def tick(root, loop_id):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.to_thread(let_go.wait, 20)
        returned.append(loop_id)

    async def main():
        options = {"env": {}, "run_tick_fn": tick, "tick_timeout_ms": 1000}
        await leaseproof.run_supervisor_beat_async(root, **options)
        await asyncio.to_thread(eventually, lambda: len(returned) == 2)
        await asyncio.sleep(0.2)
        held = is_held(root, "a")
        let_go.set()
        return held

    assert asyncio.run(main())


def test_one_bad_file_hides_neither_itself_nor_the_others(root):
    (root / "loops/a/loop.json").write_text("{")
    summary = beat(root)
    assert (summary.ticked, summary.errored[0].loop_id) == (["b"], "a")
    leaseproof.remove_loop(root, "a")
    assert [loop.id for loop in leaseproof.list_loops(root)] == ["b"]


def test_the_registry_overwrites_nothing_and_keeps_tokens(root):
    with pytest.raises(LoopRegistryError, match="exists already"):
        add_loop(root, "a")
    with pytest.raises(LoopRegistryError, match="there is no loop"):
        leaseproof.update_loop(root, "c", auto_tick=False)
    beat(root)
    leaseproof.remove_loop(root, "a")
    assert leaseproof.loop_attendance(root, add_loop(root, "a"), {}) == "unattended"
    beat(root)
    assert leaseproof.read_executor_heartbeat(root, "a").fencing_token == 2


def test_a_loop_in_format_1_opens(tmp_path):
    (tmp_path / "loops/%42ackup").mkdir(parents=True)
    text = (ROOT / "tests/formats/loop-1.json").read_text()
    (tmp_path / "loops/%42ackup/loop.json").write_text(text)
    expected = leaseproof.Loop("Backup", "active", True, 5000, ("sh", "-c", "true"), None, "/srv")
    assert leaseproof.list_loops(tmp_path) == [expected]
    (tmp_path / "loops/%42ackup/loop.json").write_text(text.replace('"format": 1', '"format": 2'))
    assert "upgrade leaseproof" in leaseproof.list_loops(tmp_path)[0].error
