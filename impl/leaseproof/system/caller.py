"""Whoever called us, a thread or a task, so that logic which waits is written once for both.

Such logic is a coroutine that awaits only its `Caller`. For a thread, that never suspends.
"""

import asyncio
import contextlib
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from typing import Any, cast

from leaseproof.system.futures import awaited, uncancellable
from leaseproof.system.host import Host


class Caller:
    def __init__(self, host: Host, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.host = host
        self.loop = loop
        self.context = contextvars.copy_context()

    async def wait[T](self, future: Future[T]) -> T:
        return await asyncio.wrap_future(future) if self.loop else self.host.wait(future)

    async def call(self, function: Callable[..., object], *arguments: object) -> object:
        """Call the user's function, sync or async, where the caller is."""
        result = function(*arguments)
        if not inspect.isawaitable(result):
            return result
        return await result if self.loop else asyncio.run(awaited(result))


def this_task(host: Host) -> Caller:
    return Caller(host, asyncio.get_running_loop())


def complete[T](logic: Coroutine[Any, Any, T]) -> T:
    """Run `logic` for a caller that is a thread."""
    try:
        logic.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("the logic awaited something other than its caller")


def check_keywords(given: Mapping[str, object], kind: Any) -> None:
    """As Python does for a signature. Ignored, a misspelt timing would take its default."""
    for key in sorted(given.keys() - kind.__required_keys__ - kind.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {key!r}")
    for key in sorted(kind.__required_keys__ - given.keys()):
        raise TypeError(f"missing keyword argument {key!r}")


class Job:
    """The user's function, run apart from the caller so that it can be timed.

    It starts on a thread of its own. A coroutine then runs on the caller's loop, if there is one.
    """

    def __init__(self, caller: Caller, function: Callable[[], object]) -> None:
        self.ended: Future[object] = uncancellable()
        """Resolved when the function has really ended, however it ended."""
        self.may_linger = False
        """It was cancelled on a shared loop, where a thread that it awaited can outlive it."""
        self._caller = caller
        self._function = function
        self._cancelled = False
        self._task: asyncio.Task[Any] | None = None
        self._shared: object = None

    def start(self) -> None:
        """Raises `RuntimeError` if the process is out of threads."""
        context = self._caller.context.copy()
        self._caller.host.spawn(lambda: context.run(self._run))

    def cancel(self) -> None:
        """Cancel it if it is a coroutine. A thread can only be asked."""
        self._cancelled = True
        if task := self._task:
            with contextlib.suppress(RuntimeError):  # its loop has closed
                task.get_loop().call_soon_threadsafe(task.cancel)

    @property
    def is_stranded(self) -> bool:
        """Its loop has closed under it, so that it will never end."""
        return bool(self._shared and self._caller.loop and self._caller.loop.is_closed())

    def _run(self) -> None:
        try:
            result = self._function()
            if inspect.isawaitable(result):
                if loop := self._caller.loop:
                    self._shared = asyncio.run_coroutine_threadsafe(self._share(result), loop)
                    return
                result = asyncio.run(self._as_task(result))
        except BaseException as error:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(result)

    async def _as_task(self, awaitable: Awaitable[object]) -> object:
        self._task = asyncio.current_task()
        if self._cancelled and self._task:
            self._task.cancel()
        return await awaitable

    async def _share(self, awaitable: Awaitable[object]) -> None:
        try:
            result = await self._as_task(awaitable)
        except BaseException as error:
            self.may_linger = self._cancelled or isinstance(error, asyncio.CancelledError)
            self.ended.set_exception(error)
        else:
            self.may_linger = self._cancelled
            self.ended.set_result(result)
