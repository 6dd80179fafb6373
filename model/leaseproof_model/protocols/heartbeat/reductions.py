"""Variants that are cheaper to check. Each says why its verdict is true of the design."""

import math
from typing import Literal

from leaseproof_model import Span
from leaseproof_model.protocols.heartbeat.model import Heartbeat, Hold, Owner
from leaseproof_model.protocols.heartbeat.networks import Timely
from leaseproof_model.protocols.lease import Abandoned, Call
from leaseproof_model.protocols.variants import ABSENT


class FoldedRetries(Heartbeat):
    """A retry may come at any later time, so one step stands for a run of failed ones.

    Sound, since it only adds behaviours.
    """

    def _next_wait(self, o: Owner) -> Span:
        wait = super()._next_wait(o)
        return Span(wait.earliest, math.inf) if o.retrying else wait

    def _wait(self, o: Owner) -> str:
        return super()._wait(o) or "; any retries fail too" * o.retrying


class UntimedFailedAcquires(Heartbeat):
    """An acquire that can no longer succeed may end at any time, so its clock can be forgotten.

    Sound, since it only adds behaviours.
    """

    def time_out(self, o: Owner) -> str:
        return super().time_out(o) if self._is_timed(o) else self._fail(o, "gets no reply in time")

    def _attempt_timer_runs(self, o: Owner) -> bool:
        return super()._attempt_timer_runs(o) and self._is_timed(o)

    def _is_timed(self, o: Owner) -> bool:
        return o.hold is not Hold.ACQUIRING or o.call not in (Call.REFUSED, Call.FAILED, Call.LOST)


class AlreadyAbandoned(Heartbeat):
    """Abandoned requests are in flight from the start, so the first one need not be noted.

    Sound, since it only adds behaviours. But its timelines could not be replayed.
    """

    abandoned: Literal[Abandoned.BY_ANY_HOLD] = Abandoned.BY_ANY_HOLD


class AnyRivals(Heartbeat):
    """Unnamed rivals may take a free lease, extend it and release it at any time.

    Sound for a claim about one owner, since that is all that any number of rivals can do to it.
    The steps are those of requests from ended holds.
    """

    def _has_orphans(self) -> bool:
        return True


class AnyTimelyRivals(AnyRivals, Timely):
    """A rival's lease is not counted as deserted. Each rival is the owner in a run of its own."""

    def land_orphan_acquire(self) -> str:
        story = super().land_orphan_acquire()
        self.deserted = self.abandoned is Abandoned.BY_ANY_HOLD and self.either()
        return story


class NoEarlyEnd(Heartbeat):
    """No maximum hold is reached and no block is left early, so that no timeline shows either.

    This removes behaviours. Both tell the work to stop no later than its deadline would have, and
    the theorem is proved with both.
    """

    reach_max_hold = leave_work_behind = ABSENT
