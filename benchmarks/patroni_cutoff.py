"""Cuts a real Patroni primary off from etcd, and prints when each member took writes, as CSV.

It needs `patroni` on PATH, with PostgreSQL and etcd. Everything runs on loopback. The watchdog is
Patroni's `testing` driver on a pipe, so it shows its feeding and resets nothing.
"""

import argparse
import asyncio
import contextlib
import csv
import json
import math
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

import psycopg

from leaseproof_proofs.servers import Etcd
from leaseproof_proofs.servers.ports import LOOPBACK, reserved_port
from leaseproof_proofs.servers.process import Process
from leaseproof_proofs.servers.programs import find_program, unprivileged
from leaseproof_proofs.torture.proxy import Proxy

POLL_S = 0.1
LONGEST_RUN_S = 400
UPDATE = b"/lease/keepalive"
MOMENTS = "fed_s", "demotes_s", "last_write_s", "rival_writes_s"
"""Each counts from the reply to the old primary's last confirmed update."""
Phase = Literal[
    "asleep", "before update", "reply lost", "after update", "after slow read", "after retry"
]


class Case(NamedTuple):
    ttl: int
    loop_wait: int
    retry_timeout: int
    cut: Literal["black hole", "refused"]
    phase: Phase
    use_proxies: bool = False
    endpoints: int = 1
    safety_margin: int = 5
    api_cut: bool = True
    """Whether the replica loses sight of the primary's REST API too."""
    outage_s: float = math.inf


CASES = [
    Case(60, 10, 40, "black hole", "after update"),
    Case(30, 10, 10, "black hole", "after slow read", endpoints=3),
    Case(30, 10, 10, "black hole", "after update"),
    Case(30, 10, 10, "black hole", "before update"),
    Case(30, 10, 10, "refused", "asleep"),
    Case(30, 10, 10, "black hole", "after update", use_proxies=True),
    Case(30, 10, 10, "black hole", "after slow read"),
    Case(30, 10, 20, "black hole", "after update"),
    Case(30, 10, 10, "black hole", "asleep", endpoints=3),
    Case(30, 10, 10, "black hole", "after update", endpoints=3),
    Case(30, 10, 10, "black hole", "before update", use_proxies=True),
    Case(30, 10, 10, "black hole", "after slow read", use_proxies=True),
    Case(30, 10, 10, "black hole", "reply lost"),
    Case(30, 10, 10, "refused", "before update"),
    Case(30, 10, 10, "refused", "after update"),
    Case(30, 10, 20, "black hole", "before update", safety_margin=-1),
    Case(30, 10, 20, "refused", "asleep"),
    Case(30, 10, 20, "black hole", "after update", api_cut=False),
    Case(30, 10, 20, "black hole", "after update", use_proxies=True),
    Case(30, 5, 3, "black hole", "after update"),
    Case(30, 5, 3, "black hole", "asleep", endpoints=3),
    Case(30, 5, 3, "refused", "before update"),
    Case(20, 2, 5, "black hole", "after update", safety_margin=-1),
    Case(20, 2, 5, "black hole", "after update", use_proxies=True),
    Case(60, 10, 10, "black hole", "after update"),
    Case(30, 10, 20, "black hole", "after update", endpoints=3),
    Case(30, 10, 10, "black hole", "after retry", endpoints=3),
    Case(40, 10, 15, "black hole", "after retry", endpoints=3),
    Case(30, 10, 10, "black hole", "before update", outage_s=3),
    Case(30, 10, 10, "black hole", "before update", endpoints=3, outage_s=3),
    Case(30, 10, 10, "refused", "before update", outage_s=3),
    Case(30, 10, 10, "black hole", "before update", endpoints=3, outage_s=7.5),
]


