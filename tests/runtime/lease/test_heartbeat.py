import asyncio
import math
import signal
import threading
from concurrent.futures import Future

import pytest

import leaseproof
from leaseproof import ExecutionAuthorityLostError, ExecutionOwnershipError
from leaseproof.system.clock import wall_ms
from support import FakeTime, eventually

TIMING = leaseproof.resolve_heartbeat_timing(30_000)
QUICK = leaseproof.resolve_heartbeat_timing(1200, 100, 600)


def started(renew, time=None, timing=TIMING, on_loss=None, **rest):
    losses = []
    clock = {"now": time, "schedule": time.schedule} if time else {}
    heartbeat = leaseproof.ExecutionHeartbeat(
        mission_id="job",
        lease_id="id",
        fencing_token=3,
        timing=timing,
        renew=renew,
        on_authority_lost=on_loss or losses.append,
        **clock,
        **rest,
    )
    heartbeat.start((time or leaseproof.now_ms)() + timing.lease_duration_ms)
    return heartbeat, losses


def recording(calls, result):
    def renew(now):
        calls.append(now)
        return result(now)

    return renew


def refuse(now):
    raise ExecutionOwnershipError("LEASE_EXPIRED")


def test_a_failure_is_retried_soon():
    time, calls = FakeTime(), []
    started(recording(calls, lambda now: 1 / (now - 10_000) + now + 30_000), time)
    time.run_until(25_000)
    assert calls == [10_000, 11_000, 21_000]


@pytest.mark.parametrize(
    ("pace", "expected"),
    [
        ("settled", [10_000, 13_500, 17_000, 20_500, 24_000]),
        ("sent", [10_000, 12_500, 15_000, 17_500, 20_000, 22_500]),
    ],
)
def test_a_silent_attempt_times_out_in_time_for_another(pace, expected):
    time, calls, replies = FakeTime(), [], []
    timing = leaseproof.resolve_heartbeat_timing(30_000, pace=pace)
    _, losses = started(
        recording(calls, lambda _: replies.append(Future()) or replies[-1]), time, timing
    )
    time.run_until(math.inf)
    assert calls == expected
    assert [loss.at_ms for loss in losses] == [25_000]
    assert all(reply.cancelled() for reply in replies)


@pytest.mark.parametrize("expiry", [None, math.nan, math.inf, True, "soon", {}])
def test_a_bad_expiry_extends_nothing(expiry):
    time = FakeTime()
    heartbeat, losses = started(lambda now: expiry, time)
    time.run_until(60_000)
    assert [loss.at_ms for loss in losses] == [25_000]
    assert "finite number" in heartbeat.telemetry().last_renewal_error
    with pytest.raises(ValueError, match="finite number"):
        heartbeat.start(expiry)


def test_a_generous_expiry_does_not_stretch_the_lease():
    time = FakeTime()
    heartbeat, _ = started(lambda now: now + 10**9, time)
    time.run_until(10_000)
    assert heartbeat.remaining_ms() == 25_000


def test_check_raises_at_the_deadline_though_no_timer_has_fired():
    time = FakeTime()
    heartbeat, losses = started(refuse, time)
    time.now = 24_999
    heartbeat.check()
    time.now = 25_000
    with pytest.raises(ExecutionAuthorityLostError, match="safety margin"):
        heartbeat.check()
    assert len(losses) == 1


def test_a_timer_that_fires_early_is_set_again():
    time = FakeTime()
    _, losses = started(lambda now: Future(), time)
    for timer in list(time.pending):
        timer.clear()
        timer.callback()
    time.run_until(60_000)
    assert [loss.at_ms for loss in losses] == [25_000]


def test_a_pause_while_a_timer_is_set_does_not_move_it():
    class Pausing(FakeTime):
        def schedule(self, callback, delay_ms):
            self.now = max(self.now, 900)
            return super().schedule(callback, delay_ms)

    time = Pausing()
    started(refuse, time)
    assert sorted(timer.when for timer in time.pending) == [10_000, 25_000]


def test_a_failing_callback_is_logged_and_ends_nothing_else(caplog):
    time = FakeTime()
    heartbeat, _ = started(refuse, time, on_loss=lambda info: 1 / 0)
    time.run_until(60_000)
    assert heartbeat.telemetry().authority_lost
    assert "on_authority_lost failed" in caplog.text


