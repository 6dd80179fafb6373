"""leaseproof beside redis-py, python-redis-lock and tooz, on one Redis that it starts:
pip install '.[redis]' python-redis-lock tooz && python benchmarks/redis_locks.py
"""

import asyncio
import contextlib
import importlib
import statistics
import threading
import time
from collections.abc import Callable
from typing import Any

import redis
import redis.asyncio

import leaseproof
from leaseproof.stores.remote.connect import open_remote
from leaseproof_proofs.servers import Redis
from measure import show_at_least

Lock = Callable[[str], Any]

TIMING = leaseproof.resolve_heartbeat_timing(30_000, pace="sent")
SHORT = leaseproof.resolve_heartbeat_timing(3000, 1500, pace="sent")  # tooz renews at half-time
_ROUNDS, _HOLDS, _TASKS, _HELD_S = 9, 2000, 100, 10


def in_turn(lock: Lock) -> None:
    for _ in range(_HOLDS):
        with lock("job"):
            pass


async def at_once(lock: Lock) -> None:
    async def work(name: str) -> None:
        for _ in range(_HOLDS // _TASKS):
            async with lock(name):
                pass

    await asyncio.gather(*(work(f"job {n}") for n in range(_TASKS)))


def rates(run: Callable[[Lock], object], *locks: Lock) -> list[float]:
    """Holds a second. The contenders take turns, so that they meet the same machine."""
    seconds: list[list[float]] = [[] for _ in locks]
    for _ in range(_ROUNDS):
        for lock, taken in zip(locks, seconds, strict=True):
            began = time.perf_counter()
            run(lock)
            taken.append(time.perf_counter() - began)
    return [_HOLDS / statistics.median(taken) for taken in seconds]


def holding(lock: Lock, count: int) -> tuple[float, int]:
    """CPU seconds and threads. Leaving a leaseproof hold raises if it was lost."""
    with contextlib.ExitStack() as stack:
        for n in range(count):
            stack.enter_context(lock(f"held {n}"))
        began = time.process_time()
        time.sleep(_HELD_S)
        return time.process_time() - began, threading.active_count()


def main(server: Redis) -> None:
    store, client = open_remote(server.url), redis.Redis.from_url(server.url)
    store.declare_new()
    redis_lock = importlib.import_module("redis_lock")
    ours, bare, renewing = rates(
        in_turn,
        lambda name: store.hold(name, TIMING),
        lambda name: client.lock(name, timeout=30),
        lambda name: redis_lock.Lock(client, name, expire=30, auto_renewal=True),
    )
    print(f"a second: {ours:.0f} ours, {bare:.0f} redis-py, {renewing:.0f} python-redis-lock")
    show_at_least("acquire + release, against redis-py's Lock", ours / bare, 1)
    show_at_least("the same, against python-redis-lock", ours / renewing, 2)

    with asyncio.Runner() as runner:
        pool = redis.asyncio.Redis.from_url(server.url, max_connections=2 * _TASKS)
        ours, theirs = rates(
            lambda lock: runner.run(at_once(lock)),
            lambda name: store.hold(name, TIMING),
            lambda name: pool.lock(name, timeout=30),
        )
        runner.run(pool.aclose())
    print(f"a second: {ours:.0f} ours, {theirs:.0f} redis-py")
    show_at_least(f"{_TASKS} asyncio holders, against redis-py's", ours / theirs, 10)

    for count in (10_000, 1000):
        ours, threads = holding(lambda name: store.hold(name, SHORT), count)
        print(
            f"{count} leases of 3 s for {_HELD_S} s: none lost, {ours:.2f} CPU s, {threads} threads"
        )
    tooz = importlib.import_module("tooz.coordination")
    url = f"redis://127.0.0.1:{server.port}?lock_timeout=3&membership_timeout=3&timeout=3"
    coordinator = tooz.get_coordinator(url, b"benchmark")
    coordinator.start(start_heart=True)
    before = client.info("commandstats").get("cmdstat_pexpire", {}).get("calls", 0)
    theirs, threads = holding(lambda name: coordinator.get_lock(name.encode()), 1000)
    renewals = client.info("commandstats")["cmdstat_pexpire"]["calls"] - before
    coordinator.stop()
    print(f"tooz: {theirs:.2f} CPU s, {threads} threads, {renewals} renewals")
    show_at_least("tooz's CPU for 1,000 leases, against ours", theirs / ours, 5)


if __name__ == "__main__":
    with Redis("--appendonly", "no") as started:
        main(started)
