"""Entering a hold on a store that cannot yet tell whether the lease is free, or is unsafe."""

from leaseproof import (
    LeaseHeldError,
    LeaseInDoubtError,
    UnsafeStoreError,
    resolve_heartbeat_timing,
)
from leaseproof_proofs.conformance.simulation.process import Process
from leaseproof_proofs.conformance.simulation.workers import ThreadWorker
from leaseproof_proofs.conformance.trial import Trial

_TIMING = resolve_heartbeat_timing(60_000, attempt_timeout_ms=5000)
_POLLS_MS = (5, 10, 20, 40, 80, 160, 250, 250)
_LAST_POLL_MS, _MOST_OVERTIME_MS = 250, 1000


def run(trial: Trial) -> None:
    trial.now = 100
    process, wait_ms = Process(trial.clock, []), trial.pick(0, 30, 100_000)
    wait_ends_ms = trial.now + wait_ms
    worker = ThreadWorker(process, process.hold("job", _TIMING, wait_ms=wait_ms))

    def answer(reply: object) -> None:
        trial.note(f"the store answers: {reply!r}")
        process.sent[-1].answer(reply)
        worker.run()

    try:
        for poll_ms in _POLLS_MS[: trial.pick(1, 4, 8)]:
            answer(LeaseInDoubtError("MISSION_OWNED"))
            trial.expect("the hold is", worker.stage, "entering")
            trial.expect_timer(process, trial.now + poll_ms)
            wait_ends_ms = max(wait_ends_ms, trial.now + _LAST_POLL_MS)
            trial.now += poll_ms
            trial.fire(process)
            silence_ms = trial.now + _TIMING.attempt_timeout_ms
            last_ms = wait_ends_ms + _MOST_OVERTIME_MS
            trial.expect_timer(process, min(silence_ms, last_ms) if wait_ms else silence_ms)
        if trial.one_in(2):
            answer(7)
            return trial.expect("the token", worker.lease and worker.lease.token, 7)
        refusal = trial.pick(UnsafeStoreError("it evicts"), LeaseHeldError("MISSION_OWNED"))
        if isinstance(refusal, LeaseHeldError):
            trial.now = wait_ends_ms
        answer(refusal)
        if not process.sent[-1].done():  # the release of an acquire that may have landed
            answer(False)
        return trial.expect("the error", worker.error, refusal)
    finally:
        process.kill()