def test_renewal_ends_at_the_maximum_hold():
    time, calls = FakeTime(), []
    _, losses = started(recording(calls, lambda now: now + 30_000), time, max_hold_ms=35_000)
    time.run_until(math.inf)
    assert calls == [10_000, 20_000, 30_000]
    assert [(loss.at_ms, loss.message) for loss in losses] == [(35_000, "the maximum hold is over")]


def test_a_stopped_heartbeat_proves_nothing_and_cannot_restart():
    heartbeat, losses = started(refuse, FakeTime())
    heartbeat.stop()
    with pytest.raises(ExecutionAuthorityLostError, match="not held"):
        heartbeat.check()
    with pytest.raises(RuntimeError, match="has stopped"):
        heartbeat.start(30_000)
    assert (heartbeat.remaining_ms(), losses) == (0, [])


def test_the_deadline_fires_while_a_blocking_renewal_hangs():
    hang = threading.Event()
    _, losses = started(lambda now: hang.wait(), timing=QUICK)
    eventually(lambda: losses)
    hang.set()
    assert losses[0].reason == "HEARTBEAT_LEASE_EXPIRING"


def test_a_very_long_delay_does_not_fire_at_once():
    fired = []
    far = leaseproof.default_heartbeat_scheduler(lambda: fired.append("far"), 2**53)
    leaseproof.default_heartbeat_scheduler(lambda: fired.append("near"), 20)
    eventually(lambda: fired)
    far.clear()
    assert fired == ["near"]


def test_coroutines_and_the_callback_run_on_the_starting_loop():
    async def main():
        lost, threads = asyncio.Event(), []

        async def renew(now):
            threads.append(threading.current_thread())
            return refuse(now) if len(threads) == 3 else {"expires_at_ms": now + 30_000}

        def on_loss(info):
            threads.append(threading.current_thread())
            lost.set()

        timing = leaseproof.resolve_heartbeat_timing(30_000, 5, attempt_timeout_ms=20_000)
        started(renew, timing=timing, on_loss=on_loss)
        await asyncio.wait_for(lost.wait(), 20)
        return threads

    assert asyncio.run(main()) == [threading.current_thread()] * 4


@pytest.mark.parametrize("ahead_s", [-3e7, -60, 30])
@pytest.mark.parametrize(
    ("unit", "per_s"), [("seconds", 1), ("milliseconds", 1e3), ("nanoseconds", 1e9)]
)
def test_an_expiry_since_1970_is_refused_by_name(unit, per_s, ahead_s):
    time, expiry = FakeTime(), (wall_ms() / 1000 + ahead_s) * per_s
    heartbeat, losses = started(lambda now: expiry, time)
    with pytest.raises(ValueError, match=f"like {unit} since 1970"):
        heartbeat.start(expiry)
    time.run_until(60_000)
    assert [loss.at_ms for loss in losses] == [25_000]
    assert f"like {unit} since 1970" in losses[0].message


@pytest.mark.parametrize("expiry", [3630, 30, 30_000])
def test_seconds_and_durations_are_refused(expiry):
    time = FakeTime()
    time.run_until(3_600_000)
    heartbeat, _ = started(lambda now: now + 30_000, time)
    with pytest.raises(ValueError, match="another unit"):
        heartbeat.start(expiry)


def test_an_expiry_since_1970_is_right_on_a_clock_since_1970():
    time = FakeTime()
    time.run_until(round(wall_ms()))
    heartbeat, losses = started(lambda now: now + 30_000, time)
    time.run_until(time() + 60_000)
    assert (losses, heartbeat.remaining_ms()) == ([], 25_000)


def refuse_by_future(now):
    reply = Future()
    reply.set_exception(ExecutionOwnershipError("LEASE_EXPIRED"))
    return reply


@pytest.mark.parametrize("renew", [refuse, refuse_by_future])
def test_a_signal_handlers_error_gets_through_while_a_loss_is_reported(renew):
    def alarm(number, frame):
        raise TimeoutError

    def on_loss(loss):
        told.append(loss)
        if len(told) == 1:
            signal.raise_signal(signal.SIGUSR1)

    time, told = FakeTime(), []
    started(renew, time, on_loss=on_loss)
    previous = signal.signal(signal.SIGUSR1, alarm)
    try:
        with pytest.raises(TimeoutError):
            time.run_until(10_000)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert len(told) == 2  # the work may not have heard the first time
