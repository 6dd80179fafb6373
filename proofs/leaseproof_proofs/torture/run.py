"""One run: a server, a crew of workers, and lanes of faults side by side."""

import asyncio
import contextlib
import functools
import itertools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

import psutil

import leaseproof
from leaseproof import now_ms
from leaseproof.stores.remote.connect import open_remote
from leaseproof_proofs.servers import SERVERS, Server, ServerError
from leaseproof_proofs.torture.crew import crew
from leaseproof_proofs.torture.faults import sleep_ms, strike_holder, strike_server
from leaseproof_proofs.torture.history import History, Hold
from leaseproof_proofs.torture.journal import Journal, Trouble
from leaseproof_proofs.torture.plan import Fault, Plan, plan
from leaseproof_proofs.torture.proxy import Proxy
from leaseproof_proofs.torture.timing import LEASE_MS
from leaseproof_proofs.torture.worker import Seat

_OPTIONS = f"?max_lease={LEASE_MS}ms"
# Its holders meet only the server's faults, so one is always there to meet them.
_CALM_NAME = "calm"
_THREADS_OF_WORKERS = (2, 1)
_LOOK_MS = 25
_RECOVERY_MS = 60_000
_LAST_WRITES_MS = 600


class _StuckError(Exception):
    pass


def torture(
    store: str, faults: int, seed: int, flaw: str | None, folder: Path, step: Callable[[], object]
) -> History:
    """`step` is called after each fault. The journal and all logs are left in `folder`."""
    with _server(store, folder) as server, contextlib.closing(Journal(folder)) as journal:
        run = _Run(server, journal, step)
        asyncio.run(run.carry_out(plan(store, faults, seed), folder, seed, flaw))
        run.history.extend(journal.news())
    return run.history


@contextlib.contextmanager
def _server(store: str, folder: Path) -> Iterator[Server | Path]:
    if store == "sqlite":
        leaseproof.connect(_sqlite_url(folder / "leases.db")).close()
        yield folder / "leases.db"
        return
    with SERVERS[store](nodes=3 if store == "etcd" else 1) as server:
        with open_remote(server.url + _OPTIONS) as opened:
            opened.declare_new()
        try:
            yield server
        finally:
            shutil.copyfile(server.log, folder / "server.log")


def _sqlite_url(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


class _Run:
    def __init__(self, server: Server | Path, journal: Journal, step: Callable[[], object]) -> None:
        self.history = History()
        self._server = server
        self._journal = journal
        self._step = step
        self._proxies: list[Proxy] = []

    async def carry_out(self, plan: Plan, folder: Path, seed: int, flaw: str | None) -> None:
        lanes = {f"job-{number}": lane for number, lane in enumerate(plan.lanes)}
        seats: list[Seat] = []
        async with contextlib.AsyncExitStack() as stack:
            for name, threads in itertools.product([_CALM_NAME, *lanes], _THREADS_OF_WORKERS):
                url = await self._route(stack)
                seats.append(Seat(len(seats), name, url, threads, has_long_jobs=name in lanes))
            self._crew = stack.enter_context(crew(folder, seats, seed, flaw))
            try:
                async with asyncio.TaskGroup() as group:
                    following = group.create_task(self._follow_journal())
                    striking = [group.create_task(self._on_holders(*x)) for x in lanes.items()]
                    striking.append(group.create_task(self._on_server(plan.server)))
                    await asyncio.wait(striking)
                    await sleep_ms(_LAST_WRITES_MS)
                    following.cancel()
            except* (_StuckError, ServerError, psutil.NoSuchProcess) as errors:
                self._journal.add(Trouble(f"the run ended early: {errors.exceptions[0]}"))

    async def _route(self, stack: contextlib.AsyncExitStack) -> str:
        self._proxies.append(proxy := Proxy())
        if isinstance(self._server, Path):
            return _sqlite_url(self._server)
        await stack.enter_async_context(proxy.serving(self._server.ports))
        return self._server.url_through(proxy.ports) + _OPTIONS

    async def _follow_journal(self) -> None:
        while self._crew.is_running() and not self.history.troubles:
            self.history.extend(self._journal.news())
            await sleep_ms(_LOOK_MS)
        raise _StuckError("the workers failed; see workers.log")

    async def _on_holders(self, name: str, faults: list[Fault]) -> None:
        next_hold = functools.partial(self._next_hold, name)
        for fault in faults:
            hold = await next_hold()
            worker = psutil.Process(hold.began.pid)
            await sleep_ms(fault.after_ms)
            proxy = self._proxies[hold.began.seat]
            await strike_holder(fault, hold, worker, proxy, self._journal, next_hold)
            self._step()
        await next_hold()

    async def _on_server(self, faults: list[Fault]) -> None:
        await self._next_hold(_CALM_NAME)
        for fault in faults:
            await sleep_ms(fault.after_ms)
            while (await self._next_hold(_CALM_NAME)).began.has_max_hold:
                pass
            await strike_server(fault, self._server, self._journal)
            self._step()
        await self._next_hold(_CALM_NAME)

    async def _next_hold(self, name: str) -> Hold:
        """One that begins from now on, which also shows that the last fault has been overcome."""
        since_ms, holds = now_ms(), self.history.by_name[name]
        while not (holds and holds[-1].began.at_ms > since_ms):
            if now_ms() > since_ms + _RECOVERY_MS:
                raise _StuckError(f"nobody was granted {name} for {_RECOVERY_MS // 1000} s")
            await sleep_ms(_LOOK_MS)
        return holds[-1]
