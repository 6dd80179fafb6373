"""Work that may outlive the block that held its lease. The release waits for it.

Python does not say which threads work for a block, so evidence stands in:

- A thread or a pool's job that the block has waited for works for it.
- A thread that has looked at the lease works for it, until the job that looked has returned.
- A block that was cut short may have been waiting for any thread that is busy, or for a task that
  has looked at the lease.
- A block that was entered and left on behalf of other code, as by a web framework, hides that
  code's waits. Any job whose waiter was cancelled may be its own.

The main thread never counts: it is busy for as long as the program runs. Nor does a thread that is
waiting for the same lease.
"""

import asyncio
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from leaseproof.system.interrupts import THREAD_PACKAGES, may_have_ended_a_wait, package_of
from leaseproof.system.waits import ABANDONED, Waits

_WAITS_FOR_A_JOB = ("_worker", "worker", "wait")

ASKING: dict[int, object] = {}
"""The lease that each thread is waiting for."""


class Leftovers:
    def __init__(self, task: asyncio.Task[object] | None, lease: object) -> None:
        self.lease = lease
        self._thread = threading.get_ident()
        self._task = task
        self._waits = Waits()
        self._cancels: _CancelCount | None = None
        self._jobs: dict[int, FrameType | None] = {}
        self._tasks: set[asyncio.Task[object]] = set()
        self._was_cut_short = self._was_handed_over = False

    def note_start(self) -> None:
        """The caller is entering the block."""
        if self._task:
            self._cancels = _CancelCount(self._task)
        self._waits.record()

    def note_caller(self) -> None:
        """The caller is looking at the lease."""
        if (thread := threading.get_ident()) != self._thread:
            self._jobs[thread] = _job(sys._getframe())
        elif self._task:
            task = asyncio.current_task(self._task.get_loop())
            if task and task is not self._task and task not in self._tasks:
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    def note_end(self, error: BaseException | None) -> None:
        """The caller is leaving the block, so it is no leftover. This can be repeated."""
        self._waits.end()
        was_cancelled = self._cancels is not None and self._cancels.end() > 0
        if was_cancelled or (error is not None and may_have_ended_a_wait(error)):
            self._was_cut_short = True
        self._was_handed_over = not self._waits.saw_this_context()
        self._thread = threading.get_ident()

    def are_running(self) -> bool:
        if not (self._waits.saw_any() or self._has_suspects()):
            return False
        rivals = [thread for thread, lease in ASKING.copy().items() if lease == self.lease]
        if self._waits.any_still_runs(but=rivals):
            return True
        if not self._has_suspects():
            return False
        if self._was_handed_over and ABANDONED.any_still_runs():
            return True
        if self._was_cut_short and not all(task.done() for task in self._tasks.copy()):
            return True
        frames = sys._current_frames()
        for thread in threading.enumerate():
            ident = thread.ident or 0
            if ident == self._thread or ident not in frames or not _runs_users_code(thread):
                continue
            if ident in rivals:
                continue
            if self._was_handed_over and _is_abandoned_by_anyio(frames[ident]):
                return True
            if self._was_cut_short:
                if _is_busy(frames[ident]):
                    return True
            elif (job := self._jobs.get(ident)) and job is _job(frames[ident]):
                return True
        self._jobs.clear()  # a frame keeps its locals alive
        return False

    def _has_suspects(self) -> bool:
        """Whether a thread that the block was not seen to wait for may be working for it."""
        return bool(self._jobs) or self._was_cut_short or self._was_handed_over


class _CancelCount:
    """Counts a task's cancellations. `Task.cancelling` forgets those that a timeout takes back."""

    _count = 0

    def __init__(self, task: asyncio.Task[object]) -> None:
        self._task: Any = task
        self._cancel: Callable[[object], bool] = task.cancel
        task.cancel = self  # type: ignore[method-assign]

    def __call__(self, msg: object = None) -> bool:
        self._count += 1
        return self._cancel(msg)

    def end(self) -> int:
        if self._task.cancel is self:
            del self._task.cancel
            if self._task.cancel != self._cancel:  # that of an outer hold
                self._task.cancel = self._cancel
        else:  # a hold that began later is still open
            later = self._task.cancel
            while isinstance(later, _CancelCount):
                if later._cancel is self:
                    later._cancel = self._cancel
                later = later._cancel
        return self._count


def _runs_users_code(thread: threading.Thread) -> bool:
    is_ours = thread.name.startswith("leaseproof-") and thread.name != "leaseproof-job"
    return not is_ours and thread is not threading.main_thread()


def _job(innermost: FrameType) -> FrameType | None:
    """The call that the thread was started for, or that its pool has handed it."""
    stack = [innermost]
    while caller := stack[-1].f_back:
        stack.append(caller)
    return next((each for each in reversed(stack) if package_of(each) not in THREAD_PACKAGES), None)


def _is_abandoned_by_anyio(innermost: FrameType) -> bool:
    """`ABANDONED` does not see its jobs. Each answers a future, which some task should await."""
    job = _job(innermost)
    worker = job.f_back if job else innermost
    if worker is None or package_of(worker) != "anyio":
        return False
    future = worker.f_locals.get("future")
    return isinstance(future, asyncio.Future) and not getattr(future, "_asyncio_awaited_by", None)


def _is_busy(innermost: FrameType) -> bool:
    # A job written in C has no frame of its own.
    return innermost.f_code.co_name not in _WAITS_FOR_A_JOB or _job(innermost) is not None
