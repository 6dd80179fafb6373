"""The threads and pool jobs that some code has waited for. It may have given up on them.

A wait that times out leaves no trace, so `sys.monitoring` reports each one as it begins. Only the
few functions below are watched, and all other code runs at full speed.
"""

import asyncio
import concurrent.futures._base
import os
import sys
import weakref
from collections.abc import Container
from concurrent.futures import Future
from contextvars import ContextVar
from threading import Thread
from types import CodeType
from typing import Any

from leaseproof.system.timers import log

_WAITS_FOR_ITS_FIRST_ARGUMENT = (
    asyncio.wrap_future,  # also behind `to_thread` and `run_in_executor`
    Future.result,
    Future.exception,
    concurrent.futures._base._create_and_install_waiters,  # type: ignore[attr-defined]
    Thread.join,
)
_UNRESERVED_TOOL_IDS = (4, 3)
_RECORDING: ContextVar[tuple[Waits, ...]] = ContextVar("leaseproof.system.waits", default=())


class Waits:
    """Records those of the code that calls `record`, and of the tasks that it starts."""

    def __init__(self, *, is_recording: bool = False) -> None:
        self._is_recording = is_recording
        self._awaited: set[weakref.ref[Future[Any] | Thread]] = set()

    def record(self) -> None:
        self._is_recording = True
        # The variable is never reset, since a block may end in another context.
        _RECORDING.set((*[each for each in _RECORDING.get() if each._is_recording], self))

    def end(self) -> None:
        self._is_recording = False

    def any_still_runs(self, but: Container[int | None] = ()) -> bool:
        return any(
            work.is_alive() and work.ident not in but
            if isinstance(work, Thread)
            else not work.done()
            for reference in self._awaited.copy()
            if (work := reference())
        )

    def saw_any(self) -> bool:
        return bool(self._awaited)

    def saw_this_context(self) -> bool:
        return self in _RECORDING.get()

    def _add(self, work: object) -> None:
        if self._is_recording and isinstance(work, (Future, Thread)):
            self._awaited.add(weakref.ref(work, self._awaited.discard))


ABANDONED = Waits(is_recording=True)
"""Every job of this process that somebody has tried to cancel."""


def _on_wait(code: CodeType, _: int) -> None:
    for waits in (ABANDONED,) if code is Future.cancel.__code__ else _RECORDING.get():
        argument = sys._getframe(1).f_locals.get(code.co_varnames[0])
        for work in argument if isinstance(argument, (set, list, tuple)) else (argument,):
            waits._add(work)


def _watch() -> None:
    monitoring = sys.monitoring
    tool = next((each for each in _UNRESERVED_TOOL_IDS if not monitoring.get_tool(each)), None)
    if tool is None:
        log.warning("sys.monitoring has no free tool id, so give the lease to every thread")
        return
    monitoring.use_tool_id(tool, "leaseproof")
    monitoring.register_callback(tool, monitoring.events.PY_START, _on_wait)
    for function in (*_WAITS_FOR_ITS_FIRST_ARGUMENT, Future.cancel):
        monitoring.set_local_events(tool, function.__code__, monitoring.events.PY_START)


_watch()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=ABANDONED._awaited.clear)
