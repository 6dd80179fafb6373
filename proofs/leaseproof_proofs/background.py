"""A sequence of results, worked out on another core while the caller does something else."""

import contextlib
import gc
import multiprocessing
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import TypeVar

T = TypeVar("T")


@contextlib.contextmanager
def in_background(results: Iterator[T]) -> Iterator[Iterator[T]]:
    """The results must pickle. Where a fork is not safe, they are worked out on demand."""
    if not _can_fork():
        yield results
        return
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send, args=(results, sender, receiver), daemon=True)
    with sender, warnings.catch_warnings():
        # The threads that are left are idle pools of ours and NumPy's, which expect a fork.
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        process.start()
    try:
        yield _receive(receiver)
    finally:
        process.kill()
        process.join()
        receiver.close()


def _can_fork() -> bool:
    """A thread of the caller's might hold a lock that the child would then wait on for ever."""
    others = (each for each in threading.enumerate() if each is not threading.current_thread())
    alone = all(each.name.startswith("leaseproof-") for each in others)
    return alone and sys.platform == "linux" and not multiprocessing.current_process().daemon


def _send(results: Iterator[object], pipe: Connection, other_end: Connection) -> None:
    other_end.close()  # so that the death of the parent ends this too
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    with contextlib.suppress(BrokenPipeError):
        try:
            for result in results:
                pipe.send((True, result))
            pipe.send((False, None))
        except Exception as error:
            pipe.send((False, error))


def _receive(pipe: Connection) -> Iterator[T]:
    while True:
        is_result, value = pipe.recv()
        if not is_result:
            break
        yield value
    if value:
        raise value
