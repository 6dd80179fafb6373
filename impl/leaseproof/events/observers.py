"""Hands the runtime's events to observers: a hook, a file, and `logging`.

Each observer has a queue and a thread of its own, so none can hold up a lease or another observer.
"""

import atexit
import contextlib
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from queue import SimpleQueue
from typing import Any, Self

from leaseproof.events.file import EventFile
from leaseproof.passwords import redacted
from leaseproof.system.timers import log

Event = Mapping[str, Any]

_LONGEST_QUEUE = 100_000
_LONGEST_BATCH = 256
_CLOSE_WAIT_S = 5
_LEVELS = {
    "start": logging.INFO,
    "stop": logging.INFO,
    "failed": logging.WARNING,
    "lost": logging.WARNING,
    "dropped": logging.WARNING,
}
_NOT_REPORTED = ("event", "lease", "hold", "clock", "at_ms", "wall_ms", "sent_ms", "timing")


class Observer:
    """What `observe` and `log_events` return. Close it, or use it as a context manager."""

    _thread: threading.Thread | None

    def __init__(
        self, deliver: Callable[[Sequence[Event]], None], *, takes_simulations: bool = True
    ) -> None:
        self._deliver = deliver
        self.takes_simulations = takes_simulations
        self._forget_thread()

    def close(self) -> None:
        """Stop observing, and wait up to 5 s for what is queued to be delivered."""
        self._close(exiting=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def offer(self, event: Event) -> None:
        """For the runtime: queue one event. It takes no lock, so it is safe in a signal handler."""
        if self._queue.qsize() < _LONGEST_QUEUE:
            self._overflowing = False
            self._queue.put(event)
        elif not self._overflowing:
            self._overflowing = True
            self._queue.put({"event": "dropped"})

    def start(self) -> None:
        """For the runtime: start the thread that delivers events, unless it runs already."""
        if self._thread or not self._starting.acquire(blocking=False):
            return
        thread = threading.Thread(target=self._run, name="leaseproof-events", daemon=True)
        with contextlib.suppress(RuntimeError):  # out of threads: the next hold tries again
            thread.start()
            self._thread = thread
        self._starting.release()
        # A child of multiprocessing leaves without running atexit.
        if exits := sys.modules.get("multiprocessing.util"):
            exits.Finalize(None, self._close, kwargs={"exiting": True}, exitpriority=0)

    def _forget_thread(self) -> None:
        self._queue: SimpleQueue[Event] = SimpleQueue()
        self._overflowing = False
        self._starting = threading.Lock()
        self._thread = None

    def _close(self, *, exiting: bool) -> None:
        with contextlib.suppress(ValueError):
            observers.remove(self)
        if not self._queue.empty():
            self.start()
        thread, self._thread = self._thread, None
        if thread:
            self._queue.put({"event": "close", "exiting": exiting})
            if thread is not threading.current_thread():
                thread.join(_CLOSE_WAIT_S)

    def _run(self) -> None:
        queue = self._queue
        while True:
            batch = [queue.get()]
            while batch[-1]["event"] != "close" and len(batch) < _LONGEST_BATCH and queue.qsize():
                batch.append(queue.get())
            self._deliver(batch)
            if batch[-1]["event"] == "close":
                return


observers: list[Observer] = []


def observe(hook: Callable[[Event], object]) -> Observer:
    """Call `hook` with each event of every hold that begins from now on, on a thread of its own."""
    if not callable(hook):
        raise TypeError(f"the hook must be callable, not a {type(hook).__name__}")
    return _added(Observer(_one_by_one(hook)))


def log_events(path: str | os.PathLike[str]) -> Observer:
    """Append the events of every hold that begins from now on to `path`, as JSON Lines."""
    file = EventFile(path)
    file.create()
    return _added(Observer(file.append))


def are_wanted() -> bool:
    """Asked once for each hold. If not, the hold has no recorder, and each hook is a truth test."""
    return bool(observers) or log.isEnabledFor(logging.INFO)


def audience(is_real: bool) -> list[Observer]:
    """For a hold on the real clock, or else a simulated one."""
    everyone = [*observers, _reporter] if log.isEnabledFor(logging.INFO) else observers.copy()
    return everyone if is_real else [each for each in everyone if each.takes_simulations]


def _added(observer: Observer) -> Observer:
    observers.append(observer)
    observer.start()
    return observer


def _one_by_one(hook: Callable[[Event], object]) -> Callable[[Sequence[Event]], None]:
    def deliver(batch: Sequence[Event]) -> None:
        for event in batch:
            try:
                if event["event"] != "close":
                    hook(dict(event))
            except Exception:
                log.exception("an event hook failed")

    return deliver


def _report(event: Event) -> None:
    level = _LEVELS.get(event["event"], logging.DEBUG)
    if event.get("outcome", "accepted") != "accepted":
        level = logging.WARNING
    if log.isEnabledFor(level):
        details = "".join(f" {key}={event[key]}" for key in event if key not in _NOT_REPORTED)
        text = "%r: %s%s"
        log.log(level, text, event.get("lease"), event["event"], details, extra={"event": event})


def _without_passwords(record: logging.LogRecord) -> bool:
    """Our records repeat the errors of the user's own ticks, hooks and probes."""
    if (safe := redacted(text := record.getMessage())) != text:
        record.msg, record.args = safe, ()
    if record.exc_info and record.exc_info[1]:
        text = "".join(traceback.format_exception(record.exc_info[1])).rstrip()
        if (safe := redacted(text)) != text:
            record.exc_info, record.exc_text = None, safe
    return True


def _after_fork() -> None:
    for observer in (*observers, _reporter):
        observer._forget_thread()  # what is queued is the parent's to deliver


def _at_exit() -> None:
    for observer in (*observers, _reporter):
        observer._close(exiting=True)


log.addFilter(_without_passwords)

# Neither may take the simulated holds of `leaseproof check` for production's.
_reporter = Observer(_one_by_one(_report), takes_simulations=False)
if _path := os.environ.get("LEASEPROOF_EVENTS"):
    try:
        observers.append(Observer(EventFile(_path).append, takes_simulations=False))
    except ValueError as error:
        log.warning("LEASEPROOF_EVENTS is ignored: %s", error)

atexit.register(_at_exit)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
