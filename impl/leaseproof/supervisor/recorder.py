"""Turns the steps of one shift into events."""

from collections.abc import Callable

from leaseproof.lease.recorder import Recorder
from leaseproof.supervisor.shift import Effect, Effects, Phase, Shift
from leaseproof.timing.supervisor import SupervisorTiming


class ShiftRecorder(Recorder):
    def __init__(
        self,
        now: Callable[[], float],
        name: str,
        lease_id: str,
        timing: SupervisorTiming,
        sent_ms: float,
    ) -> None:
        super().__init__(now, name, lease_id)
        self._sent_ms = sent_ms
        self._asking = True
        self._timing = {"lease_ms": timing.lease_ms, "tick_timeout_ms": timing.tick_timeout_ms}
        self.emit("acquire", sent_ms, timing=self._timing)

    def shift_stepped(self, now: float, shift: Shift, token: int, effects: Effects) -> None:
        if self._asking and shift.phase is not Phase.ASKING:
            self._asking = False
            if shift.phase is Phase.TICKING:
                self.token = token
                self.emit("granted", now, sent_ms=self._sent_ms)
            elif shift.outcome == "locked":
                self.emit("refused", now, sent_ms=self._sent_ms)
                self.emit("leave", now)
            else:
                self.emit("failed", now, sent_ms=self._sent_ms)
        if Effect.STOP_TICK in effects:
            self.emit("lost", now, cause="deadline")
        if Effect.RENEW in effects:
            self.emit("renew", now, timing=self._timing)
