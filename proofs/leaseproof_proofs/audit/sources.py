"""Puts each source's events back in the order of `seq`, and finds those that are missing."""

from array import array

from leaseproof_proofs.audit.findings import Report
from leaseproof_proofs.audit.history import History
from leaseproof_proofs.audit.schema import Close, Dropped, Line, Step

MOST_WAITING = 50_000


class _Source:
    __slots__ = ("first", "marks", "next", "waiting")

    def __init__(self) -> None:
        self.first = self.next = 0
        self.marks = array("i")
        """One for each event from `first` on, to tell a repeated line from a reused number."""
        self.waiting: dict[int, Line] = {}


class Sources:
    def __init__(self, history: History, report: Report) -> None:
        self._history = history
        self._report = report
        self._sources: dict[str, _Source] = {}
        self._waiting = 0

    def add(self, event: Line) -> None:
        source = self._sources.get(event.source)
        if source is None:
            source = self._sources[event.source] = _Source()
        if event.seq == source.next:
            self._pass_on(source, event)
            if source.waiting:
                self._drain(source)
        elif event.seq < source.next:
            index = event.seq - source.first
            self._note_repeat(event, source.marks[index] if index >= 0 else None)
        elif earlier := source.waiting.get(event.seq):
            self._note_repeat(event, _mark(earlier))
        else:
            source.waiting[event.seq] = event
            self._waiting += 1
            if self._waiting > MOST_WAITING:
                fullest = max(self._sources.values(), key=lambda each: len(each.waiting))
                self._stop_waiting(fullest, len(fullest.waiting) // 2 + 1)

    def finish(self) -> None:
        for source in self._sources.values():
            self._stop_waiting(source, len(source.waiting))
        self._report.tally["sources"] = len(self._sources)

    def _stop_waiting(self, source: _Source, oldest: int) -> None:
        for seq in sorted(source.waiting)[:oldest]:
            if seq in source.waiting:
                self._skip_to(source, source.waiting[seq])

    def _skip_to(self, source: _Source, event: Line) -> None:
        if source.next:
            missing = event.seq - source.next
            self._report.doubt("gap", event, f"its source lacks {missing} event(s) before this one")
        else:
            self._report.tally["sources_without_start"] += 1
            message = f"its source's first {event.seq} event(s) are in no log; give the older logs"
            self._report.doubt("missing", event, message)
        self._history.lose_track(event.source)
        source.first = source.next = event.seq
        del source.marks[:]
        self._drain(source)

    def _drain(self, source: _Source) -> None:
        while event := source.waiting.pop(source.next, None):
            self._waiting -= 1
            self._pass_on(source, event)

    def _pass_on(self, source: _Source, event: Line) -> None:
        source.next += 1
        source.marks.append(_mark(event))
        self._report.events += 1
        if isinstance(event, Step):
            self._history.add(event)
        elif isinstance(event, Close):
            self._history.close(event)
        elif isinstance(event, Dropped):
            self._report.doubt("gap", event, "its source dropped events here")
            self._history.lose_track(event.source)

    def _note_repeat(self, event: Line, earlier_mark: int | None) -> None:
        if earlier_mark is None:
            self._report.doubt("order", event, "the line is too far out of order; sort by seq")
        elif earlier_mark != _mark(event):
            self._report.doubt("order", event, "another event has the same source and seq")
        else:
            self._report.tally["repeated_lines"] += 1


def _mark(event: Line) -> int:
    if isinstance(event, Step):
        return hash((type(event), event.hold, event.at_ms, event.token)) & 0x7FFFFFFF
    return 0
