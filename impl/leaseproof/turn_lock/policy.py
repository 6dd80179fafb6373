"""Whether a held lock is stale: what the probes said and the lock's age in, a verdict out.

1. The session is terminal: release, once the lock is past the terminal grace. Before that, the
   probe may be speaking of the previous turn.
2. The session is live: hold, always.
3. The session cannot be reached: release, once the lock is past the grace. Before that, its
   sandbox may still be starting.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

from leaseproof.errors import describe

Diagnostics = dict[str, object]


class StaleTurnLockSandboxProbeResult(TypedDict):
    """What `probe_sandbox` returns. The session is probed only if the sandbox is running."""

    status: Literal["running", "absent", "not-running"]
    state: NotRequired[str | None]


class StaleTurnLockSessionProbeResult(TypedDict):
    """What `probe_session` returns."""

    reachable: bool
    terminal: NotRequired[bool]
    """Whether the turn has ended. It is needed if the session is reachable."""
    diagnostics: NotRequired[Mapping[str, object] | None]
    """Your own facts, which are passed on in the result."""
    reason: NotRequired[str | None]
    """Why the session cannot be reached."""


@dataclass(frozen=True)
class Evidence:
    session: Literal["terminal", "live", "unreachable"]
    diagnostics: Diagnostics


# A probe's own diagnostics ride along, but cannot pass for any of these.
_POLICY_KEYS = frozenset(
    {
        "lock_age_ms",
        "observed_at",
        "released",
        "terminal_release_grace_ms",
        "terminal_release_withheld",
        "force_released",
        "force_release_grace_ms",
        "force_release_withheld",
        "unreachable_reason",
    }
)


def from_sandbox(answer: object) -> Evidence | None:
    """None if the sandbox runs, so that the session must be asked."""
    match answer:
        case BaseException():
            return _unreachable("SANDBOX_PROBE_FAILED", unreachable_detail=describe(answer))
        case {"status": "running"}:
            return None
        case {"status": "absent"}:
            return _unreachable("SANDBOX_ABSENT")
        case {"status": "not-running" | "not_running", **rest}:
            return _unreachable("SANDBOX_NOT_RUNNING", sandbox_state=rest.get("state"))
    raise _nonsense("probe_sandbox", answer, '{"status": "running" | "absent" | "not-running"}')


def from_session(answer: object) -> Evidence:
    match answer:
        case BaseException():
            return _unreachable("SESSION_PROBE_FAILED", unreachable_detail=describe(answer))
        case {"reachable": False, **rest}:
            return _unreachable("SESSION_UNREACHABLE", session_probe_error=rest.get("reason"))
        case {"reachable": True, "terminal": bool(terminal), **rest}:
            given = rest.get("diagnostics") or {}
            if not isinstance(given, Mapping):
                raise _nonsense("probe_session", answer, "its diagnostics as a dict")
            extra = {key: value for key, value in given.items() if key not in _POLICY_KEYS}
            facts = {**extra, "sandbox_reachable": True, "session_terminal": terminal}
            return Evidence("terminal" if terminal else "live", facts)
    raise _nonsense("probe_session", answer, '{"reachable": bool, "terminal": bool}')


def _unreachable(reason: str, **details: object) -> Evidence:
    given = {key: value for key, value in details.items() if value is not None}
    facts = {"unreachable_reason": reason, **given, "sandbox_reachable": False}
    return Evidence("unreachable", facts)


def _nonsense(probe: str, answer: object, form: str) -> TypeError:
    # Read as "unreachable", a mistake in a probe would release a live turn's lock.
    return TypeError(f"{probe} returned {answer!r:.200}; it must return {form}")


@dataclass(frozen=True)
class Verdict:
    evidence: Evidence
    age_ms: float
    grace_ms: float
    observed_at: float

    @property
    def is_stale(self) -> bool:
        return self.evidence.session != "live" and self.age_ms >= self.grace_ms

    def diagnostics(self, released: bool) -> Diagnostics:
        found = self.evidence.diagnostics
        if self.evidence.session == "live":
            return found
        found = {**found, "lock_age_ms": self.age_ms}
        if self.evidence.session == "terminal":
            found["terminal_release_grace_ms"] = self.grace_ms
            if self.is_stale:
                return {**found, "released": released, "observed_at": self.observed_at}
            return {**found, "terminal_release_withheld": "LOCK_WITHIN_TERMINAL_GRACE_PERIOD"}
        found["force_release_grace_ms"] = self.grace_ms
        if self.is_stale:
            return {**found, "force_released": released}
        return {**found, "force_release_withheld": "LOCK_WITHIN_GRACE_PERIOD"}

    def log_line(self, released: bool) -> str | None:
        session = self.evidence.session
        if released:
            return f"released a stale turn lock: its session is {session}"
        if session == "live" or (session == "terminal" and self.is_stale):
            return None
        if self.is_stale:
            return f"the session is {session}, but the release of its turn lock did not land"
        return f"the session is {session}, but its turn lock is too young to release"


def judge(
    evidence: Evidence,
    lock_started_at: float,
    observed_at: float,
    grace_ms: float,
    terminal_grace_ms: float,
) -> Verdict:
    """`observed_at` must have been read before any probe: it is what the evidence is newer than."""
    applies_ms = terminal_grace_ms if evidence.session == "terminal" else grace_ms
    return Verdict(evidence, observed_at - lock_started_at, applies_ms, observed_at)
