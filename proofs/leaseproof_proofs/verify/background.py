"""Jobs that a second core begins while the caller does something else; the caller then helps."""

import contextlib
import gc
import mmap
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.connection import Connection


@contextlib.contextmanager
def in_background[T](
    jobs: Sequence[Callable[[], T]], *, first: bool = False
) -> Iterator[Callable[[], list[T]]]:
    """Gives a function that finishes the jobs, from the last one back, and returns the results.

    They must pickle. Where a fork is not safe, that function does them all; or, with `first`, they
    are done at once, before the caller can spend the time that they share.
    """
    if not _can_fork():
        done = [job() for job in jobs] if first else None
        yield lambda: done or [job() for job in jobs]
        return
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    # Each side marks a job before it starts. If both take the same one, it is only done twice.
    taken = mmap.mmap(-1, len(jobs) + 1)
    process = context.Process(target=_send, args=(jobs, taken, sender, receiver), daemon=True)
    with sender, warnings.catch_warnings():
        # The threads that are left are idle pools of ours and NumPy's, which expect a fork.
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        process.start()

    def finish() -> list[T]:
        results = dict(_work(jobs, taken, reversed(range(len(jobs)))))
        if len(results) < len(jobs):
            with contextlib.suppress(EOFError):  # it was killed, so its jobs are done here
                results |= receiver.recv()
        return [results[n] if n in results else job() for n, job in enumerate(jobs)]

    try:
        yield finish
    finally:
        process.kill()
        process.join()
        receiver.close()


def _work[T](
    jobs: Sequence[Callable[[], T]], taken: mmap.mmap, order: Iterable[int]
) -> Iterator[tuple[int, T]]:
    for number in order:
        if taken[number]:
            return
        taken[number] = 1
        yield number, jobs[number]()


def _can_fork() -> bool:
    """A thread of the caller's might hold a lock that the child would then wait on for ever."""
    others = (each for each in threading.enumerate() if each is not threading.current_thread())
    alone = all(each.name.startswith("leaseproof-") for each in others)
    return alone and sys.platform == "linux" and not multiprocessing.current_process().daemon


def _send(
    jobs: Sequence[Callable[[], object]], taken: mmap.mmap, pipe: Connection, other_end: Connection
) -> None:
    other_end.close()  # so that this cannot block for ever once the parent has died
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    parent, results = os.getppid(), {}
    with contextlib.suppress(BrokenPipeError):
        # A job that fails is left to the parent, where its error has a traceback.
        with contextlib.suppress(Exception):
            for number, result in _work(jobs, taken, range(len(jobs))):
                results[number] = result
                if os.getppid() != parent:
                    return
        pipe.send(results)
