"""Keeps the exceptions of signal handlers out of the stores' code.

A handler runs on the main thread, between any two steps. If it raises `TimeoutError` there, neither
we nor a driver can tell that from a server's silence. So such a thread only waits for the store.
"""

import _signal  # type: ignore[import-not-found]  # `signal.getsignal` is thirty times slower
import _thread
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future

from leaseproof.system.futures import Reply
from leaseproof.system.interrupts import is_main_thread

_OTHER_SIGNALS = tuple(int(each) for each in signal.valid_signals() - {signal.SIGINT})


def may_be_interrupted() -> bool:
    """By more than `KeyboardInterrupt`, which nobody takes for a store's error."""
    if not is_main_thread():
        return False
    on_ctrl_c = _signal.getsignal(signal.SIGINT)
    if callable(on_ctrl_c) and on_ctrl_c is not signal.default_int_handler:
        return True
    return any(map(callable, map(_signal.getsignal, _OTHER_SIGNALS)))


def start_thread(function: Callable[[], None]) -> bool:
    """Whether it could. Unlike `Thread.start`, it is one step, which no exception can split."""

    def run() -> None:
        threading.current_thread().name = "leaseproof-store"
        function()

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError as error:  # out of threads, or the interpreter is exiting
        if error.__traceback__ and error.__traceback__.tb_next:  # a handler's frame
            raise
        return False
    return True


def beyond_signals[T](function: Callable[[], T]) -> T:
    """Call it where no handler's exception can be raised inside it."""
    outcome: Future[T] = Reply()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    return outcome.result() if may_be_interrupted() and start_thread(run) else function()
