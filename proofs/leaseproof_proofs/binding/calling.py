"""Makes the user's code really run: awaits what can be awaited, and refuses what cannot."""

import asyncio
import concurrent.futures
import contextlib
import functools
import gc
import inspect
import warnings
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from typing import Any

from leaseproof_model import ModelError

_NOT_YET_RUN: dict[str, tuple[type, ...]] = {
    "loop over it": (Generator, AsyncGenerator, map, filter),
    "enter it with `with`": (contextlib.ContextDecorator, contextlib.AsyncContextDecorator),
    "call it": (functools.partial,),
}


class NotRunError(ModelError):
    """The binding is at fault, and not the code."""


class Caller:
    """One event loop serves a whole run, so that connections and tasks outlive a step."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def __call__(self, function: Callable[..., Any], *arguments: object) -> Any:
        result = function(*arguments)
        if result is None or type(result) in (bool, dict, list):  # nearly always
            return result
        while inspect.isawaitable(result) or isinstance(result, concurrent.futures.Future):
            result = self._awaited(result) if inspect.isawaitable(result) else result.result()
        repairs = (repair for repair, kinds in _NOT_YET_RUN.items() if isinstance(result, kinds))
        if repair := "call it" if inspect.isroutine(result) else next(repairs, None):
            name = getattr(function, "__qualname__", repr(function))
            raise NotRunError(
                f"{name} returned a {type(result).__name__}, whose code has not run: "
                f"{repair} in the binding, or return None if it is not meant to run"
            )
        return result

    def close(self) -> None:
        self._runner.close()

    def _awaited(self, awaitable: Awaitable[Any]) -> Any:
        async def wait() -> Any:
            return await awaitable

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            if inspect.iscoroutine(awaitable):
                awaitable.close()
            raise NotRunError(
                "async code cannot be run from inside an event loop: call assert_conforms from a "
                "plain `def`, or with `await asyncio.to_thread(...)`"
            )
        return self._runner.run(wait())


@contextlib.contextmanager
def no_dropped_coroutines() -> Iterator[None]:
    """A plain function can call an async one and drop it. Only Python's warning shows that."""
    dropped: list[str] = []
    gc.collect()  # what was dropped earlier is not this binding's doing
    with warnings.catch_warnings():
        warnings.filterwarnings("always", "coroutine .* was never awaited", RuntimeWarning)
        show = warnings.showwarning

        def note(message: Warning | str, *about: Any) -> None:
            if str(message).endswith("was never awaited"):
                dropped.append(f"{about[1]}:{about[2]}: {message}")
            else:
                show(message, *about)

        warnings.showwarning = note  # type: ignore[assignment]
        try:
            yield
        finally:
            gc.collect()
            if dropped:  # which also explains any mismatch
                raise NotRunError(f"{dropped[0]}, so its code did not run: await it, or return it")
