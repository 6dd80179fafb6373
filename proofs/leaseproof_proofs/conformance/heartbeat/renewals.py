"""A heartbeat over a store of the user's: when it renews, what it counts and why it gives up."""

import math
from concurrent.futures import Future

from leaseproof import (
    ExecutionHeartbeat,
    ExecutionOwnershipError,
    HeartbeatAuthorityLossInfo,
    HeartbeatTelemetry,
    resolve_heartbeat_timing,
)
from leaseproof import HeartbeatAuthorityLossReason as Reason
from leaseproof.system.futures import uncancellable
from leaseproof.timing.heartbeat import Pace
from leaseproof_proofs.conformance.simulation.process import Process
from leaseproof_proofs.conformance.trial import Trial

_MOST_STEPS = 30
_STEPS_AFTER_THE_END = 3
_LEASE_ID, _TOKEN = "the lease", 7
_DEFINITE = ("STALE_EXECUTION_OWNER", "LEASE_NOT_FOUND", "LEASE_EXPIRED")


class _Promise:
    """What the heartbeat must have done so far."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        pick = trial.pick
        self.lease, self.interval, self.margin = pick(20, 30), pick(3, 8), pick(0, 4)
        self.retry, self.timeout = pick(1, 2), pick(2, 5, math.inf)
        self.pace: Pace = pick("sent", "settled")
        self.max_hold = pick(None, None, 12, 35)
        self.active = self.in_flight = False
        self.expiry: float = 0
        self.next_ms = self.hold_ends = math.inf
        self.sent: list[float] = []
        self.confirmed: list[float] = []
        self.failures = 0
        self.last_error: str | None = None
        self.loss: tuple[Reason, float, dict[str, object]] | None = None
        self.mentions: dict[str, bool] = {}

    @property
    def deadline(self) -> float:
        return min(self.expiry - self.margin, self.hold_ends) if self.active else math.inf

    def start(self, expiry: float) -> None:
        now = self._trial.now
        self.active, self.expiry = True, min(expiry, now + self.lease)
        self.hold_ends = now + (self.max_hold or math.inf)
        self.next_ms = self.expiry - self.lease + self.interval

    def stop(self) -> None:
        self.active, self.in_flight, self.next_ms = False, False, math.inf

    def look_at_the_clock(self) -> None:
        now = self._trial.now
        if now >= self.deadline:
            over = self.deadline == self.hold_ends
            self.mentions = {"maximum hold": over, "last error": bool(self.last_error and not over)}
            left = self.expiry - now
            self.lose(Reason.HEARTBEAT_LEASE_EXPIRING, remaining_ms=left, expires_at_ms=self.expiry)
        elif now >= self.next_ms and self.in_flight:
            self.fail(f"no reply within {self.timeout} ms")
        elif now >= self.next_ms:
            self.sent.append(now)
            self.in_flight, self.next_ms = True, now + self.timeout

    def confirm(self, expiry: float) -> None:
        if self._trial.now >= self.deadline:
            self.look_at_the_clock()
            return
        self.expiry, self.last_error = min(expiry, self.sent[-1] + self.lease), None
        self.confirmed.append(self.sent[-1])
        self._rest(self.interval)

    def fail(self, error: str) -> None:
        self.failures, self.last_error = self.failures + 1, error
        if (left := self.expiry - self._trial.now) <= self.margin:
            self.lose(Reason.HEARTBEAT_RENEWAL_FAILED, remaining_ms=left, last_error=error)
        else:
            self._rest(self.retry)

    def lose(self, reason: Reason, **detail: object) -> None:
        if self.active:
            self.loss = reason, self._trial.now, detail
            self.stop()

    def telemetry(self) -> HeartbeatTelemetry:
        return HeartbeatTelemetry(
            heartbeat_active=self.active,
            heartbeat_interval_ms=self.interval,
            last_renewal_at=self.confirmed[-1] if self.confirmed else None,
            lease_expires_at=self.expiry,
            renewal_count=len(self.confirmed),
            renewal_failure_count=self.failures,
            last_renewal_error=self.last_error,
            authority_lost=self.loss is not None,
            authority_lost_at=self.loss[1] if self.loss else None,
            authority_lost_reason=self.loss[0] if self.loss else None,
        )

    def _rest(self, wait_ms: int) -> None:
        self.in_flight = False
        self.next_ms = wait_ms + (self._trial.now if self.pace == "settled" else self.sent[-1])
        self.look_at_the_clock()


class _Run:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.promise = p = _Promise(trial)
        self._process = Process(trial.clock, [])
        self._calls: list[tuple[float, Future[float]]] = []
        self._losses: list[HeartbeatAuthorityLossInfo] = []
        timing = resolve_heartbeat_timing(
            p.lease,
            p.interval,
            p.margin,
            retry_interval_ms=p.retry,
            attempt_timeout_ms=p.timeout,
            pace=p.pace,
        )
        trial.note(f"{timing}, maximum hold {p.max_hold}")
        self.heartbeat = ExecutionHeartbeat(
            mission_id="mission",
            lease_id=_LEASE_ID,
            fencing_token=_TOKEN,
            timing=timing,
            renew=self._renew,
            on_authority_lost=self._losses.append,
            now=trial.clock,
            schedule=self._process.schedule,
            max_hold_ms=p.max_hold,
        )

    def step(self) -> None:
        trial, promise = self._trial, self.promise
        if trial.one_in(10):
            trial.go_near(trial.now, promise.deadline)
        elif trial.one_in(2) and promise.active:
            trial.go_near(min(promise.next_ms, promise.deadline))
        unanswered = [reply for _, reply in self._calls if not reply.done()]
        if trial.one_in(30):
            self._end()
        elif unanswered and trial.one_in(2):
            self._answer(trial.pick(unanswered[-1], trial.pick(*unanswered)))
        else:
            if trial.one_in(3):
                trial.note("poll()")
                self.heartbeat.poll()
            else:
                trial.fire(self._process)
            promise.look_at_the_clock()
        self.compare()

    def compare(self) -> None:
        trial, promise = self._trial, self.promise
        trial.expect("renewals were sent at", [at for at, _ in self._calls], promise.sent)
        trial.expect("telemetry()", self.heartbeat.telemetry(), promise.telemetry())
        losses = [(each.reason, each.at_ms, each.detail) for each in self._losses]
        trial.expect("losses", losses, [promise.loss] if promise.loss else [])
        mentions = {words: words in self._losses[0].message for words in promise.mentions}
        trial.expect("the loss mentions", mentions, promise.mentions)
        left_ms = max(0, promise.deadline - trial.now) if promise.active else 0
        trial.expect("remaining_ms()", self.heartbeat.remaining_ms(), left_ms)
        trial.expect_timer(self._process, min(promise.next_ms, promise.deadline))

    def _renew(self, now: float) -> Future[float]:
        self._calls.append((now, uncancellable()))
        return self._calls[-1][1]

    def _end(self) -> None:
        if self._trial.one_in(2):
            self._trial.note("stop()")
            self.heartbeat.stop()
            self.promise.stop()
        else:
            self._trial.note("give_up()")
            self.heartbeat.give_up("enough")
            self.promise.lose(Reason.HEARTBEAT_LEASE_EXPIRING)

    def _answer(self, reply: Future[float]) -> None:
        trial, promise = self._trial, self.promise
        heard = promise.in_flight and reply is self._calls[-1][1]
        code = trial.pick(*_DEFINITE) if trial.one_in(10) else trial.pick("LOCK_TIMEOUT", "", "")
        trial.note(f"{'the' if heard else 'an abandoned'} attempt gets {code or 'an expiry'}")
        if not code:
            expiry = trial.now + promise.lease + trial.pick(-6, 0, 6)
            reply.set_result(expiry)
            if heard:
                promise.confirm(expiry)
            return
        reply.set_exception(ExecutionOwnershipError(code))
        if heard and code in _DEFINITE:
            reason = Reason.EXECUTION_AUTHORITY_LOST
            promise.lose(reason, lease_id=_LEASE_ID, fencing_token=_TOKEN, error_code=code)
        elif heard:
            promise.fail(code)


def run(trial: Trial) -> None:
    trial.now = 100
    running = _Run(trial)
    promise, heartbeat = running.promise, running.heartbeat
    heartbeat.poll()  # nothing is due before the start
    running.compare()
    expiry = trial.now + promise.lease + trial.pick(-5, 0, 5)
    trial.note(f"start({expiry})")
    heartbeat.start(expiry)
    promise.start(expiry)
    for _ in range(_MOST_STEPS):
        if promise.active:
            heartbeat.start(expiry + promise.lease)  # does nothing while it runs
            running.step()
    for _ in range(0 if promise.active else _STEPS_AFTER_THE_END):
        running.step()
        trial.expect_raised(Exception, lambda: heartbeat.start(trial.now + promise.lease))
