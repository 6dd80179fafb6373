"""Tells a probe that is wrong from one whose sandbox cannot be reached.

A failed probe can release a lock. A bug fails every time, so it would release every live turn's.
"""

import asyncio
import contextlib
import inspect
import re

from leaseproof.passwords import redacted

_WRONG_LOOP_OR_THREAD = re.compile(r"(event|different|running) loop|coroutine|main thread", re.I)
_MISUSES = ("ProgrammingError", "SynchronousOnlyOperation")  # of any SQL driver, and of Django


def check_probe(name: str, probe: object) -> None:
    if not callable(probe):
        raise TypeError(f"{name} must be a function, not {redacted(repr(probe)):.200}")
    with contextlib.suppress(ValueError):  # a built-in with no signature
        try:
            inspect.signature(probe, follow_wrapped=False).bind()
        except TypeError as error:
            raise TypeError(f"{name} is called with no arguments: {error}") from None


def is_mistake(error: BaseException) -> bool:
    """A library's own errors stand for failures. Of Python's, only those that I/O raises do."""
    kind = type(error)
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_mistake, error.exceptions))
    if kind is RuntimeError:
        return bool(_WRONG_LOOP_OR_THREAD.search(str(error)))
    if kind is Exception or isinstance(error, OSError | EOFError | asyncio.CancelledError):
        return False
    return kind.__module__ == "builtins" or any(base.__name__ in _MISUSES for base in kind.__mro__)
