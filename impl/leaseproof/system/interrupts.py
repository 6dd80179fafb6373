"""Tells an exception that broke in on some code from one that the code raised itself."""

import signal
import threading
import traceback
from collections.abc import Iterator
from types import FrameType

THREAD_PACKAGES = ("threading", "queue", "concurrent", "multiprocessing", "anyio")
"""Those that start threads, hand them jobs and wait for them."""


def is_main_thread() -> bool:
    """The only one on which signal handlers run."""
    return threading.get_ident() == threading.main_thread().ident


def is_from_signal(error: BaseException) -> bool:
    """Whether a signal handler raised it. It then belongs to whoever called us."""
    if not is_main_thread():
        return False
    return isinstance(error, KeyboardInterrupt) or any(map(_is_handler, _frames(error)))


def may_have_ended_a_wait(error: BaseException) -> bool:
    """Whether it, or one that led to it, may have ended a wait for work that still runs."""
    errors = [error]
    for each in errors:
        if isinstance(each, TimeoutError) or not isinstance(each, Exception):
            return True
        if any(package_of(frame) in THREAD_PACKAGES for frame in _frames(each)):
            return True
        if is_from_signal(each):
            return True
        parts = each.exceptions if isinstance(each, ExceptionGroup) else ()
        for earlier in (each.__cause__, each.__context__, *parts):
            if earlier is not None and not any(earlier is seen for seen in errors):
                errors.append(earlier)
    return False


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _frames(error: BaseException) -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_tb(error.__traceback__))


def _is_handler(frame: FrameType) -> bool:
    """Python gives a handler the frame that it interrupts, which is also its caller. A handler
    that has deleted that argument is known by being installed."""
    code, values = frame.f_code, frame.f_locals
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + 1]:
        value = values.get(name)
        if value is None:
            if name not in values and any(code is each for each in _installed_handlers()):
                return True
        elif any(each is frame.f_back for each in (value if type(value) is tuple else (value,))):
            return True
    return False


def _installed_handlers() -> Iterator[object]:
    return (getattr(signal.getsignal(each), "__code__", None) for each in signal.valid_signals())
