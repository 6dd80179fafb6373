import dataclasses
import math
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

import leaseproof
from leaseproof import ExecutionAuthorityLostError, ExecutionOwnershipError
from support import FakeTime, case_id, vectors


@pytest.mark.parametrize("case", vectors("timing"), ids=case_id)
def test_timing(case):
    if case["expected"] == "invalid":
        with pytest.raises(ValueError, match=case["failed_rule"].split("_")[0]):
            leaseproof.resolve_heartbeat_timing(**case["input"])
    else:
        timing = leaseproof.resolve_heartbeat_timing(**case["input"])
        assert case["expected"].items() <= dataclasses.asdict(timing).items()


def thrown(error_type, code, message):
    error = Exception(message)
    match error_type:
        case "ownership_error":
            return ExecutionOwnershipError(code, message)
        case "lookalike_error":
            error = type("ExecutionOwnershipError", (Exception,), {})(message)
        case "wrapped_ownership_error":
            error.__cause__ = ExecutionOwnershipError(code, message)
        case "authority_lost_error":
            info = leaseproof.HeartbeatAuthorityLossInfo(code, message, 0)
            return ExecutionAuthorityLostError(info)
        case "plain_object":
            return {"code": code, "message": message}
        case "string" | "null":
            return message
    error.code = code
    return error


@pytest.mark.parametrize("case", vectors("classify"), ids=case_id)
def test_classify(case):
    assert leaseproof.classify_heartbeat_renewal_error(thrown(**case["input"])) == case["expected"]


def run_heartbeat(given):
    """With the original's retry cadence, under which its recorded times hold."""
    time = FakeTime(given["start_at"], given["timer_lag_ms"])
    timing = leaseproof.resolve_heartbeat_timing(
        **given["timing"],
        retry_interval_ms=given["timing"]["heartbeat_interval_ms"],
        attempt_timeout_ms=math.inf,
    )
    run = SimpleNamespace(calls=[], losses=[], refused_starts=0)
    script = iter(given["script"])

    def renew(now):
        run.calls.append(now)
        step, reply = next(script, {"outcome": "ok", "latency_ms": 0}), Future()
        reply.set_running_or_notify_cancel()

        def settle():
            if step["outcome"] == "ok":
                extension = step.get("extend_ms", timing.lease_duration_ms)
                reply.set_result({"expires_at_ms": now + extension})
            elif step["outcome"] == "error":
                reply.set_exception(OSError(step["message"]))
            else:
                reply.set_exception(ExecutionOwnershipError(step["code"], step["message"]))

        if step["outcome"] != "hang":
            time.at(now + step["latency_ms"], settle)
        return reply

    def on_loss(info):
        loss = {"reason": info.reason, "at_ms": info.at_ms, "detail": info.detail}
        run.losses.append(loss | {"delivered_at": time.now})

    heartbeat = leaseproof.ExecutionHeartbeat(
        mission_id="mission",
        lease_id="lease-1",
        fencing_token=7,
        timing=timing,
        now=time,
        schedule=time.schedule,
        renew=renew,
        on_authority_lost=on_loss,
    )

    def act(action):
        try:
            heartbeat.stop() if action["do"] == "stop" else heartbeat.start(action["expires_at"])
        except ExecutionAuthorityLostError:
            run.refused_starts += 1

    heartbeat.start(given["initial_expires_at"])
    for action in given["actions"]:
        time.at(action["at"], lambda action=action: act(action))
    time.run_until(given["run_until"])
    run.telemetry = dataclasses.asdict(heartbeat.telemetry())
    run.timers = [each for each in time.pending if each.rank]
    return run


def cases(*kinds):
    def kind(case):
        given = case["input"]
        spent = (
            given["start_at"] + given["timing"]["lease_duration_ms"] - given["initial_expires_at"]
        )
        return "slow launch" if spent > 0 else case.get("defect") or case.get("ours")

    chosen = [case for case in vectors("heartbeat") if kind(case) in kinds]
    UNTESTED.difference_update(map(case_id, chosen))
    return pytest.mark.parametrize("case", chosen, ids=case_id)


UNTESTED = set(map(case_id, vectors("heartbeat")))


@cases(None)
def test_heartbeat_as_recorded(case):
    run, expected = run_heartbeat(case["input"]), case["expected"]
    assert run.calls == expected["renew_calls"]
    assert run.losses == expected["losses"]
    assert run.telemetry == expected["telemetry"]
    assert bool(run.timers) == run.telemetry["heartbeat_active"]


@cases("hb-backdated")
def test_a_loss_is_stamped_when_it_is_learnt(case):
    run, [loss] = run_heartbeat(case["input"]), case["expected"]["losses"]
    assert run.calls == case["expected"]["renew_calls"]
    assert run.losses == [loss | {"at_ms": loss["delivered_at"]}]


@cases("hb-restart")
def test_a_lost_heartbeat_cannot_start_again(case):
    run = run_heartbeat(case["input"])
    assert run.refused_starts == 1
    assert run.calls == case["expected"]["renew_calls"][:1]
    assert run.losses == case["expected"]["losses"]
    assert not run.telemetry["heartbeat_active"]


@cases("hb-late-abort", "hb-no-watchdog", "the deadline timer fires first")
def test_the_loss_comes_at_the_deadline(case):
    given, run = case["input"], run_heartbeat(case["input"])
    lease, _, margin = given["timing"].values()
    expiry = given["initial_expires_at"]
    for sent, step in zip(case["expected"]["renew_calls"], given["script"], strict=False):
        if step["outcome"] == "ok" and sent + step["latency_ms"] < expiry - margin:
            expiry = sent + step.get("extend_ms", lease)
    deadline = expiry - margin
    assert run.calls == [sent for sent in case["expected"]["renew_calls"] if sent < deadline]
    assert [(each["reason"], each["at_ms"], each["delivered_at"]) for each in run.losses] == [
        ("HEARTBEAT_LEASE_EXPIRING", deadline, deadline)
    ]
    assert not run.timers


@cases("slow launch")
def test_the_first_renewal_allows_for_time_already_spent(case):
    given, run = case["input"], run_heartbeat(case["input"])
    lease, interval, margin = given["timing"].values()
    if given["initial_expires_at"] - margin <= given["start_at"]:
        assert (run.calls, [each["at_ms"] for each in run.losses]) == ([], [given["start_at"]])
    else:
        assert run.calls[0] == max(
            given["start_at"], given["initial_expires_at"] - lease + interval
        )
        assert not run.losses


def test_every_heartbeat_case_is_used():
    assert not UNTESTED
