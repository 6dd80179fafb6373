"""The bundled lock. The store's clock is moved by hand, and no timer comes due."""

import asyncio

import pytest

from leaseproof import LeaseHeldError, TurnLock, TurnLockTiming
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.requests import Acquire
from support import FakeTime

ABSENT, RUNNING = {"status": "absent"}, {"status": "running"}


@pytest.fixture
def time():
    return FakeTime(now=10_000_000)


@pytest.fixture
def store(time):
    return MemoryStore(time)


@pytest.fixture(params=["thread", "asyncio"])
def take_turn(request):
    def in_thread(lock):
        with lock.hold() as turn:
            return turn.token

    async def in_task(lock):
        async with lock.hold() as turn:
            return turn.token

    return in_thread if request.param == "thread" else lambda lock: asyncio.run(in_task(lock))


def lock_on(store, sandbox=ABSENT, timing=None, probed=None, terminal=False):
    def probe_sandbox():
        if probed is not None:
            probed.append(True)
        return sandbox

    return TurnLock(
        store,
        "thread-7",
        timing or TurnLockTiming(),
        probe_sandbox=probe_sandbox,
        probe_session=lambda: {"reachable": True, "terminal": terminal},
    )


def dead_turn(store):
    store.submit(Acquire("turn:thread-7", "dead", 30_000, keep_ms=1_800_000)).result()


def test_a_free_lock_needs_no_probe(store, take_turn):
    probed = []
    assert [take_turn(lock_on(store, probed=probed)) for _ in range(2)] == [1, 2]
    assert not probed


def test_a_lapsed_guard_frees_nothing_by_itself(store, time, take_turn):
    dead_turn(store)
    time.now += 299_999
    probed = []
    with pytest.raises(LeaseHeldError):
        take_turn(lock_on(store, probed=probed))
    assert probed == [True]
    time.now += 1
    assert take_turn(lock_on(store)) == 2


def test_a_live_orphan_keeps_its_lock_until_the_ttl(store, time, take_turn):
    dead_turn(store)
    time.now += 1_799_999
    with pytest.raises(LeaseHeldError):
        take_turn(lock_on(store, RUNNING))
    time.now += 1
    assert take_turn(lock_on(store, RUNNING)) == 2


def test_renewal_blocks_a_forced_release_and_does_not_make_the_lock_younger(store, time):
    dead_turn(store)
    for _ in range(100):
        time.now += 20_000
        store.renew("turn:thread-7", "dead", 1, 30_000)
    result = lock_on(store).reconcile()
    assert (result.released, result.diagnostics["lock_age_ms"]) == (False, 2_000_000)
    time.now += 30_000
    assert lock_on(store).reconcile().released


def test_without_a_guard_a_running_turn_can_be_released(store, time):
    lock = lock_on(store, timing=TurnLockTiming(guard=None))
    with lock.hold():
        time.now += 300_000
        assert lock.reconcile().released


def test_a_reboot_does_not_free_an_orphans_lock(store, time, take_turn):
    dead_turn(store)
    time.now = 50_000
    with pytest.raises(LeaseHeldError):
        take_turn(lock_on(store, RUNNING))
    time.now = 60_000
    assert take_turn(lock_on(store, RUNNING, terminal=True)) == 2


def test_reconciling_a_free_lock_does_nothing(store):
    assert lock_on(store).reconcile().diagnostics == {"lock_held": False}


@pytest.mark.parametrize("outlives", [False, True])
@pytest.mark.parametrize("in_a_task", [False, True])
def test_a_holder_that_is_cut_short_leaves_the_lock_if_its_turn_may_go_on(
    store, outlives, in_a_task
):
    lock = lock_on(store, timing=TurnLockTiming(turn_outlives_holder=outlives))

    async def cancelled():
        async with lock.hold():
            asyncio.current_task().cancel()
            await asyncio.sleep(60)

    with pytest.raises((KeyboardInterrupt, asyncio.CancelledError)):
        if in_a_task:
            asyncio.run(cancelled())
        with lock.hold():
            raise KeyboardInterrupt
    assert (store.read(lock.name).age_ms is not None) == outlives


def test_a_probe_with_the_wrong_signature_is_refused_before_any_turn(store):
    with pytest.raises(TypeError, match=r"probe_session.*session_id"):
        TurnLock(store, "thread-7", probe_sandbox=dict, probe_session=lambda session_id: {})
