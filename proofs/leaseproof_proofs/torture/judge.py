"""Judges a run from the workers' own journal. It trusts nothing that the runtime reports."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from leaseproof_proofs.torture.history import History, Hold
from leaseproof_proofs.torture.journal import Injected, Saw, Stalled, Stopped
from leaseproof_proofs.torture.plan import FREEZES, RESTARTS
from leaseproof_proofs.torture.timing import MARGIN_MS, PAUSE_MS

_Blame = Literal["runtime", "fault", "machine"]

_LEAST_SHARE_OF_HITS = 1 / 3


@dataclass
class FaultCount:
    injected: int = 0
    hit_a_holder: int = 0


@dataclass
class Findings:
    faults: dict[str, FaultCount] = field(default_factory=dict)
    holds: int = 0
    overlaps_within: int = 0
    overlaps_beyond: int = 0
    overruns_within: int = 0
    """Work that went on past its lease, whether or not a rival had begun."""
    early_takeovers: int = 0
    """Grants inside the confirmed lease of a holder that had been killed."""
    tokens_out_of_order: int = 0
    fresh_writes_accepted: int = 0
    stale_writes_tried: int = 0
    """Those that the store answered."""
    stale_writes_tried_at_work: int = 0
    stale_writes_accepted: int = 0
    frozen_told_in_time: int = 0
    frozen_told_late: int = 0
    events_audited: int = 0
    audit_violations: int = 0
    violations: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return "violated" if self.violations else "unknown" if self.doubts else "safe"


def judge(history: History, planned: int) -> Findings:
    found = Findings(holds=len(history.holds), doubts=list(dict.fromkeys(history.troubles)))
    for holds in history.by_name.values():
        in_order = sorted(holds, key=lambda hold: hold.began.at_ms)
        _judge_handovers(in_order, found)
        for place, hold in enumerate(in_order):
            later = (in_order[n] for n in range(place + 1, len(in_order)))
            _judge_work(hold, later, history, found)
        for hold, successor in itertools.zip_longest(in_order, in_order[1:]):
            _judge_writes(hold, successor.began.at_ms if successor else math.inf, history, found)
    for fault in history.faults:
        _judge_fault(fault, history, found)
    _require_exercise(found, planned)
    return found


def _judge_handovers(in_order: list[Hold], found: Findings) -> None:
    for earlier, later in itertools.pairwise(in_order):
        if later.began.token <= earlier.began.token:
            found.tokens_out_of_order += 1
            found.violations.append(f"{_at(later, later.began.at_ms)} began after {earlier}")
        if not earlier.ended and earlier.worked_until_ms <= later.began.at_ms < earlier.expiry_ms:
            found.early_takeovers += 1
            found.violations.append(
                f"{_at(later, later.began.at_ms)} began inside the lease of the killed {earlier}"
            )


def _judge_work(hold: Hold, later: Iterable[Hold], history: History, found: Findings) -> None:
    blame = _blame(hold, history)
    for rival in itertools.takewhile(lambda each: each.began.at_ms < hold.worked_until_ms, later):
        # No pause excuses a grant inside a lease that the store has confirmed.
        if rival.began.at_ms < hold.expiry_ms or blame == "runtime":
            found.overlaps_within += 1
            length_ms = hold.worked_until_ms - rival.began.at_ms
            found.violations.append(
                f"{_at(rival, rival.began.at_ms)} began, and {hold} worked {length_ms:.0f} ms more"
            )
        else:
            found.overlaps_beyond += 1
    if blame in ("runtime", "machine"):
        overrun_ms = hold.worked_until_ms - hold.expiry_ms
        overrun = f"{_at(hold, hold.expiry_ms)} worked {overrun_ms:.0f} ms past its lease"
        if blame == "runtime":
            found.overruns_within += 1
            found.violations.append(overrun)
        else:
            found.doubts.append(f"{overrun}, but this machine stalled it for over {PAUSE_MS} ms")


def _blame(hold: Hold, history: History) -> _Blame | None:
    """Why the work outlasted its lease, if it did."""
    expiry_ms, end_ms = hold.expiry_ms, hold.worked_until_ms
    if end_ms < expiry_ms:
        return None
    stops = history.stops[hold.began.pid]
    pauses: list[Stalled | Stopped] = [*stops, *history.stalls[hold.began.pid]]
    if _covered_ms(pauses, expiry_ms - MARGIN_MS, expiry_ms) <= PAUSE_MS:
        return "runtime"
    if end_ms - expiry_ms - _covered_ms(pauses, expiry_ms, end_ms) > MARGIN_MS:
        return "runtime"  # it woke, and carried on
    planned = any(
        stop.to_ms - stop.from_ms > PAUSE_MS and _covered_ms([stop], expiry_ms - MARGIN_MS, end_ms)
        for stop in stops
    )
    return "fault" if planned else "machine"


def _covered_ms(pauses: Iterable[Stalled | Stopped], from_ms: float, to_ms: float) -> float:
    covered_ms = 0.0
    for pause in sorted(pauses, key=lambda each: each.from_ms):
        start_ms, end_ms = max(from_ms, pause.from_ms), min(to_ms, pause.to_ms)
        if start_ms < end_ms:
            covered_ms += end_ms - start_ms
            from_ms = end_ms
    return covered_ms


def _judge_writes(hold: Hold, superseded_ms: float, history: History, found: Findings) -> None:
    for write in hold.writes:
        if write.sent_ms < superseded_ms:
            found.fresh_writes_accepted += write.outcome == "accepted"
        elif write.outcome != "failed":
            found.stale_writes_tried += 1
            found.stale_writes_tried_at_work += write.sent_ms <= hold.worked_until_ms
            if write.outcome == "accepted":
                found.stale_writes_accepted += 1
                found.violations.append(
                    f"{_at(hold, write.sent_ms)} had a write accepted, "
                    f"{write.sent_ms - superseded_ms:.0f} ms after a later holder began"
                )
    for read in hold.reads:
        if writer := _overwriter(hold, read, history):
            found.stale_writes_accepted += 1
            found.violations.append(f"{_at(hold, read.sent_ms)} was overwritten by {writer}")


def _overwriter(hold: Hold, read: Saw, history: History) -> Hold | None:
    """An earlier holder whose write landed after this one's, though it may have left in time."""
    writer = history.holds.get(read.writer or "")
    if not writer or writer.began.at_ms >= hold.began.at_ms:
        return None
    own = [
        w.sent_ms for w in hold.writes if w.outcome == "accepted" and w.replied_ms < read.sent_ms
    ]
    rolled_back = own and any(
        fault.fault in RESTARTS and fault.from_ms < read.replied_ms and max(own) < fault.to_ms
        for fault in history.faults
    )
    return writer if own and not rolled_back else None


