"""Short runs with real processes, servers and time."""

import collections
import subprocess
import sys

import psutil
import pytest

from leaseproof_proofs.torture.plan import plan
from support import cli, cli_json, eventually

STORES = ["sqlite", "postgresql", "redis", "etcd"]


@pytest.fixture
def torture(start_server):
    def run(store, *options):
        if store != "sqlite":
            start_server(store).kill()  # skips, or fails, if it is not installed
        code, report, _ = cli_json("torture", "--store", store, *options)
        assert "error" not in report, report["error"]
        return code, report

    return run


@pytest.mark.parametrize("store", STORES)
def test_the_runtime_keeps_its_promises(torture, store):
    code, report = torture(store, "--faults", 12, "--seed", 1)
    assert report["violations"] == []
    # A machine that is loaded enough breaks the assumptions, and the run then says so.
    assert [doubt for doubt in report["doubts"] if "this machine stalled" not in doubt] == []
    assert code == (3 if report["doubts"] else 0)
    assert sum(count["injected"] for count in report["faults"].values()) == 12
    assert report["frozen_told_in_time"] > 0
    assert report["events_audited"] > 0
    assert report["stale_writes_tried"] > report["stale_writes_accepted"] == 0


@pytest.mark.parametrize("store", STORES)
def test_a_runtime_with_no_watchdog_is_caught(torture, store):
    code, report = torture(store, "--faults", 6, "--flaw", "no-watchdog")
    assert (code, report["verdict"]) == (1, "violated"), report["doubts"]
    assert report["frozen_told_late"] > 0


@pytest.mark.parametrize(
    ("flaw", "count"),
    [("short-lease", "overlaps_within"), ("unfenced-write", "stale_writes_accepted")],
)
def test_a_broken_store_is_caught(torture, flaw, count):
    code, report = torture("redis", "--faults", 11, "--flaw", flaw)
    assert code == 1
    assert report[count] > 0


def test_too_few_faults_give_no_verdict_and_the_logs_are_kept(tmp_path):
    code, out, _ = cli("torture", "--faults", 1, "--keep", tmp_path / "logs")
    assert code == 3
    assert "unknown: the store was never frozen; raise --faults" in out
    assert '"Injected"' in (tmp_path / "logs/journal.jsonl").read_text()
    assert list((tmp_path / "logs/events").iterdir())


def test_no_worker_outlives_a_run_that_is_killed(tmp_path):
    command = [sys.executable, "-m", "leaseproof", "torture", "--keep", tmp_path]
    with subprocess.Popen(command) as run:
        eventually(lambda: len(psutil.Process(run.pid).children(recursive=True)) > 5)
        _backup, _guardian, *started = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    eventually(lambda: not any(each.is_running() for each in started))


def test_bad_options_are_refused_before_anything_starts(tmp_path, monkeypatch):
    (tmp_path / "mine").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    for options, repair in [
        (["--flaw", "nothing"], "no-watchdog"),
        (["--keep", tmp_path], "is not empty"),
        (["--keep", tmp_path / "mine"], "cannot write"),
        (["--store", "etcd"], "apt-get install etcd-server"),
    ]:
        code, _, error = cli("torture", *options)
        assert (code, repair in error) == (2, True)


@pytest.mark.parametrize(("store", "kinds"), list(zip(STORES, [5, 12, 12, 13], strict=True)))
def test_a_seed_gives_one_plan_with_every_kind_of_fault(store, kinds):
    planned = plan(store, 30, seed=5)
    assert planned == plan(store, 30, seed=5) != plan(store, 30, seed=6)
    lanes = [planned.server, *planned.lanes]
    counts = collections.Counter(fault.kind for lane in lanes for fault in lane)
    assert (len(counts), counts.total()) == (kinds, 30)
