"""Entering a hold: how often it asks, and that its wait ends neither early nor late."""

import math

from leaseproof import (
    ExecutionOwnershipError,
    LeaseHeldError,
    StoreError,
    resolve_heartbeat_timing,
)
from leaseproof.stores.requests import Acquire, Release
from leaseproof_proofs.conformance.simulation.process import Message, Process
from leaseproof_proofs.conformance.simulation.workers import ThreadWorker
from leaseproof_proofs.conformance.trial import Trial

_POLLS_MS = (5, 10, 20, 40, 80, 160, 250, 250, 250, 250)
_FAILURES_TO_GIVE_UP = 3
_MOST_OVERTIME_MS = 1000
_LEASE_MS, _INTERVAL_MS, _MARGIN_MS = 6000, 2000, 1000
_TOKEN = 7


class _Run:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._retry_ms, self._timeout_ms = trial.pick(15, 400), trial.pick(50, 1500, math.inf)
        wait_ms = trial.pick(0, 0, 30, 100, 1500, math.inf)
        self._wait_ends = trial.now + wait_ms
        overtime_ms = min(self._timeout_ms, _MOST_OVERTIME_MS) if wait_ms else math.inf
        self._last_moment = self._wait_ends + overtime_ms
        self._attempts = self._failures = 0
        self._may_be_granted = False
        self._usual = trial.pick("held", "held", "error", "silence")
        timing = resolve_heartbeat_timing(
            _LEASE_MS,
            _INTERVAL_MS,
            _MARGIN_MS,
            retry_interval_ms=self._retry_ms,
            attempt_timeout_ms=self._timeout_ms,
        )
        trial.note(f"{timing}, wait {wait_ms} ms")
        self.process = Process(trial.clock, [])
        self._worker = ThreadWorker(self.process, self.process.hold("job", timing, wait_ms=wait_ms))

    def follow(self) -> None:
        trial = self._trial
        for poll_ms in _POLLS_MS:
            self._attempts += 1
            sent_ms = trial.now
            gives_up_ms = min(sent_ms + self._timeout_ms, self._last_moment)
            self._idle_until(gives_up_ms)
            if trial.one_in(25):
                self._may_be_granted = True
                break
            fate, error = self._settle(self._acquires()[-1], gives_up_ms)
            self._may_be_granted |= fate != "held"
            if fate == "grant" and trial.now < sent_ms + _LEASE_MS - _MARGIN_MS:
                return self._hold(sent_ms)
            self._failures += fate != "held"
            if self._is_final(fate):
                return self._fail(fate, error)
            next_ms = trial.now + min(poll_ms, self._retry_ms)
            next_ms = min(next_ms, self._wait_ends) if trial.now < self._wait_ends else next_ms
            self._idle_until(next_ms)
            if self._attempts == len(_POLLS_MS) or trial.one_in(25):
                break
            trial.now = next_ms + trial.pick(0, 0, 0, 3)
            trial.fire(self.process)
        trial.note("the acquire is interrupted")
        self._worker.run("interrupt")
        return self._leave()

    def _is_final(self, fate: str) -> bool:
        now = self._trial.now
        if fate == "held" or self._failures >= _FAILURES_TO_GIVE_UP:
            return now >= self._wait_ends
        return now >= self._last_moment

    def _idle_until(self, due_ms: float) -> None:
        """Neither an early timer nor the reply to an abandoned attempt changes anything."""
        trial = self._trial
        if trial.now < due_ms and trial.one_in(4):
            trial.fire(self.process)
        if trial.one_in(4):
            self._answer_abandoned(self._acquires()[: self._attempts - 1])
        trial.expect("attempts", len(self._acquires()), self._attempts)
        trial.expect("the hold is", self._worker.stage, "entering")
        trial.expect_timer(self.process, due_ms)

    def _settle(self, attempt: Message, gives_up_ms: float) -> tuple[str, Exception | None]:
        trial = self._trial
        fate = trial.pick("held", "error", "silence", "grant") if trial.one_in(3) else self._usual
        if fate == "silence" and gives_up_ms != math.inf:
            trial.now = max(trial.now, gives_up_ms)
            trial.fire(self.process)
            return fate, None
        if fate == "grant" and trial.one_in(2):  # the process was paused
            trial.go_near(attempt.sent_ms + _LEASE_MS - _MARGIN_MS)
        elif trial.one_in(12):
            trial.go_near(trial.now, self._wait_ends, self._last_moment)
        trial.note(f"the store answers: {fate}")
        error = LeaseHeldError("MISSION_OWNED") if fate == "held" else StoreError("it is down")
        self._answer(attempt, _TOKEN if fate == "grant" else error)
        return fate, None if fate == "grant" else error

    def _hold(self, sent_ms: float) -> None:
        trial, lease = self._trial, self._worker.lease
        left_ms = sent_ms + _LEASE_MS - _MARGIN_MS - trial.now
        trial.expect("the lease", lease and (lease.token, lease.remaining_ms()), (_TOKEN, left_ms))
        if trial.now < sent_ms + _INTERVAL_MS:
            trial.expect_timer(self.process, sent_ms + _INTERVAL_MS)
        self._worker.run("finish")
        self._leave()

    def _fail(self, fate: str, cause: Exception | None) -> None:
        self._leave()
        trial, error = self._trial, self._worker.error
        code = error.code if isinstance(error, ExecutionOwnershipError) else error
        trial.expect("the error", code, "MISSION_OWNED" if fate == "held" else "LOCK_TIMEOUT")
        if error and fate != "held":
            kind = type(cause) if cause else TimeoutError
            trial.expect("its cause", type(error.__cause__), kind)

    def _leave(self) -> None:
        trial, process = self._trial, self.process
        self._answer_abandoned(self._acquires())
        releases = [each for each in process.sent if isinstance(each.request, Release)]
        trial.expect("releases", len(releases), int(self._may_be_granted))
        for release in releases:
            self._answer(release, True)
        trial.expect("attempts", len(self._acquires()), self._attempts)
        trial.expect("the hold is", self._worker.stage, "left")
        trial.expect_timer(process, math.inf)

    def _acquires(self) -> list[Message]:
        return [each for each in self.process.sent if isinstance(each.request, Acquire)]

    def _answer_abandoned(self, attempts: list[Message]) -> None:
        for attempt in attempts:
            if not attempt.done():
                self._trial.note("an abandoned attempt is answered")
                self._answer(attempt, self._trial.pick(_TOKEN, LeaseHeldError("MISSION_OWNED")))

    def _answer(self, message: Message, reply: object) -> None:
        message.answer(reply)
        self._worker.run()


def run(trial: Trial) -> None:
    trial.now = 100
    waiting = _Run(trial)
    try:
        waiting.follow()
    finally:
        waiting.process.kill()
