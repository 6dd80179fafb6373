"""However a block ends, its work is told to stop, and no rival starts before it has."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

import leaseproof
from leaseproof import ExecutionAuthorityLostError
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.requests import Release, Renew
from leaseproof.timing.safety import Assumed
from leaseproof_proofs.conformance.simulation.cluster import Cluster, plain_holds
from support import eventually

TIMING = leaseproof.resolve_heartbeat_timing(600_000)
QUICK = leaseproof.resolve_heartbeat_timing(60_000, 10, attempt_timeout_ms=20_000)


@pytest.fixture
def store():
    return leaseproof.connect("memory://")


def is_held(store):
    return store.read("job").lease_id is not None


class Work:
    """A thread's job, which lasts until the test ends it."""

    def __init__(self):
        self.began, self.may_end = threading.Event(), threading.Event()

    def __call__(self, lease=None):
        if lease:
            lease.check()
        self.began.set()
        self.may_end.wait(20)

    async def has_begun(self):
        while not self.began.is_set():
            await asyncio.sleep(0.001)

    def holds_up_the_release(self, store, lease):
        assert lease.lost.is_set()
        assert is_held(store)
        self.may_end.set()
        eventually(lambda: not is_held(store))


@pytest.fixture
def work():
    work = Work()
    yield work
    work.may_end.set()


@pytest.fixture
def pool(work):
    with ThreadPoolExecutor() as pool:
        yield pool
        work.may_end.set()


async def cancelled(block, wait):
    task = asyncio.create_task(block(lambda: wait(task.cancel)))
    await asyncio.wait([task])
    assert task.cancelled()


async def timed_out(wait):
    async with asyncio.timeout(None) as timeout:
        await wait(lambda: timeout.reschedule(0))


async def outer_timeout(block, wait):
    with pytest.raises(TimeoutError):
        await timed_out(lambda expire: block(lambda: wait(expire)))


async def inner_timeout(block, wait):
    with pytest.raises(TimeoutError):
        await block(lambda: timed_out(wait))


async def swallowed_timeout(block, wait):
    async def body():
        with contextlib.suppress(TimeoutError):
            await timed_out(wait)

    await block(body)


async def failed_sibling(block, wait):
    async def sibling():
        await fail.wait()
        raise ZeroDivisionError

    async def body():
        async with asyncio.TaskGroup() as group:
            group.create_task(wait(fail.set))
            group.create_task(sibling())

    fail = asyncio.Event()
    with pytest.RaisesGroup(ZeroDivisionError):
        await block(body)


async def closed_coroutine(block, wait):
    class Pause:
        def __await__(self):
            yield

    begun = asyncio.Event()
    waiting = asyncio.create_task(wait(begun.set))
    coroutine = block(Pause)
    coroutine.send(None)
    await begun.wait()
    coroutine.send(None)
    coroutine.close()
    waiting.cancel()


AWAITS = {
    "to_thread": lambda work, pool: asyncio.to_thread(work),
    "run_in_executor": lambda work, pool: asyncio.get_running_loop().run_in_executor(pool, work),
    "wrap_future": lambda work, pool: asyncio.wrap_future(pool.submit(work)),
}


@pytest.mark.parametrize("awaits", AWAITS)
@pytest.mark.parametrize(
    "way_out",
    [cancelled, outer_timeout, inner_timeout, swallowed_timeout, failed_sibling, closed_coroutine],
)
def test_the_release_waits_for_an_awaited_thread(store, work, pool, way_out, awaits):
    leases = []

    async def block(body):
        async with store.hold("job", TIMING) as lease:
            leases.append(lease)
            await body()

    async def wait(interrupt):
        thread = asyncio.ensure_future(AWAITS[awaits](work, pool))
        await work.has_begun()
        interrupt()
        await thread

    async def main():
        await way_out(block, wait)
        work.holds_up_the_release(store, *leases)

    asyncio.run(main())


def catching_timeouts(wait):
    def give_up(work, pool):
        with contextlib.suppress(TimeoutError):
            wait(pool.submit(work))

    return give_up


def join_briefly(work, pool):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join(0.001)


GIVES_UP = {
    "result": catching_timeouts(lambda job: job.result(0.001)),
    "exception": catching_timeouts(lambda job: job.exception(0.001)),
    "wait": catching_timeouts(lambda job: concurrent.futures.wait(iter([job]), 0.001)),
    "as_completed": catching_timeouts(lambda job: next(concurrent.futures.as_completed([job], 0))),
    "join": join_briefly,
}


@pytest.mark.parametrize("how", GIVES_UP)
def test_the_release_waits_for_a_thread_that_the_block_gave_up_on(store, work, pool, how):
    with store.hold("job", TIMING) as lease, store.hold("inner", TIMING):
        GIVES_UP[how](work, pool)
    work.holds_up_the_release(store, lease)


def through_anyio(work, pool):
    return pytest.importorskip("anyio.to_thread").run_sync(work, abandon_on_cancel=True)


