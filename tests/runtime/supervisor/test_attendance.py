import dataclasses
import json
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import leaseproof
from leaseproof import ExecutionOwnershipError, loop_executor_heartbeat_path
from leaseproof.supervisor.root import folder_name
from support import case_id, vectors

CORRECTED = {
    "attendance-116": "attended",  # a BOM is read
    "attendance-125": "unattended",  # a time with no zone
    "attendance-126": "unattended",  # not ISO
    "attendance-127": "unattended",  # a period that is not a number is the default
}


@pytest.mark.parametrize("case", vectors("attendance")["cases"], ids=case_id)
def test_attendance(case, tmp_path):
    given = case["input"]
    if given["heartbeat_file"] is not None:
        path = loop_executor_heartbeat_path(tmp_path, given["loop"]["id"])
        path.parent.mkdir(parents=True)
        path.write_text(given["heartbeat_file"], encoding="utf-8")
    read = leaseproof.loop_attendance(
        tmp_path, given["loop"], given["env"], given["now_ms"], given["k"]
    )
    assert read == CORRECTED.get(case["id"], case["expected"])


def test_a_stamp_has_its_documented_place_and_form(tmp_path):
    leaseproof.stamp_executor_heartbeat(tmp_path, "a-1", holder="h", fencing_token=4, at=1500.9)
    text = (tmp_path / "loops/a-1/executor.heartbeat").read_text()
    assert json.loads(text) == {"at": "1970-01-01T00:00:01.500Z", "holder": "h", "fencingToken": 4}
    assert leaseproof.read_executor_heartbeat(tmp_path, "a-1").fencing_token == 4


def test_a_stamp_is_fenced(tmp_path):
    def stamp(loop_id, token):
        leaseproof.stamp_executor_heartbeat(tmp_path, loop_id, holder="h", fencing_token=token)

    stamp("own", 5)
    with pytest.raises(ExecutionOwnershipError):
        stamp("own", 4)
    with leaseproof.connect(f"sqlite:///{tmp_path}/leases.db") as store:
        stamp("leased", store.acquire("loop:leased", "a", 60_000))
        store.release("loop:leased", "a")
        with pytest.raises(ExecutionOwnershipError):
            stamp("leased", 1)


def test_a_reader_never_sees_half_a_stamp(tmp_path):
    def stamp(times):
        for token in range(times):
            leaseproof.stamp_executor_heartbeat(
                tmp_path, "a", holder="h" * 20_000, fencing_token=token + times
            )

    stamp(1)
    writer = threading.Thread(target=stamp, args=(30,))
    writer.start()
    while writer.is_alive():
        assert leaseproof.read_executor_heartbeat(tmp_path, "a")


IDS = st.text("aA.:/\\%~2f\0é", min_size=1, max_size=4) | st.text("a/", min_size=150, max_size=500)


@given(st.lists(IDS, min_size=2, max_size=30, unique=True))
def test_distinct_ids_share_no_path_and_stay_in_the_root(ids):
    names = [folder_name(each) for each in ids]
    assert len({name.lower() for name in names}) == len(ids)
    for name in names:
        assert len(name) <= 255 and name[0] != "." and not set(name) & set("/\\\0:")


@pytest.mark.parametrize("k", [-1, float("nan"), float("inf"), True])
def test_a_meaningless_k_is_refused(tmp_path, k):
    with pytest.raises(ValueError, match="k must be"):
        leaseproof.loop_attendance(tmp_path, leaseproof.Loop("a"), k=k)


@pytest.mark.parametrize("stamped_at", [1_000_000, 9_000_000])
def test_a_paused_reader_raises_no_alarm(tmp_path, monkeypatch, stamped_at):
    leaseproof.stamp_executor_heartbeat(tmp_path, "a", holder="h", fencing_token=1, at=stamped_at)
    monkeypatch.setattr(
        "leaseproof.supervisor.stamps.wall_ms", iter([1_000_000, 9_000_000]).__next__
    )
    assert (
        leaseproof.loop_attendance(tmp_path, leaseproof.Loop("a", auto_tick=True), {}) == "attended"
    )


def test_each_spelling_of_a_loop_reads_alike(tmp_path):
    loop = leaseproof.add_loop(tmp_path, "a", tick_ms=1000)
    leaseproof.stamp_executor_heartbeat(tmp_path, "a", holder="h", fencing_token=1, at=0)
    for form in (
        json.loads((tmp_path / "loops/a/loop.json").read_text()),
        dataclasses.asdict(loop),
        {"ID": "a", "Status": "active", "Policy": {"auto-tick": True, "TickMS": 1000}},
    ):
        readings = [leaseproof.loop_attendance(tmp_path, form, {}, now) for now in (3000, 3001)]
        assert readings == ["attended", "unattended"]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"status": "Active"}, "Active"),
        ({"status": "waiting_agent"}, "waiting_agent"),
        ({"policy": {"autoTick": "true"}}, "auto_tick"),
        ({"policy": {"autoTick": True, "tickMs": "5s"}}, "tick_ms"),
        ({"policy": {"autoTick": True, "tickSeconds": 5}}, "tickseconds"),
        ({"policy": {"autoTik": True}}, "autotik"),
        ({"policy": {"autoTick": True, "auto_tick": False}}, "two values"),
    ],
)
def test_a_loop_in_doubt_is_refused_by_name(tmp_path, changes, named):
    leaseproof.add_loop(tmp_path, "a")
    path = tmp_path / "loops/a/loop.json"
    record = json.loads(path.read_text()) | changes
    with pytest.raises(ValueError, match=named):
        leaseproof.loop_attendance(tmp_path, record)
    path.write_text(json.dumps(record))
    assert named in leaseproof.run_supervisor_beat(tmp_path, env={}).errored[0].error


def test_a_word_for_auto_tick_does_not_pause_a_loop(tmp_path):
    with pytest.raises(leaseproof.LoopRegistryError, match="auto_tick"):
        leaseproof.add_loop(tmp_path, "a", auto_tick="true")
    leaseproof.add_loop(tmp_path, "a")
    with pytest.raises(leaseproof.LoopRegistryError, match="auto_tick"):
        leaseproof.update_loop(tmp_path, "a", auto_tick=1)


@pytest.mark.parametrize("clock", [time.time, time.time_ns])
def test_a_time_in_another_unit_is_refused(tmp_path, clock):
    with pytest.raises(ValueError, match="seconds"):
        leaseproof.stamp_executor_heartbeat(tmp_path, "a", holder="h", fencing_token=1, at=clock())
    with pytest.raises(ValueError, match="seconds"):
        leaseproof.loop_attendance(tmp_path, leaseproof.Loop("a"), now=clock())
