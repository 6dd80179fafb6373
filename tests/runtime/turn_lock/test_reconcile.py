import asyncio
import json
import math
import sqlite3
import threading
import time
from concurrent.futures import Future

import pytest

from leaseproof import reconcile_stale_turn_lock, reconcile_stale_turn_lock_async
from leaseproof.system.caller import Caller, complete
from leaseproof.turn_lock import reconcile as policy_shell
from leaseproof_proofs.conformance.simulation.process import Process, VirtualClock, VirtualTime
from support import case_id, vectors

GRACES = {"grace_ms": 300_000, "terminal_grace_ms": 60_000}
RUNNING, LIVE = {"status": "running"}, {"reachable": True, "terminal": False}


def answer_of(probe):
    extra = {k: v for k, v in probe.items() if k in ("state", "reason", "diagnostics")}
    match probe["outcome"]:
        case "throw":
            raise OSError(probe["message"])
        case "live" | "terminal" as outcome:
            return {"reachable": True, "terminal": outcome == "terminal", **extra}
        case "unreachable":
            return {"reachable": False, **extra}
    return {"status": probe["outcome"].replace("_", "-"), **extra}


def run(given, form):
    now = [given["lock_started_at"] + given["lock_age_ms"]]
    seen = {"release_called": False, "fence_observed_at": None, "log_lines": 0}
    seen |= {"sandbox_probed": False, "session_probed": False}

    def as_form(function):
        async def later(*arguments):
            return function(*arguments)

        return function if form == "sync" else later

    def probe(name):
        def ask():
            seen[f"{name}_probed"] = True
            now[0] += given[name]["duration_ms"]
            return answer_of(given[name])

        return as_form(ask)

    def release(fence):
        seen.update(release_called=True, fence_observed_at=fence.observed_at)
        if given["release_result"] == "throw":
            raise ConnectionError
        return given["release_result"]

    options = {
        "lock_started_at": given["lock_started_at"],
        "probe_sandbox": probe("sandbox"),
        "probe_session": probe("session"),
        "release": as_form(release),
        "log": lambda *_: seen.update(log_lines=seen["log_lines"] + 1),
        "now": lambda: now[0],
        **{key: given[key] for key in GRACES},
    }
    try:
        if form == "task":
            result = asyncio.run(reconcile_stale_turn_lock_async(**options))
        else:
            result = reconcile_stale_turn_lock(**options)
    except ConnectionError:
        return seen | {"released": None, "diagnostics": None, "raised": True}
    return seen | {"released": result.released, "diagnostics": result.diagnostics, "raised": False}


@pytest.mark.parametrize("form", ["sync", "async", "task"])
@pytest.mark.parametrize("case", vectors("reconcile")["cases"], ids=case_id)
def test_reconcile(case, form):
    given, expected, defect = case["input"], dict(case["expected"]), case.get("defect")
    if defect == "tl-nan":
        with pytest.raises(ValueError, match="grace_ms"):
            run(given, form)
        return
    outcome = run(given, form)
    if defect in ("tl-late-fence", "tl-inherited-age"):
        # The age and the fence are those from before any probe.
        terminal = outcome["diagnostics"].get("session_terminal")
        key = "terminal_grace_ms" if terminal else "grace_ms"
        stale = given["lock_age_ms"] >= (GRACES[key] if given[key] is None else given[key])
        began = given["lock_started_at"] + given["lock_age_ms"]
        assert outcome["diagnostics"]["lock_age_ms"] == given["lock_age_ms"]
        assert outcome["fence_observed_at"] == (began if stale else None)
        return
    if defect == "tl-diagnostics":
        terminal = given["session"]["outcome"] == "terminal"
        truth = {"sandbox_reachable": True, "session_terminal": terminal}
        expected["diagnostics"] = expected["diagnostics"] | truth
    if expected["released"]:
        expected["log_lines"] = 1
    assert outcome == expected


def reconcile(function=reconcile_stale_turn_lock, **changes):
    options = {
        "lock_started_at": 0,
        "probe_sandbox": lambda: RUNNING,
        "probe_session": lambda: LIVE,
        "release": lambda _: True,
    }
    return function(**options | changes)


def test_a_silent_probe_times_out():
    never = threading.Event()
    result = reconcile(probe_session=never.wait, probe_timeout_ms=20)
    never.set()
    assert result.diagnostics["unreachable_reason"] == "SESSION_PROBE_FAILED"


def test_a_pause_of_the_reconciler_fails_no_probe():
    virtual, answer, results = VirtualTime(), Future(), []
    process = Process(VirtualClock(virtual), [])
    options = {
        "lock_started_at": 0,
        "probe_sandbox": lambda: RUNNING,
        "probe_session": lambda: process.wait(answer),
        "release": lambda _: True,
    }
    process.spawn(
        lambda: results.append(complete(policy_shell.reconcile(Caller(process), options)))
    )
    virtual.now_ms += 3_600_000
    while due := process.due_timers():
        due[0].clear()
        due[0].callback()
        process.settle()
    answer.set_result(LIVE)
    process.settle()
    assert results[0].diagnostics["session_terminal"] is False


