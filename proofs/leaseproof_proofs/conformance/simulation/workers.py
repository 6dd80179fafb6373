"""Work under the shipped `with` and `async with`, run one step at a time."""

import asyncio
from abc import ABC, abstractmethod
from concurrent.futures import Future
from typing import Literal

from leaseproof import (
    ExecutionAuthorityLostError,
    ExecutionOwnershipError,
    Hold,
    Lease,
    Turn,
    UnsafeStoreError,
)
from leaseproof_proofs.conformance.simulation.process import Process

Order = Literal["finish", "die", "interrupt"]
Shell = Literal["thread", "asyncio"]

_LOOP_TURNS = 4


class Worker(ABC):
    def __init__(self) -> None:
        self.stage: Literal["entering", "working", "leaving", "left", "died"] = "entering"
        self.lease: Lease | None = None
        self.error: BaseException | None = None
        self.was_cancelled = False
        self._order: Order | None = None

    @property
    def told_to_stop(self) -> bool:
        return self.lease is not None and self.lease.lost.is_set()

    @abstractmethod
    def _run_until_blocked(self) -> None: ...

    def run(self, order: Order | None = None) -> None:
        """Let the worker act on `order` and on what has happened, until it must wait again."""
        self._order = order
        self._run_until_blocked()
        expected = ExecutionOwnershipError | ExecutionAuthorityLostError | UnsafeStoreError
        if isinstance(self.error, Exception) and not isinstance(self.error, expected):
            raise self.error

    def _ended(self, error: BaseException | None) -> None:
        self.error = error
        if self.stage != "died":
            self.stage = "left"


class ThreadWorker(Worker):
    def __init__(self, process: Process, hold: Hold | Turn) -> None:
        super().__init__()
        self._process = process
        self._ordered: Future[None] = Future()
        process.spawn(lambda: self._main(hold))

    def _run_until_blocked(self) -> None:
        if self._order and self.stage == "working":
            self._ordered.set_result(None)
        elif self._order == "interrupt":
            self._process.interrupt()
        self._process.settle()

    def _main(self, hold: Hold | Turn) -> None:
        try:
            self.lease, self.stage = hold.__enter__(), "working"
            self._process.wait(self._ordered)
            self.stage = "died" if self._order == "die" else "leaving"
            if self.stage == "leaving":
                hold.__exit__(None, None, None)
        except BaseException as error:
            self._ended(error)
        else:
            self._ended(None)


class LeftoverWorker(Worker):
    """A thread that works on after its block has ended."""

    def __init__(self, process: Process, block: Worker) -> None:
        super().__init__()
        self.stage, self.lease = "working", block.lease
        self._process = process
        self._block = block
        process.has_leftovers = True
        block.run("finish")

    def _run_until_blocked(self) -> None:
        process = self._process
        if self._order and self.stage == "working":
            self.stage = "leaving" if self._order == "finish" else "died"
            process.has_leftovers = self.stage == "died"
            for timer in process.timers.copy():  # the runtime's next look at the thread
                timer.clear()
                if self.stage == "leaving":
                    timer.callback()
        self._block.run("interrupt" if self._order == "interrupt" else None)
        if self.stage == "leaving" and not process.timers:
            self._block.run("interrupt")
            self._ended(None)


class TaskWorker(Worker):
    """A task that takes its time to stop when it is cancelled."""

    def __init__(self, loop: asyncio.AbstractEventLoop, hold: Hold | Turn) -> None:
        super().__init__()
        self._loop = loop
        self._ordered = asyncio.Event()
        self._cancellation: asyncio.CancelledError | None = None
        self._task = loop.create_task(self._main(hold))

    @property
    def told_to_stop(self) -> bool:
        return self.was_cancelled

    def _run_until_blocked(self) -> None:
        if self._order and self.stage == "working":
            self._ordered.set()
        elif self._order == "interrupt":
            self._task.cancel()
        for _ in range(_LOOP_TURNS):
            self._loop.call_soon(self._loop.stop)
            self._loop.run_forever()

    async def _main(self, hold: Hold | Turn) -> None:
        try:
            self.lease, self.stage = await hold.__aenter__(), "working"
            while not self._ordered.is_set():
                try:
                    await self._ordered.wait()
                except asyncio.CancelledError as cancellation:
                    self._cancellation, self.was_cancelled = cancellation, True
            self.stage = "died" if self._order == "die" else "leaving"
            if self.stage == "leaving":
                await hold.__aexit__(None, self._cancellation, None)
        except (Exception, asyncio.CancelledError) as error:
            self._ended(error)
        else:
            self._ended(None)
