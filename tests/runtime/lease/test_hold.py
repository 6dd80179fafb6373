"""`hold` on virtual time, in both shells."""

import asyncio
import contextlib
import math
import threading

import pytest

import leaseproof
from leaseproof import ExecutionAuthorityLostError, ExecutionOwnershipError, LeaseHeldError
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.requests import Release
from leaseproof_proofs.conformance.simulation.cluster import Cluster, plain_holds

TIMING = leaseproof.resolve_heartbeat_timing(30_000)


@pytest.fixture
def cluster():
    with contextlib.closing(
        Cluster(plain_holds("job", TIMING), MemoryStore, "job", [1, 1], 1)
    ) as cluster:
        yield cluster


@pytest.fixture(params=["thread", "asyncio"])
def shell(request):
    return request.param


def start(cluster, owner, shell, **options):
    cluster.start(owner, shell, **options)
    return cluster.holders[owner]


def answer(cluster, holder):
    message = holder.awaited
    cluster.land(message)
    cluster.deliver(message)


def next_timer(cluster, holder):
    timer = holder.process.next_timer()
    cluster.time.now_ms += timer.due_ms - holder.process.now_ms()
    cluster.fire(holder, timer)


def test_the_deadline_fires_while_the_store_hangs_and_release_waits_for_the_work(cluster, shell):
    holder = start(cluster, 0, shell)
    answer(cluster, holder)
    while not holder.worker.told_to_stop:
        next_timer(cluster, holder)
    assert cluster.time.now_ms == 25_000
    assert cluster.status().lease_id == holder.lease_id
    assert not any(isinstance(message.request, Release) for message in cluster.network)
    cluster.run(holder, "finish")
    if shell == "thread":
        answer(cluster, holder)
    # A cancelled task may have left a thread running, so its lease is left to expire.
    assert (cluster.status().lease_id is None) == (shell == "thread")
    assert isinstance(holder.worker.error, ExecutionAuthorityLostError)


def test_a_cancelled_task_keeps_its_lease_until_its_thread_returns():
    async def main():
        store, began, may_end = (
            leaseproof.connect("memory://"),
            threading.Event(),
            threading.Event(),
        )

        async def work():
            async with store.hold("job", TIMING) as lease:
                await lease.to_thread(lambda: (began.set(), may_end.wait(20)))

        task = asyncio.create_task(work())
        await asyncio.to_thread(began.wait, 20)
        for _ in range(20):
            task.cancel()
            await asyncio.sleep(0)
        held = store.read("job").lease_id is not None
        may_end.set()
        await asyncio.wait([task])
        return held, task.cancelled(), store.read("job").lease_id

    assert asyncio.run(main()) == (True, True, None)


def test_an_acquire_survives_a_lost_reply(cluster, shell):
    holder = start(cluster, 0, shell, wait_ms=0)
    cluster.land(holder.awaited)
    next_timer(cluster, holder)
    next_timer(cluster, holder)
    answer(cluster, holder)
    assert holder.worker.lease.token == 1


def test_a_cancelled_acquire_releases_a_grant_that_it_never_heard_of(cluster, shell):
    holder = start(cluster, 0, shell)
    cluster.land(holder.awaited)
    cluster.run(holder, "interrupt")
    answer(cluster, holder)
    assert cluster.status().lease_id is None
    assert isinstance(holder.worker.error, KeyboardInterrupt | asyncio.CancelledError)


def test_a_release_survives_cancellation(cluster, shell):
    holder = start(cluster, 0, shell)
    answer(cluster, holder)
    cluster.run(holder, "finish")
    release = holder.awaited
    cluster.run(holder, "interrupt")
    assert not release.abandoned
    cluster.land(release)
    assert cluster.status().lease_id is None


@pytest.mark.parametrize("wait_ms", [0, 700])
def test_a_wait_ends_on_time(cluster, shell, wait_ms):
    answer(cluster, start(cluster, 0, shell))
    rival = start(cluster, 1, shell, wait_ms=wait_ms)
    answer(cluster, rival)
    while not rival.worker.error:
        next_timer(cluster, rival)
        answer(cluster, rival)
    assert isinstance(rival.worker.error, LeaseHeldError)
    assert cluster.time.now_ms == wait_ms


@pytest.mark.parametrize(("wait_ms", "ends_ms"), [(0, 7515), (700, 1700)])
def test_a_silent_store_ends_an_acquire(cluster, shell, wait_ms, ends_ms):
    holder = start(cluster, 0, shell, wait_ms=wait_ms)
    while not holder.worker.error:
        next_timer(cluster, holder)
    assert type(holder.worker.error) is ExecutionOwnershipError
    assert (holder.worker.error.code, cluster.time.now_ms) == ("LOCK_TIMEOUT", ends_ms)


def test_a_waiter_takes_over_from_a_crashed_holder(cluster, shell):
    holder = start(cluster, 0, shell)
    answer(cluster, holder)
    cluster.crash(holder)
    rival = start(cluster, 1, shell, wait_ms=math.inf)
    answer(cluster, rival)
    while not rival.is_working:
        next_timer(cluster, rival)
        answer(cluster, rival)
    assert rival.worker.lease.token == 2
    assert 30_000 <= cluster.time.now_ms <= 30_250


def test_renewal_ends_with_work_that_dies(cluster, shell):
    holder = start(cluster, 0, shell)
    answer(cluster, holder)
    cluster.run(holder, "die")
    next_timer(cluster, holder)
    assert holder.worker.lease.lost.is_set()
    assert (len(holder.process.sent), holder.process.timers) == (1, [])


def test_an_error_in_the_block_passes_through_and_releases():
    store = leaseproof.connect("memory://")
    with pytest.raises(ZeroDivisionError), store.hold("job", TIMING) as lease:
        lease.write("progress")
        raise ZeroDivisionError
    assert store.read("job") == leaseproof.LeaseStatus(None, 1, 0, "progress")
    with pytest.raises(ExecutionAuthorityLostError):
        lease.check()


def test_a_loss_that_check_has_raised_is_not_raised_again(cluster):
    holder = start(cluster, 0, "thread")
    answer(cluster, holder)
    cluster.time.now_ms = 25_000
    with pytest.raises(ExecutionAuthorityLostError):
        holder.worker.lease.check()
    cluster.run(holder, "finish")
    answer(cluster, holder)
    assert (holder.worker.stage, holder.worker.error) == ("left", None)


def test_a_cancellation_from_elsewhere_stays_a_cancellation():
    async def main():
        store, inside = leaseproof.connect("memory://"), asyncio.Event()

        async def work():
            async with store.hold("job", TIMING) as lease:
                await lease.write_async("begun")
                inside.set()
                await asyncio.Future()

        task = asyncio.create_task(work())
        await inside.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), store.read("job")

    assert asyncio.run(main()) == (True, leaseproof.LeaseStatus(None, 1, 0, "begun"))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda store: store.hold("job", 30),
        lambda store: store.hold("", TIMING),
        lambda store: store.hold("job", TIMING, wait_ms=-1),
        lambda store: store.hold("job", TIMING, wait_ms=math.nan),
        lambda store: store.hold("job", TIMING, max_hold_ms=0),
    ],
)
def test_misuse_is_refused_before_any_request(misuse):
    with pytest.raises((TypeError, ValueError)):
        misuse(leaseproof.connect("memory://"))
