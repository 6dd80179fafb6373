"""Each answer of the probes at each edge of the graces: the release, diagnostics and log line."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from leaseproof import ReconcileStaleTurnLockResult, ReleaseFence, reconcile_stale_turn_lock
from leaseproof_proofs.conformance.trial import Trial

_STARTED_AT, _GRACE_MS, _TERMINAL_GRACE_MS = 5000, 300, 60
_RUNNING = {"status": "running"}
_SPOOFED = dict.fromkeys(
    (
        "lock_age_ms",
        "observed_at",
        "released",
        "terminal_release_grace_ms",
        "terminal_release_withheld",
        "force_released",
        "force_release_grace_ms",
        "force_release_withheld",
        "unreachable_reason",
        "sandbox_reachable",
        "session_terminal",
    ),
    "spoofed",
)


class _Sighting(NamedTuple):
    sandbox: object
    session: object
    """None if it must not be asked."""
    state: str
    facts: dict[str, object]


def _sightings() -> Iterator[_Sighting]:
    def unreachable(sandbox: object, session: object, reason: str, **facts: object) -> _Sighting:
        facts |= {"unreachable_reason": reason, "sandbox_reachable": False}
        return _Sighting(sandbox, session, "unreachable", facts)

    down, stopped = OSError("down"), {"status": "not-running", "state": "cold"}
    yield unreachable(down, None, "SANDBOX_PROBE_FAILED", unreachable_detail="down")
    yield unreachable({"status": "absent"}, None, "SANDBOX_ABSENT")
    yield unreachable({"status": "not_running"}, None, "SANDBOX_NOT_RUNNING")
    yield unreachable(stopped, None, "SANDBOX_NOT_RUNNING", sandbox_state="cold")
    yield unreachable(_RUNNING, down, "SESSION_PROBE_FAILED", unreachable_detail="down")
    yield unreachable(_RUNNING, {"reachable": False}, "SESSION_UNREACHABLE")
    explained = {"reachable": False, "reason": "502"}
    yield unreachable(_RUNNING, explained, "SESSION_UNREACHABLE", session_probe_error="502")
    for state, terminal in (("live", False), ("terminal", True)):
        answer = {"reachable": True, "terminal": terminal}
        facts: dict[str, object] = {"sandbox_reachable": True, "session_terminal": terminal}
        yield _Sighting(_RUNNING, answer, state, facts)
        chatty = {**answer, "diagnostics": {"turn": 3, **_SPOOFED}}
        yield _Sighting(_RUNNING, chatty, state, {"turn": 3, **facts})


def _promise(state: str, age_ms: int, lands: bool) -> tuple[bool, dict[str, object], str | None]:
    """Whether `release` is called, the policy's diagnostics, and words of the log line."""
    if state == "live":
        return False, {}, None
    said: dict[str, object] = {"lock_age_ms": age_ms}
    if state == "terminal":
        said["terminal_release_grace_ms"] = _TERMINAL_GRACE_MS
        if age_ms < _TERMINAL_GRACE_MS:
            said["terminal_release_withheld"] = "LOCK_WITHIN_TERMINAL_GRACE_PERIOD"
            return False, said, "too young"
        said |= {"released": lands, "observed_at": _STARTED_AT + age_ms}
        return True, said, "released" if lands else None
    said["force_release_grace_ms"] = _GRACE_MS
    if age_ms < _GRACE_MS:
        return False, said | {"force_release_withheld": "LOCK_WITHIN_GRACE_PERIOD"}, "too young"
    return True, said | {"force_released": lands}, "released" if lands else "did not land"


class _Reconciliation:
    def __init__(self, sandbox: object, session: object, age_ms: int, lands: bool) -> None:
        self.asked: list[object] = []
        self.fences: list[ReleaseFence] = []
        self.lines: list[str] = []
        self._lands = lands
        self.run: Callable[[], ReconcileStaleTurnLockResult] = partial(
            reconcile_stale_turn_lock,
            probe_sandbox=partial(self._probe, sandbox),
            probe_session=partial(self._probe, session),
            probe_timeout_ms=math.inf,
            lock_started_at=_STARTED_AT,
            lock_token="token",
            now=lambda: _STARTED_AT + age_ms,
            release=self._release,
            grace_ms=_GRACE_MS,
            terminal_grace_ms=_TERMINAL_GRACE_MS,
            log=lambda line, _: self.lines.append(line),
        )

    def _probe(self, answer: object) -> Any:
        self.asked.append(answer)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _release(self, fence: ReleaseFence) -> bool:
        self.fences.append(fence)
        return self._lands


def run(trial: Trial) -> None:
    ages = [grace + off for grace in (0, _TERMINAL_GRACE_MS, _GRACE_MS) for off in (-1, 0, 1)]
    for seen, age_ms, lands in itertools.product(_sightings(), ages, (True, False)):
        trial.begin_case(f"{seen.sandbox!r} and {seen.session!r:.60} at the age of {age_ms} ms")
        real = _Reconciliation(seen.sandbox, seen.session, age_ms, lands)
        result = real.run()
        releases, said, words = _promise(seen.state, age_ms, lands)
        fence = ReleaseFence(_STARTED_AT + age_ms, _STARTED_AT, "token")
        trial.expect("probes", len(real.asked), 1 if seen.session is None else 2)
        trial.expect("releases", real.fences, [fence] * releases)
        trial.expect("released", result.released, releases and lands)
        trial.expect("diagnostics", result.diagnostics, seen.facts | said)
        lines = [words if words and words in line else line for line in real.lines]
        trial.expect("the log", lines, [words] if words else [])

    # Read as "unreachable", an answer that makes no sense would release a live turn's lock.
    for probe, sandbox, session in (
        ("probe_sandbox", {"status": "asleep"}, {"reachable": False}),
        ("probe_session", _RUNNING, {"reachable": True}),
        ("probe_session", _RUNNING, {"reachable": True, "terminal": "no"}),
        ("probe_session", _RUNNING, {"reachable": True, "terminal": True, "diagnostics": [1]}),
    ):
        trial.begin_case(f"{sandbox!r} and {session!r}")
        text = trial.expect_raised(
            TypeError, _Reconciliation(sandbox, session, _GRACE_MS, True).run
        )
        trial.expect("the error names the probe", probe in text, True)