@pytest.mark.parametrize("awaits", [*AWAITS.values(), through_anyio], ids=[*AWAITS, "anyio"])
def test_a_block_that_a_pool_enters_and_leaves_waits_for_its_thread(store, work, pool, awaits):
    async def main():
        hold = store.hold("job", TIMING)
        lease = await asyncio.to_thread(hold.__enter__)
        thread = asyncio.ensure_future(awaits(work, pool))
        await work.has_begun()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(thread, 0.001)
        await asyncio.to_thread(hold.__exit__, None, None, None)
        work.holds_up_the_release(store, lease)

    asyncio.run(main())


def test_a_rival_does_not_hold_up_the_release_that_it_waits_for(store):
    def rival():
        with store.hold("job", TIMING, wait_ms=20_000) as lease:
            tokens.append(lease.token)

    tokens, thread = [], threading.Thread(target=rival)
    with contextlib.suppress(TimeoutError), store.hold("job", TIMING):
        thread.start()
        thread.join(0.05)
        raise TimeoutError
    thread.join()
    assert tokens == [2]


def test_a_wait_outside_the_block_holds_up_nothing(store, work, pool):
    GIVES_UP["result"](work, pool)
    with store.hold("job", TIMING):
        pool.submit(int).result()
    assert not is_held(store)


async def stop_waiting(child):
    await asyncio.wait([child], timeout=0.001)


async def cancel_the_child(child):
    child.cancel()
    await asyncio.wait([child])


async def fail_beside(child):
    async def sibling():
        raise ZeroDivisionError

    await asyncio.gather(child, sibling())


@pytest.mark.parametrize("awaits", AWAITS)
@pytest.mark.parametrize("give_up", [stop_waiting, cancel_the_child, fail_beside])
def test_the_release_waits_for_the_thread_of_a_child_task(store, work, pool, give_up, awaits):
    async def child():
        await AWAITS[awaits](work, pool)

    async def main():
        with contextlib.suppress(ZeroDivisionError):
            async with store.hold("job", TIMING) as lease:
                task = asyncio.create_task(child())
                await work.has_begun()
                await give_up(task)
        work.holds_up_the_release(store, lease)

    asyncio.run(main())


@pytest.mark.parametrize("shell", ["function", "coroutine", "shared loop"])
def test_a_tick_keeps_its_lease_for_a_thread_that_it_gave_up_on(tmp_path, store, pool, shell):
    began, seen = threading.Event(), []

    def job(stop):
        began.set()
        seen.append(stop.wait(5))
        time.sleep(0.05)
        seen.append(store.read("loop:a").lease_id is not None)

    def function(root, loop_id, signal):
        concurrent.futures.wait([pool.submit(job, signal)], 0.001)

    async def coroutine(root, loop_id, signal):
        thread = asyncio.wrap_future(pool.submit(job, signal))
        assert began.wait(20)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(thread, 0.001)

    leaseproof.add_loop(tmp_path, "a")
    options = {"store": store, "run_tick_fn": function if shell == "function" else coroutine}
    if shell == "shared loop":
        summary = asyncio.run(leaseproof.run_supervisor_beat_async(tmp_path, **options))
    else:
        summary = leaseproof.run_supervisor_beat(tmp_path, **options)
    assert seen == [True, True]
    assert list(summary.ticked) == ["a"]
    assert store.read("loop:a").lease_id is None


def test_a_task_can_be_cancelled_after_many_holds_hand_over_hand(store):
    async def main():
        behind = contextlib.ExitStack()
        for step in range(1500):
            ahead = contextlib.ExitStack()
            ahead.enter_context(store.hold(f"job-{step % 2}", TIMING))
            behind.close()
            behind = ahead
        with behind:
            asyncio.current_task().cancel()
            await asyncio.sleep(0)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())


@pytest.mark.parametrize(("attempt_ms", "wait_ms"), [(20_000, 20_000), (float("inf"), 600_000)])
def test_a_release_has_the_timeout_of_every_other_request(attempt_ms, wait_ms, store, monkeypatch):
    sent, submit = [], store.submit
    monkeypatch.setattr(store, "submit", lambda request: sent.append(request) or submit(request))
    timing = leaseproof.resolve_heartbeat_timing(600_000, attempt_timeout_ms=attempt_ms)
    with store.hold("job", timing):
        pass
    assert [each.timeout_ms for each in sent if isinstance(each, Release)] == [wait_ms]


def test_a_plain_with_sees_the_cancellations_of_its_task(store, work):
    async def main():
        with store.hold("job", TIMING) as lease:
            with store.hold("inner", TIMING):
                thread = asyncio.create_task(asyncio.to_thread(work))
                await work.has_begun()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(thread, 0.001)
        work.holds_up_the_release(store, lease)

    asyncio.run(main())


def test_the_release_waits_when_the_loop_shuts_down(store, work, pool):
    leases = []

    async def block():
        async with store.hold("job", TIMING) as lease:
            leases.append(lease)
            await asyncio.wrap_future(pool.submit(work))

    async def main():
        leases.append(asyncio.create_task(block()))
        await work.has_begun()

    asyncio.run(main())
    work.holds_up_the_release(store, leases[-1])


