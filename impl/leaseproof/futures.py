"""Small things that threads and asyncio both need."""

import asyncio
import contextlib
from collections.abc import Awaitable
from concurrent.futures import Future, InvalidStateError
from typing import Any


def uncancellable() -> Future[Any]:
    """A future that outlives the cancellation of a task that awaits it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def resolve(future: Future[None]) -> None:
    with contextlib.suppress(InvalidStateError):  # a reply and its timeout race
        future.set_result(None)


async def awaited(awaitable: Awaitable[object]) -> object:
    return await awaitable


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
