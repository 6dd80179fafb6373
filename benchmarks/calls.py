"""Times each runtime call on each store, with 100 and with 1,000 leases held beside it:
python benchmarks/calls.py
"""

import asyncio
import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

import leaseproof
from leaseproof.stores.remote.store import RemoteStore
from leaseproof_proofs.servers import Etcd, Postgres, Redis

TIMING = leaseproof.resolve_heartbeat_timing(30_000, pace="sent")


def _not_asked(*_: object) -> NoReturn:
    raise AssertionError("a free lock needs no probe")


def median_us(call: Callable[[], object], runs: int = 200) -> float:
    seconds = []
    for _ in range(runs):
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1e6


def figures(store: leaseproof.LeaseStore, count: int, root: str) -> Iterator[tuple[str, float]]:
    def enter(hold: Callable[[], contextlib.AbstractContextManager[object]]) -> None:
        with hold():
            pass

    async def at_once() -> None:
        async def work(name: str) -> None:
            async with store.hold(name, TIMING):
                pass

        await asyncio.gather(*(work(f"task {n}") for n in range(count)))

    def beat() -> None:
        summary = leaseproof.run_supervisor_beat(root, store=store, run_tick_fn=lambda *_: None)
        if len(summary.ticked) != count:
            raise SystemExit(f"only {len(summary.ticked)} of {count} loops were ticked")

    with contextlib.ExitStack() as held:
        for n in range(count):
            lease = held.enter_context(store.hold(f"held {n}", TIMING))
            leaseproof.add_loop(root, f"loop-{n}")
        guarded = leaseproof.TurnLockTiming(guard=TIMING)
        lock = leaseproof.TurnLock(
            store, "chat", guarded, probe_sandbox=_not_asked, probe_session=_not_asked
        )
        yield "hold", median_us(lambda: enter(lambda: store.hold("job", TIMING)))
        yield "async hold, each", median_us(lambda: asyncio.run(at_once()), 5) / count
        yield "turn lock", median_us(lambda: enter(lock.hold))
        yield "check", median_us(lease.check)
        yield "write", median_us(lambda: lease.write("x" * count))
        yield "read", median_us(lambda: store.read(lease.name))
        yield "holders, each", median_us(store.holders, 5) / count
        yield "beat, each", median_us(beat, 3) / count


def main(folder: str, *server_urls: str) -> None:
    for number, url in enumerate(("memory://", f"sqlite:///{folder}/leases.db", *server_urls)):
        with leaseproof.connect(url) as store:
            if isinstance(store, RemoteStore):
                store.declare_new()
            small, large = (dict(figures(store, n, f"{folder}/{number}-{n}")) for n in (100, 1000))
        print(f"{url.partition(':')[0]}, in microseconds")
        for name in small:
            print(f"  {name:<18}{small[name]:>9.0f}{large[name]:>9.0f}", flush=True)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        Postgres() as postgres,
        Redis("--appendonly", "no") as redis,
        Etcd() as etcd,
    ):
        main(scratch, postgres.url, redis.url, etcd.url)
