"""A sequence of results, worked out on another core while the caller does something else."""

import contextlib
import gc
import multiprocessing
import signal
import sys
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import TypeVar

T = TypeVar("T")


@contextlib.contextmanager
def in_background(results: Iterator[T]) -> Iterator[Iterator[T]]:
    """The results must pickle. Where a fork is not safe, they are worked out on demand."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        yield results
        return
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send, args=(results, sender, receiver), daemon=True)
    with sender:
        process.start()
    try:
        yield _receive(receiver)
    finally:
        process.kill()
        process.join()
        receiver.close()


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