def test_the_release_waits_for_a_shielded_task(store):
    async def child(lease):
        lease.check()
        await may_end.wait()

    async def main():
        with pytest.raises(TimeoutError):
            async with store.hold("job", TIMING) as lease, asyncio.timeout(0.01):
                await asyncio.shield(child(lease))
        assert is_held(store)
        may_end.set()

    may_end = asyncio.Event()
    asyncio.run(main())
    eventually(lambda: not is_held(store))


class ShutdownError(Exception):
    pass


def shut_down(number, frame):
    del number, frame
    raise ShutdownError


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, ShutdownError, OSError, None])
def test_the_release_waits_after_a_signal(store, work, error):
    def handler(*_):
        raise error

    previous = signal.signal(signal.SIGUSR1, handler if error else shut_down)
    try:
        with pytest.raises(error or ShutdownError), store.hold("job", TIMING) as lease:
            threading.Thread(target=work).start()
            signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    work.holds_up_the_release(store, lease)


def test_the_release_waits_for_a_thread_that_has_used_the_lease(store, work, pool):
    with store.hold("job", TIMING) as lease:
        pool.submit(work, lease)
        assert work.began.wait(20)
    work.holds_up_the_release(store, lease)


@pytest.mark.parametrize("fails", [False, True])
def test_an_ordinary_end_releases_at_once_beside_busy_threads(store, work, fails):
    with ThreadPoolExecutor(1) as pool:
        with contextlib.suppress(ZeroDivisionError), store.hold("job", TIMING) as lease:
            pool.submit(lease.check).result()
            pool.submit(work)  # the same thread, on another job
            assert work.began.wait(20)
            if fails:
                raise ZeroDivisionError
        assert lease.lost.is_set()
        assert not is_held(store)
        work.may_end.set()


@pytest.mark.parametrize("shell", ["thread", "asyncio"])
@pytest.mark.parametrize(
    ("assumed", "stop_ms"), [(None, 5000), (Assumed("file", 0, 1000, Fraction(1, 100)), 1010)]
)
def test_a_thread_that_goes_on_has_its_stop_and_no_renewal(shell, assumed, stop_ms):
    timing = dataclasses.replace(leaseproof.resolve_heartbeat_timing(30_000, 100), assumed=assumed)
    with contextlib.closing(
        Cluster(plain_holds("job", timing), MemoryStore, "job", [1], 1)
    ) as cluster:
        cluster.start(0, shell)
        holder = cluster.holders[0]
        cluster.land(grant := holder.awaited)
        cluster.deliver(grant)
        cluster.leave_work_behind(holder)
        while not isinstance(holder.process.sent[-1].request, Release):
            timer = holder.process.next_timer()
            cluster.time.now_ms += timer.due_ms - holder.process.now_ms()
            cluster.fire(holder, timer)
        assert cluster.time.now_ms == pytest.approx(stop_ms)
        assert not any(isinstance(each.request, Renew) for each in holder.process.sent)


def test_a_cancelled_thread_is_told_to_stop_and_may_save_its_progress(store):
    def job(lease):
        assert lease.lost.wait(20)
        with pytest.raises(ExecutionAuthorityLostError, match="cancelled"):
            lease.check()
        lease.write("saved")

    async def main():
        async with store.hold("job", TIMING) as lease, asyncio.timeout(0.01):
            await lease.to_thread(job, lease)

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    eventually(lambda: store.read("job") == leaseproof.LeaseStatus(None, 1, 0, "saved"))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_to_stop(store):
    with store.hold("job", TIMING) as lease:
        lost = lease.lost
        if not (child := os.fork()):
            os._exit(0 if lost.is_set() and lost.wait(20) else 1)
        assert os.waitpid(child, 0)[1] == 0
        assert not lost.is_set()


def is_renewed(lease):
    count = lease.telemetry().renewal_count
    eventually(lambda: lease.telemetry().renewal_count > count + 1 or lease.lost.is_set())
    return not lease.lost.is_set()


@pytest.mark.parametrize("is_dropped", [False, True])
@pytest.mark.parametrize("through", ["generator", "stack"])
def test_a_lease_lasts_while_something_can_leave_its_block(store, through, is_dropped):
    def generator():
        with store.hold("job", QUICK) as lease:
            yield lease

    def enter():
        return next(block) if through == "generator" else block.enter_context(hold())

    def hold():
        return store.hold("job", QUICK)

    block = generator() if through == "generator" else contextlib.ExitStack()
    with ThreadPoolExecutor(1) as pool:
        lease = pool.submit(enter).result()
    assert is_renewed(lease)
    if is_dropped:
        block = None
        gc.collect()
        assert not is_renewed(lease)
    else:
        block.close()
        eventually(lambda: not is_held(store))


def test_a_loss_cancels_the_task_that_took_the_block_over(store):
    async def main():
        async with contextlib.AsyncExitStack() as stack:
            (lease,) = await asyncio.gather(stack.enter_async_context(store.hold("job", QUICK)))
            assert is_renewed(lease)
            store.revoke("job", lease.token)
            await asyncio.sleep(20)

    began = time.monotonic()
    with pytest.raises(ExecutionAuthorityLostError):
        asyncio.run(main())
    assert time.monotonic() - began < 15