class Tap:
    """Between the primary and the proxy. It sees each renewal of the lease, and its reply."""

    def __init__(self) -> None:
        self.target = 0
        self.confirmed_at = 0.0
        self.on_request: Callable[[bytes], None] = lambda request: None

    async def relay(self, requests: asyncio.StreamReader, replies: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(replies):
            from_store, to_store = await asyncio.open_connection(LOOPBACK, self.target)
            await asyncio.gather(
                self._pump(requests, to_store, self._see_request),
                self._pump(from_store, replies, self._see_reply),
            )

    def _see_request(self, data: bytes) -> None:
        if data.startswith(b"POST"):
            self.on_request(data)

    def _see_reply(self, data: bytes) -> None:
        if b'"TTL"' in data:
            self.confirmed_at = time.time()

    async def _pump(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, see: Callable[[bytes], None]
    ) -> None:
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while data := await source.read(65536):
                see(data)
                sink.write(data)


class Member:
    def __init__(self, name: str, parent: Path, stack: contextlib.AsyncExitStack) -> None:
        self.name, self.folder, self.stack = name, parent / name, stack
        self.folder.mkdir()
        self.port, self.api_port = (stack.enter_context(reserved_port()) for _ in range(2))
        self.log = self.folder / "patroni.log"
        self.writes: list[float] = []
        self.fed_at = 0.0
        self.watchdog_timeout = 0

    def start(self, case: Case, etcd_ports: list[int], use_proxies: bool, api_port: int) -> None:
        initdb = find_program(
            "initdb", package="postgresql", also_in=Path("/usr/lib/postgresql").glob("*/bin")
        )
        small = {"fsync": "off", "shared_buffers": "16MB", "unix_socket_directories": ""}
        timing = {name: getattr(case, name) for name in ("ttl", "loop_wait", "retry_timeout")}
        config = {
            "scope": "cutoff",
            "name": self.name,
            "restapi": {
                "listen": f"{LOOPBACK}:{self.api_port}",
                "connect_address": f"{LOOPBACK}:{api_port}",
            },
            "etcd3": {
                "hosts": [f"{LOOPBACK}:{port}" for port in etcd_ports],
                "use_proxies": use_proxies,
            },
            "bootstrap": {
                "dcs": timing,
                "initdb": ["no-sync", {"encoding": "UTF8"}, {"wal-segsize": "1"}],
            },
            "postgresql": {
                "listen": f"{LOOPBACK}:{self.port}",
                "connect_address": f"{LOOPBACK}:{self.port}",
                "data_dir": str(self.folder / "data"),
                "bin_dir": str(Path(initdb).resolve().parent),
                "pgpass": str(self.folder / "pgpass"),
                "authentication": {
                    "superuser": {"username": "postgres"},
                    "replication": {"username": "postgres"},
                },
                "basebackup": ["no-sync", {"checkpoint": "fast"}],
                "parameters": small | {"dynamic_shared_memory_type": "mmap"},
            },
            "watchdog": {
                "mode": "required",
                "driver": "testing",
                "device": str(self._watchdog_pipe()),
                "safety_margin": case.safety_margin,
            },
        }
        file = self.folder / "patroni.yml"
        file.write_text(json.dumps(config))
        patroni = [*unprivileged(self.folder), find_program("patroni", package="patroni")]
        env = {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"}
        process = Process([*patroni, str(file)], self.log, env)
        self.stack.push_async_callback(asyncio.to_thread, _shut_down, process)
        self.stack.callback(asyncio.create_task(self._keep_writing()).cancel)

    def logged_at(self, message: str) -> float | None:
        found = re.search(rf"^(\S+ \S+) INFO: {message}", self.log.read_text(), re.MULTILINE)
        return datetime.fromisoformat(found[1]).replace(tzinfo=UTC).timestamp() if found else None

    def _watchdog_pipe(self) -> Path:
        path = self.folder / "watchdog"
        os.mkfifo(path)
        path.chmod(0o666)
        pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self.stack.callback(os.close, pipe)

        def read() -> None:
            data = os.read(pipe, 4096)
            if timeout := re.search(rb"Ctimeout=(\d+)", data):
                self.watchdog_timeout = int(timeout[1])
            if b"1" in data:
                self.fed_at = time.time()

        loop = asyncio.get_running_loop()
        loop.add_reader(pipe, read)
        self.stack.callback(loop.remove_reader, pipe)
        return path

    async def _keep_writing(self) -> None:
        while True:
            with contextlib.suppress(psycopg.OperationalError):
                async with await psycopg.AsyncConnection.connect(
                    host=LOOPBACK, port=self.port, user="postgres", autocommit=True
                ) as connection:
                    while True:
                        with contextlib.suppress(psycopg.errors.ReadOnlySqlTransaction):
                            await connection.execute(
                                "create table if not exists beats (); "
                                "insert into beats default values"
                            )
                            self.writes.append(time.time())
                        await asyncio.sleep(POLL_S)
            await asyncio.sleep(5 * POLL_S)


def _shut_down(process: Process) -> None:
    process.send(signal.SIGTERM)  # unlike a kill, this lets PostgreSQL free its shared memory
    process.wait(15)
    process.kill()


async def until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(POLL_S)


@contextlib.contextmanager
def cut_off(case: Case, proxies: list[Proxy]) -> Iterator[None]:
    with contextlib.ExitStack() as cuts:
        for proxy in proxies:
            cuts.enter_context(
                proxy.refusing()
                if case.cut == "refused"
                else proxy.holding_back(requests=case.phase != "reply lost")
            )
        yield


async def cut_at_phase(case: Case, tap: Tap, store: Proxy, cut: Callable[[], object]) -> None:
    earlier = tap.confirmed_at
    await until(lambda: tap.confirmed_at > earlier)
    await asyncio.sleep(0.5)
    if case.phase == "asleep":
        cut()
        return
    if case.phase == "after slow read":
        with store.refusing():  # the watch breaks, so the next read waits for it
            await asyncio.sleep(case.loop_wait + case.retry_timeout - 4)
    # After an update it writes its WAL position, and after a retry it first lists etcd's members.
    triggers = {"after update": b"/kv/put", "after retry": b"/member/list"}
    trigger = triggers.get(case.phase, UPDATE)
    done = asyncio.Event()
    breaks_an_attempt = case.phase == "after retry"

    def on_request(request: bytes) -> None:
        nonlocal breaks_an_attempt
        if breaks_an_attempt and UPDATE in request:
            breaks_an_attempt = False
            raise ConnectionResetError
        if trigger in request and not done.is_set():
            cut()
            done.set()

    tap.on_request = on_request
    await done.wait()


async def measure(case: Case) -> dict[str, object]:
    async with asyncio.timeout(LONGEST_RUN_S), contextlib.AsyncExitStack() as stack:
        tap, store, api = Tap(), Proxy(), Proxy()
        ports = []
        for _ in range(case.endpoints):
            listener = await asyncio.start_server(tap.relay, LOOPBACK, 0)
            stack.callback(listener.close)
            ports.append(listener.sockets[0].getsockname()[1])
        # Patroni asks etcd for its addresses, and would otherwise go round the proxy.
        urls = ",".join(f"http://{LOOPBACK}:{port}" for port in ports)
        etcd = await asyncio.to_thread(stack.enter_context, Etcd(f"--advertise-client-urls={urls}"))
        etcd.folder.chmod(0o755)
        old, new = Member("old", etcd.folder, stack), Member("new", etcd.folder, stack)
        await stack.enter_async_context(store.serving([etcd.port]))
        await stack.enter_async_context(api.serving([old.api_port]))
        tap.target = store.ports[0]

        old.start(case, ports, case.use_proxies, api.ports[0])
        await until(lambda: old.writes and old.watchdog_timeout)
        new.start(case, [etcd.port], True, new.api_port)
        await until(lambda: new.log.exists() and new.logged_at("no action"))

        cut = cut_off(case, [store, api] if case.api_cut else [store])
        cuts = stack.enter_context(contextlib.ExitStack())
        await cut_at_phase(case, tap, store, lambda: cuts.enter_context(cut))
        if case.outage_s < math.inf:
            await asyncio.sleep(case.outage_s)
            cuts.close()
            await asyncio.sleep(case.ttl)
            return case._asdict() | {"demoted": old.logged_at("Demoting self") is not None}
        await until(lambda: new.writes and old.logged_at("Demoting self"))
        await until(lambda: time.time() > old.writes[-1] + 3)

        times = old.fed_at, old.logged_at("Demoting self") or 0, old.writes[-1], new.writes[0]
        since_update = {
            name: round(at - tap.confirmed_at, 2) for name, at in zip(MOMENTS, times, strict=True)
        }
        outcome = {"demoted": True, "watchdog_timeout_s": old.watchdog_timeout}
        return case._asdict() | outcome | since_update


async def main(cases: list[Case], at_once: int) -> int:
    room = asyncio.Semaphore(at_once)
    columns = [*Case._fields, "demoted", "watchdog_timeout_s", *MOMENTS]
    output = csv.DictWriter(sys.stdout, columns, lineterminator="\n")
    output.writeheader()
    rows = 0

    async def run(case: Case) -> None:
        nonlocal rows
        async with room:
            try:
                row = await measure(case)
            except TimeoutError:
                print(f"no result within {LONGEST_RUN_S} s: {case}", file=sys.stderr)
                return
        output.writerow(row)
        sys.stdout.flush()
        rows += 1

    await asyncio.gather(*map(run, cases))
    return 0 if rows == len(cases) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=int, help="positions in CASES; all by default")
    parser.add_argument("--at-once", type=int, default=6, help="how many clusters run together")
    options = parser.parse_args()
    sys.exit(asyncio.run(main([CASES[n] for n in options.cases] or CASES, options.at_once)))
