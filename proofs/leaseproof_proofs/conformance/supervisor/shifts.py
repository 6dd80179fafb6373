"""One loop in one beat: what is sent, when the supervisor wakes, and what it reports."""

import math
import threading
from concurrent.futures import Future

from leaseproof import LeaseHeldError, LoopSupervisorOptions, StoreError, SupervisorBeatSummary
from leaseproof.stores.requests import Release
from leaseproof.supervisor.beats import Supervisor
from leaseproof.system.caller import Caller, complete
from leaseproof_proofs.conformance.simulation.process import Message, Process
from leaseproof_proofs.conformance.supervisor.binding import register
from leaseproof_proofs.conformance.trial import Trial

_LOOP = "loop"
_TIMEOUT_MS = 10
# For each margin between the timeout and the lease: a third of it, and at least 1 ms.
_RENEWAL_EVERY_MS = {2: 1, 6: 2, 13: 4}


class _Run:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._margin_ms = trial.pick(*_RENEWAL_EVERY_MS)
        self._deadline = trial.now + _TIMEOUT_MS
        self._env: dict[str, str] = {}
        self._tick: Future[None] = Future()
        self._signals: list[threading.Event] = []
        self._summaries: list[SupervisorBeatSummary] = []
        self._requests = ["Acquire"]
        self._report: tuple[str, str] | None = None
        """The summary's list that names the loop, and words that its error must have."""
        self._ticks = 0
        self._stopped = False
        self.host, self._store = Process(trial.clock, []), Process(trial.clock, [])
        root = trial.place.folder / "shifts"
        if not root.exists():
            register(root, _LOOP, 1000)
        options: LoopSupervisorOptions = {
            "lease_ms": _TIMEOUT_MS + self._margin_ms,
            "tick_timeout_ms": _TIMEOUT_MS,
            "env": self._env,
            "run_tick_fn": self._run_tick,
        }
        trial.note(f"a beat begins, with a margin of {self._margin_ms} ms")
        real = Supervisor(root, Caller(self.host), options, lambda _: self._store)
        self.host.spawn(lambda: self._summaries.append(complete(real.beat_once())))

    def ask(self) -> None:
        trial, acquire = self._trial, self._store.sent[0]
        self._idle_until(self._deadline)
        if trial.one_in(3):
            trial.go_near(self._deadline)
        late = trial.now >= self._deadline
        reply = trial.pick(*[1] * 5, LeaseHeldError("MISSION_OWNED"), StoreError("it is down"))
        paused = trial.one_in(5)
        if paused:
            trial.note("the kill-switch is thrown")
            self._env["H2A_LOOP_AUTOTICK_OFF"] = "1"
        if late and trial.one_in(2):
            trial.fire(self.host)
            self._walk_away("did not grant")
            self._answer(acquire, reply)
            return self._end()
        self._answer(acquire, reply)
        if isinstance(reply, LeaseHeldError):
            self._report = "skipped_locked", ""
        elif isinstance(reply, StoreError) or late:
            self._walk_away("it is down" if isinstance(reply, StoreError) else "did not grant")
        elif paused:
            self._release("Release", ("nowhere", ""))
        else:
            self._ticks = 1
            self._work()
        return self._end()

    def _work(self) -> None:
        trial = self._trial
        self._idle_until(self._deadline)
        if trial.one_in(2):
            trial.go_near(self._deadline)
        late, failing = trial.now >= self._deadline, trial.one_in(3)
        if late and trial.one_in(2):
            self._report, self._stopped = ("errored", "timed out"), True
            for _ in range(trial.pick(1, 3)):
                trial.fire(self.host)
                self._requests.append("Renew")
                next_ms = trial.now + _RENEWAL_EVERY_MS[self._margin_ms]
                self._idle_until(next_ms)
                self._signals[0].clear()  # told again, a task would be cancelled in its clean-up
                self._stopped = False
                trial.now = next_ms + trial.pick(0, 1)
        trial.note(f"the tick {'fails' if failing else 'returns'}")
        if failing:
            self._tick.set_exception(OSError("the tick broke"))
        else:
            self._tick.set_result(None)
        self.host.settle()
        if late:
            self._walk_away("timed out")
        elif failing:
            self._release("Release", ("errored", "the tick broke"))
        else:
            self._release("Release with a stamp", ("ticked", ""))

    def _release(self, request: str, report: tuple[str, str]) -> None:
        """The beat waits for the reply, but not past the lease's end."""
        trial, lease_ends = self._trial, self._deadline + self._margin_ms
        self._requests.append(request)
        self._idle_until(lease_ends)
        if trial.one_in(2):
            trial.now = lease_ends
            trial.fire(self.host)
        else:
            self._answer(self._store.sent[-1], True)
        self._report = report

    def _walk_away(self, why: str) -> None:
        self._requests.append("Release")
        self._report = "errored", why
        self._compare(math.inf)

    def _end(self) -> None:
        self._compare(math.inf)
        for message in self._store.sent:
            if not message.done():
                self._answer(message, None)
        self._compare(math.inf)

    def _idle_until(self, due_ms: float) -> None:
        self._compare(due_ms)
        if self._trial.one_in(4):
            self._trial.fire(self.host)  # early
            self._compare(due_ms)

    def _compare(self, due_ms: float) -> None:
        trial = self._trial
        trial.expect("requests", list(map(_kind, self._store.sent)), self._requests)
        stopped = [signal.is_set() for signal in self._signals]
        trial.expect("ticks", len(stopped), self._ticks)
        if not self._tick.done():
            trial.expect("told to stop", any(stopped), self._stopped)
        trial.expect_timer(self.host, due_ms)
        trial.expect("the beat has ended", bool(self._summaries), bool(self._report))
        if self._report:
            (where, words), summary = self._report, self._summaries[0]
            real = {
                "ticked": summary.ticked,
                "skipped_locked": summary.skipped_locked,
                "errored": [name if words in why else why for name, why in summary.errored],
            }
            trial.expect("the summary", real, {key: [_LOOP] * (key == where) for key in real})

    def _run_tick(self, root: object, loop_id: str, signal: threading.Event) -> None:
        self._signals.append(signal)
        self.host.wait(self._tick)

    def _answer(self, message: Message, reply: object) -> None:
        self._trial.note(f"{_kind(message)} gets {reply!r}")
        message.answer(reply)
        self.host.settle()


def _kind(message: Message) -> str:
    stamps = isinstance(message.request, Release) and message.request.last_act is not None
    return type(message.request).__name__ + " with a stamp" * stamps


def run(trial: Trial) -> None:
    trial.now = 100
    beat = _Run(trial)
    try:
        beat.ask()
    finally:
        beat.host.kill()