def test_a_silent_async_probe_is_cancelled():
    async def main():
        cancelled = asyncio.Event()

        async def probe():
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        result = await reconcile(
            reconcile_stale_turn_lock_async, probe_sandbox=probe, probe_timeout_ms=200
        )
        await asyncio.wait_for(cancelled.wait(), 20)
        return result.diagnostics["unreachable_reason"]

    assert asyncio.run(main()) == "SANDBOX_PROBE_FAILED"


def test_with_no_timeout_a_probe_runs_on_the_callers_thread():
    threads = []
    reconcile(
        probe_sandbox=lambda: threads.append(threading.current_thread()) or RUNNING,
        probe_timeout_ms=math.inf,
    )
    assert threads == [threading.current_thread()]


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"lock_started_at": math.nan}, ValueError),
        ({"now": lambda: math.nan}, ValueError),
        ({"lock_started_at": time.time()}, ValueError),
        ({"lock_started_at": time.time(), "now": lambda: time.time() * 1000}, ValueError),
        ({"lock_started_at": time.time(), "now": time.time}, ValueError),
        ({"lock_started_at": time.time() * 1000, "now": time.time_ns}, ValueError),
        ({"lock_started_at": time.time_ns()}, ValueError),
        ({"lock_started_at": time.monotonic() * 1000}, ValueError),
        ({"lock_started_at": "2027-01-05T10:00:00Z"}, ValueError),
        ({"probe_session": lambda session_id: LIVE}, TypeError),
        ({"probe_sandbox": lambda: {"status": "absent"}, "probe_session": None}, TypeError),
        ({"probe_session": lambda: LIVE | {"diagnostics": "fine"}}, TypeError),
        ({"grace_ms": -1}, ValueError),
        ({"grace": 1}, TypeError),
        ({"probe_sandbox": RUNNING}, TypeError),
        ({"probe_sandbox": lambda: None}, TypeError),
        ({"probe_sandbox": lambda: {"status": "Running"}}, TypeError),
        ({"probe_session": lambda: {"reachable": True}}, TypeError),
        ({"probe_session": lambda: {"reachable": True, "terminal": "false"}}, TypeError),
    ],
)
def test_a_mistake_raises_and_releases_nothing(changes, error):
    with pytest.raises(error):
        reconcile(release=lambda _: pytest.fail("released"), **changes)


def raising(error, form):
    def probe():
        raise error

    async def later():
        probe()

    return later if form == "async" else probe


@pytest.mark.parametrize("form", ["sync", "async"])
@pytest.mark.parametrize("timeout_ms", [10_000, math.inf])
@pytest.mark.parametrize(
    "error",
    [
        *(kind("oops") for kind in (TypeError, AttributeError, NameError, KeyError, ValueError)),
        *(kind("oops") for kind in (ImportError, AssertionError, NotImplementedError, SystemExit)),
        sqlite3.ProgrammingError("made in another thread"),
        RuntimeError("Event loop is closed"),
        ExceptionGroup("tasks", [OSError(), TypeError()]),
    ],
    ids=repr,
)
def test_a_bug_in_a_probe_reaches_the_caller(error, timeout_ms, form):
    with pytest.raises(type(error)):
        reconcile(
            probe_session=raising(error, form),
            probe_timeout_ms=timeout_ms,
            release=lambda _: pytest.fail("released"),
        )


@pytest.mark.parametrize(
    "error",
    [
        ConnectionResetError(),
        Exception("503"),
        RuntimeError("the sandbox is gone"),
        json.JSONDecodeError("a proxy's error page", "<", 0),
        type("NotFound", (KeyError,), {})(),
        ExceptionGroup("tasks", [OSError()]),
    ],
    ids=repr,
)
def test_a_failure_of_a_probe_counts_as_unreachable(error):
    assert reconcile(probe_session=raising(error, "sync")).released


def test_an_async_probe_that_belongs_to_another_loop_releases_nothing():
    async def probe():
        await other.create_future()

    other = asyncio.new_event_loop()
    with pytest.raises(RuntimeError, match="different loop"):
        reconcile(probe_session=probe, release=lambda _: pytest.fail("released"))
    other.close()


def test_an_async_probe_is_not_starved_by_the_blocking_form():
    async def probe():
        return RUNNING

    async def main():
        with pytest.raises(RuntimeError, match="async form"):
            reconcile(probe_sandbox=probe)
        return reconcile().released

    assert asyncio.run(main()) is False


def test_the_fence_names_the_judged_lock_and_the_log_has_the_context(caplog):
    fences = []
    reconcile(
        probe_sandbox=lambda: {"status": "absent"},
        lock_token="mine",
        release=lambda fence: fences.append(fence) or True,
        context={"thread": "t-7"},
    )
    assert (fences[0].lock_token, fences[0].lock_started_at) == ("mine", 0)
    assert "released a stale turn lock" in caplog.text and "t-7" in caplog.text


def test_a_failing_log_does_not_hide_a_release():
    assert reconcile(probe_sandbox=lambda: {"status": "absent"}, log=lambda *_: 1 / 0).released
