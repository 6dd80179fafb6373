"""Does to a holder or to the server what a fault says."""

import asyncio
import contextlib
import signal
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path

import psutil

from leaseproof import now_ms
from leaseproof_proofs.servers import Etcd, Server
from leaseproof_proofs.servers.server import Data
from leaseproof_proofs.torture.history import Hold
from leaseproof_proofs.torture.journal import Injected, Journal, Stopped
from leaseproof_proofs.torture.plan import Fault
from leaseproof_proofs.torture.proxy import Proxy
from leaseproof_proofs.torture.timing import MARGIN_MS

_DATA: dict[str, Data] = {
    "restart": "kept",
    "wiped-restart": "wiped",
    "restored-restart": "restored",
}
_LOCK_WAIT_S = 60
_JUST_BEFORE_MS = 30
_LONGEST_TAKEOVER_S = 6


async def sleep_ms(length_ms: float) -> None:
    await asyncio.sleep(length_ms / 1000)


async def strike_holder(
    fault: Fault,
    hold: Hold,
    worker: psutil.Process,
    proxy: Proxy,
    journal: Journal,
    next_hold: Callable[[], Awaitable[Hold]],
) -> None:
    from_ms = now_ms()
    match fault.kind:
        case "kill":
            worker.kill()
        case "short-pause" | "long-pause":
            with _stopped(worker, journal):
                await sleep_ms(fault.length_ms)
        case "pause-past-takeover":
            with _stopped(worker, journal):
                # On SQLite, it may have been stopped with the lock that its rival needs.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LONGEST_TAKEOVER_S):
                        await next_hold()
                await sleep_ms(fault.length_ms)
        case "black-hole" | "lost-replies":
            with proxy.holding_back(requests=fault.kind == "black-hole"):
                await sleep_ms(fault.length_ms)
        case "refusal":
            with proxy.refusing():
                await sleep_ms(fault.length_ms)
        case "pause-at-deadline":
            with proxy.holding_back(requests=True):
                while (left_ms := hold.expiry_ms - MARGIN_MS - now_ms()) > _JUST_BEFORE_MS:
                    await sleep_ms(left_ms - _JUST_BEFORE_MS)
                with _stopped(worker, journal):
                    await sleep_ms(fault.length_ms)
                await sleep_ms(MARGIN_MS)
        case _:
            raise ValueError(f"{fault.kind} cannot befall a holder")
    journal.add(Injected(fault.kind, hold.began.hold, from_ms, now_ms()))


@contextlib.contextmanager
def _stopped(worker: psutil.Process, journal: Journal) -> Iterator[None]:
    from_ms = now_ms()
    worker.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        worker.send_signal(signal.SIGCONT)
        journal.add(Stopped(worker.pid, from_ms, now_ms()))


async def strike_server(fault: Fault, server: Server | Path, journal: Journal) -> None:
    """A path stands for a SQLite file."""
    if isinstance(server, Server) and fault.kind in _DATA:
        if fault.kind == "restored-restart":
            await asyncio.to_thread(server.back_up)
            await sleep_ms(fault.length_ms)
        from_ms = now_ms()
        await asyncio.to_thread(server.start, _DATA[fault.kind])
    else:
        async with _frozen(fault.kind, server):
            from_ms = now_ms()
            await sleep_ms(fault.length_ms)
    journal.add(Injected(fault.kind, None, from_ms, now_ms()))


@contextlib.asynccontextmanager
async def _frozen(kind: str, server: Server | Path) -> AsyncIterator[None]:
    if isinstance(server, Path):
        writer = sqlite3.connect(server, timeout=_LOCK_WAIT_S, check_same_thread=False)
        with contextlib.closing(writer):
            await asyncio.to_thread(writer.execute, "BEGIN IMMEDIATE")
            yield
    elif isinstance(server, Etcd) and kind == "frozen-leader":
        while not (leader := await asyncio.to_thread(server.leader)):
            await asyncio.to_thread(server.wait_until_ready)
        await asyncio.to_thread(leader.freeze)
        try:
            yield
        finally:
            await asyncio.to_thread(leader.thaw)
    else:
        await asyncio.to_thread(server.freeze)
        try:
            yield
        finally:
            await asyncio.to_thread(server.thaw)