def _judge_fault(fault: Injected, history: History, found: Findings) -> None:
    count = found.faults.setdefault(fault.fault, FaultCount())
    count.injected += 1
    if fault.hold:
        target = history.holds[fault.hold]
        count.hit_a_holder += not target.ended or target.worked_until_ms > fault.from_ms
        return
    holds = history.holds.values()
    hit = [hold for hold in holds if hold.began.at_ms <= fault.from_ms < hold.worked_until_ms]
    count.hit_a_holder += bool(hit)
    for hold in hit if fault.fault in FREEZES else ():
        if hold.told_ms < hold.expiry_ms:
            found.frozen_told_in_time += not hold.began.has_max_hold
        elif _blame(hold, history) == "runtime":
            found.frozen_told_late += 1


def _require_exercise(found: Findings, planned: int) -> None:
    injected = sum(count.injected for count in found.faults.values())
    hits = sum(count.hit_a_holder for count in found.faults.values())
    froze = any(kind in FREEZES for kind in found.faults)
    lacks = {
        f"only {injected} of {planned} faults were injected": injected < planned,
        f"only {hits} faults hit a live holder": hits < max(1, injected * _LEAST_SHARE_OF_HITS),
        "the store accepted no write at all": not found.fresh_writes_accepted,
        "no stale write was tried; raise --faults": not found.stale_writes_tried,
        "the store was never frozen; raise --faults": not froze,
        "no holder lost its lease to a frozen store": froze
        and not (found.frozen_told_in_time or found.frozen_told_late),
    }
    found.doubts += [lack for lack, applies in lacks.items() if applies]


def _at(hold: Hold, at_ms: float) -> str:
    return f"{hold.began.name} at {at_ms:.0f} ms: {hold}"
