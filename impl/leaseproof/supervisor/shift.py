"""The decisions about one loop in one beat. Time and replies come in, and effects go out.

A shift asks for the lease, ticks, and releases. Its deadline falls `tick_timeout` after the acquire
was sent, and every event looks at it first. A tick that overruns is reported at once, so that the
beat moves on, but its lease is kept and renewed until it has really ended.
"""

import math
from enum import Enum, auto
from typing import Literal

from leaseproof.errors import LeaseHeldError, LeaseInDoubtError, describe
from leaseproof.timing.supervisor import SupervisorTiming

_RENEWALS_A_MARGIN = 3

Outcome = Literal["ticked", "locked", "errored", "passed over"]


class Phase(Enum):
    ASKING = auto()
    TICKING = auto()
    OVERDUE = auto()
    RELEASING = auto()
    DONE = auto()


class Effect(Enum):
    START_TICK = auto()
    STOP_TICK = auto()
    RENEW = auto()
    RELEASE = auto()
    STAMP_AND_RELEASE = auto()
    REPORT = auto()


Effects = tuple[Effect, ...]


class Shift:
    def __init__(self, timing: SupervisorTiming, sent_ms: float) -> None:
        self._timing = timing
        self._sent_ms = sent_ms
        self.phase = Phase.ASKING
        self.deadline_ms = self.wake_ms = sent_ms + timing.tick_timeout_ms
        self.outcome: Outcome = "errored"
        self.error = ""
        self.doubt: str | None = None
        """Why the lease was refused, if probably no supervisor has it."""

    def on_time(self, now: float) -> Effects:
        if now < self.wake_ms:
            return ()
        if self.phase is Phase.ASKING:
            return self._walk_away("the store did not grant the lease before the tick's timeout")
        if self.phase is Phase.RELEASING:
            return self._end(Effect.REPORT)
        margin_ms = self._timing.lease_ms - self._timing.tick_timeout_ms
        self.wake_ms = now + max(1, margin_ms // _RENEWALS_A_MARGIN)
        if self.phase is Phase.OVERDUE:
            return (Effect.RENEW,)
        self.phase, self.error = Phase.OVERDUE, self._overrun()
        return Effect.STOP_TICK, Effect.RENEW, Effect.REPORT

    def on_reply(self, now: float, error: BaseException | None) -> Effects:
        """To the acquire."""
        if self.phase is not Phase.ASKING:
            return ()
        if isinstance(error, LeaseHeldError):
            self.outcome = "locked"
            self.doubt = describe(error) if isinstance(error, LeaseInDoubtError) else None
            return self._end(Effect.REPORT)
        if error:
            return self._walk_away(describe(error))
        if now >= self.deadline_ms:
            return self.on_time(now)
        self.phase = Phase.TICKING
        return (Effect.START_TICK,)

    def on_tick_end(self, now: float, ran: bool, error: BaseException | None) -> Effects:
        if self.phase is Phase.OVERDUE:
            return self._end(Effect.RELEASE)
        if now >= self.deadline_ms:
            return self._walk_away(self._overrun())
        # Past the lease's end, there is nothing left to wait for.
        self.phase, self.wake_ms = Phase.RELEASING, self._sent_ms + self._timing.lease_ms
        if error:
            self.error = describe(error)
            return (Effect.RELEASE,)
        self.outcome = "ticked" if ran else "passed over"
        return (Effect.STAMP_AND_RELEASE if ran else Effect.RELEASE,)

    def on_released(self) -> Effects:
        return self._end(Effect.REPORT) if self.phase is Phase.RELEASING else ()

    def _overrun(self) -> str:
        return f"the tick timed out after {self._timing.tick_timeout_ms} ms"

    def _walk_away(self, error: str) -> Effects:
        """The lease may have been granted, so release it, but hold up no beat for that."""
        self.error = error
        return self._end(Effect.RELEASE, Effect.REPORT)

    def _end(self, *effects: Effect) -> Effects:
        self.phase, self.wake_ms = Phase.DONE, math.inf
        return effects
