"""Ways to get a heartbeat wrong."""

from typing import Any

from leaseproof_model import Span, action, has_passed, require
from leaseproof_model.protocols.heartbeat.model import Heartbeat, Hold, Owner, Work
from leaseproof_model.protocols.lease import Call
from leaseproof_model.protocols.variants import Catalogue


class NoWatchdog(Heartbeat):
    """No timer runs during a renewal."""

    def _attempt_timer_runs(self, o: Owner) -> bool:
        return o.hold is not Hold.RENEWING and super()._attempt_timer_runs(o)

    def _watchdog_runs(self, o: Owner) -> bool:
        return super()._watchdog_runs(o) and o.call is Call.NONE


class SingleAttempt(Heartbeat):
    """After a failure it waits a whole interval."""

    def _next_wait(self, o: Owner) -> Span:
        return self.bounds.interval

    def _wait(self, o: Owner) -> str:
        if o.retrying:
            o.asked = 0
        return super()._wait(o)


class LateAbort(SingleAttempt):
    """It looks at its deadline only when a renewal is due."""

    def _watchdog_runs(self, o: Owner) -> bool:
        return False

    def _is_past_deadline(self, o: Owner) -> bool:
        return False

    def _send_renewal(self, o: Owner) -> str:
        if has_passed(self, o.age, self.bounds.give_up):
            return self._lose(o, "finds its deadline past")
        return super()._send_renewal(o)


class DeadlineFromReply(Heartbeat):
    """It counts from when a reply arrives, so no grant is too late."""

    def hear_grant(self, o: Owner) -> str:
        require(o.hold is Hold.ACQUIRING and o.call is Call.ACCEPTED)
        return self._start_work(o)

    def _confirm(self, o: Owner) -> None:
        o.asked = 0
        super()._confirm(o)


class ReleaseBeforeStop(Heartbeat):
    """It releases as soon as it has told the work to stop."""

    def finish(self, o: Owner) -> str:
        if o.hold is not Hold.RELEASING:
            return super().finish(o)
        require(o.work is not Work.NONE)
        self._end_work(o)
        return "has stopped"

    def _tell_to_stop(self, o: Owner, story: str) -> str:
        told = super()._tell_to_stop(o, story)
        if o.work is Work.NONE:
            return told
        o.hold, o.token, o.call, o.asked = Hold.RELEASING, 0, Call.SENT, 0
        return f"{story}, tells the work to stop, and sends a release at once"


class SilentRenewer(Heartbeat):
    """One failure ends renewal, and nobody tells the work."""

    def _fail(self, o: Owner, story: str) -> str:
        if o.hold is Hold.ACQUIRING:
            return super()._fail(o, story)
        self._abandon_call(o)
        o.hold = Hold.ENDING
        return f"{story}, and stops renewing without telling the work"


class OrphanRenewer(Heartbeat):
    """Renewal outlives the work."""

    def _sees_work_dead(self, o: Owner) -> bool:
        return False


class ClientClockExpiry(Heartbeat):
    """One host writes the expiry, and another compares it with its own clock."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        (earliest, latest), skew = self.expiry, self.bounds.skew
        self.expiry = Span(earliest - skew, latest + skew)


class StoreForgets(Heartbeat):
    @action(by="store")
    def forget(self) -> str:
        self._free()
        self.token = 0
        return "restarts, and forgets the lease and the token counter"


class Flaw(Catalogue):
    NO_WATCHDOG = "no-watchdog", NoWatchdog
    LATE_ABORT = "late-abort", LateAbort
    DEADLINE_FROM_REPLY = "deadline-from-reply", DeadlineFromReply
    RELEASE_BEFORE_STOP = "release-before-stop", ReleaseBeforeStop
    SILENT_RENEWER = "silent-renewer", SilentRenewer
    ORPHAN_RENEWER = "orphan-renewer", OrphanRenewer
    SINGLE_ATTEMPT = "single-attempt", SingleAttempt
    CLIENT_CLOCK_EXPIRY = "client-clock-expiry", ClientClockExpiry
    STORE_FORGETS = "store-forgets", StoreForgets
