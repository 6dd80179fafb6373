"""A signal handler's exception reaches the caller from any point of a hold, and harms no other."""

import asyncio
import contextlib
import gc
import inspect
import itertools
import signal
import sys
from pathlib import Path

import pytest

import leaseproof
import leaseproof.turn_lock.lock  # `typing` drops an exception that lands in a first import
from leaseproof import ExecutionAuthorityLostError
from support import eventually

TIMING = leaseproof.resolve_heartbeat_timing(20_000, 100, attempt_timeout_ms=5000)
CALL_SOON = asyncio.BaseEventLoop.call_soon.__code__
PACKAGE = str(Path(leaseproof.__file__).parent)


@pytest.fixture(params=["memory", "sqlite", "postgres", "redis", "etcd"])
def store(request, tmp_path, client):
    if url := {"memory": "memory://", "sqlite": f"sqlite:///{tmp_path}/l.db"}.get(request.param):
        with leaseproof.connect(url) as store:
            yield store
    else:
        yield client(request.getfixturevalue(f"{request.param}_server"))


@contextlib.contextmanager
def handling(kind):
    def handler(*_):
        raise kind("from the handler")

    if kind is KeyboardInterrupt:
        handler = signal.default_int_handler
    previous = signal.signal(signal.SIGINT, handler)
    gc.disable()  # Python itself drops an exception that is raised in a finalizer
    try:
        yield
    finally:
        gc.enable()
        signal.signal(signal.SIGINT, previous)


def is_interrupted(function, point, kind):
    """Signals as the runtime makes its nth call. False if it makes fewer."""
    calls = itertools.count()

    def profile(frame, event, _):
        # Python drops an exception in a generator that it closes, and asyncio loses a wake-up.
        is_exempt = frame.f_code.co_flags & inspect.CO_GENERATOR or frame.f_code is CALL_SOON
        if event == "call" and not is_exempt:
            is_ours = any(f.f_code.co_filename.startswith(PACKAGE) for f in (frame, frame.f_back))
            if is_ours and next(calls) == point:
                signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(profile)
        function()
    except kind:
        return True
    finally:
        sys.setprofile(None)
    assert next(calls) <= point, f"the exception at call {point} was swallowed"
    return False


def no_probe():
    raise AssertionError("a free lock needs no probe")


def in_a_thread(store, name, leases):
    with store.hold(name, TIMING) as lease:
        leases.append(lease)
        lease.lost.wait(0)
        lease.write("progress")


def in_a_turn(store, name, leases):
    timing = leaseproof.TurnLockTiming(guard=TIMING)
    lock = leaseproof.TurnLock(store, name, timing, probe_sandbox=no_probe, probe_session=no_probe)
    with lock.hold() as lease:
        leases.append(lease)


@pytest.mark.parametrize(
    ("block", "kind"),
    [(in_a_thread, KeyboardInterrupt), (in_a_thread, TimeoutError), (in_a_turn, RuntimeError)],
)
def test_an_exception_at_any_point_reaches_the_caller(store, block, kind):
    leases = []
    with store.hold("other", TIMING) as other, handling(kind):
        for point in itertools.count():
            if not is_interrupted(lambda: block(store, f"job{point}", leases), point, kind):  # noqa: B023
                break
        assert point > 50
        renewals = other.telemetry().renewal_count
        eventually(lambda: other.telemetry().renewal_count > renewals)
    eventually(lambda: all(lease.lost.is_set() for lease in leases))
    assert not any(lease.telemetry().heartbeat_active for lease in leases)
    last = store.hold("last", TIMING, max_hold_ms=10)
    with contextlib.suppress(ExecutionAuthorityLostError), last as lease:
        assert lease.lost.wait(20)


@pytest.mark.parametrize("kind", [KeyboardInterrupt, TimeoutError])
def test_an_exception_at_any_point_of_a_task_reaches_the_caller(kind):
    store, leases = leaseproof.connect("memory://"), []

    async def block(name):
        async with store.hold(name, TIMING) as lease:
            leases.append(lease)
            await lease.write_async("progress")

    def run(name):
        with contextlib.closing(asyncio.new_event_loop()) as loop:
            loop.set_exception_handler(lambda _, context: dropped.append(context.get("exception")))
            loop.run_until_complete(block(name))
        # asyncio gives the exception of a plain callback to its handler, not to a task.
        for error in filter(None, dropped):
            raise error

    with handling(kind):
        for point in itertools.count():
            dropped = []
            if not is_interrupted(lambda: run(f"job{point}"), point, kind):  # noqa: B023
                break
    assert point > 50
    eventually(lambda: all(lease.lost.is_set() for lease in leases))


@pytest.mark.parametrize("kind", [KeyboardInterrupt, TimeoutError])
def test_a_heartbeat_reports_its_loss_wherever_it_is_interrupted(kind):
    def check():
        with contextlib.suppress(ExecutionAuthorityLostError):
            heartbeat.check()

    with handling(kind):
        for point in itertools.count():
            now, losses = [0], []
            heartbeat = leaseproof.ExecutionHeartbeat(
                mission_id="job",
                lease_id="id",
                fencing_token=1,
                timing=TIMING,
                renew=lambda now: now,
                on_authority_lost=lambda loss: losses.append(loss),  # noqa: B023
                now=lambda: now[0],  # noqa: B023
                schedule=lambda *_: set(),
            )
            heartbeat.start(20_000)
            now[0] = 20_000
            was_interrupted = is_interrupted(check, point, kind)
            check()
            assert len(losses) == 1
            if not was_interrupted:
                break
    assert point > 10
