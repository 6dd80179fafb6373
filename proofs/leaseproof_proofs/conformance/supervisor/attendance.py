"""Which loops are eligible, what the kill-switch accepts, and how old a stamp may be."""

import itertools
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from leaseproof import Loop, loop_attendance, run_supervisor_beat, stamp_executor_heartbeat
from leaseproof_proofs.conformance.trial import Trial

_LIVE = ("created", "running", "active", "waiting-agent", "waiting-human", "stalled", "degraded")
_NOT_LIVE = ("done", "failed", "cancelled", "stopped", "blocked", "unheard-of")
_SWITCH_OFF = (None, "", "0", "false", " FALSE ", " ")
_SWITCH_ON = ("1", "true", "no", "00")
_STAMPED_AT = 1_800_000_000_000
_DEFAULT_PERIOD_MS = 60_000
_NOT_POSITIVE: tuple[Any, ...] = (0, -0.5, -1, math.inf, math.nan, True, "5")


def run(trial: Trial) -> None:
    root = trial.place.folder / "attendance"
    stamp_executor_heartbeat(root, "loop", holder="me", fencing_token=1, at=_STAMPED_AT)

    def expect(
        promised: str,
        loop: Loop | Mapping[str, Any],
        env: Mapping[str, str] | None = None,
        age_ms: float = 0,
        k: float | None = None,
    ) -> None:
        trial.begin_case(f"{loop} with {env}, {age_ms} ms after the stamp, k = {k}")
        real = loop_attendance(root, loop, env or {}, _STAMPED_AT + age_ms, k)
        trial.expect("attendance", real, promised)

    for status, auto_tick in itertools.product(_LIVE + _NOT_LIVE, (True, False, 1, None)):
        promised = "attended" if status in _LIVE and auto_tick is True else "not-applicable"
        expect(promised, {"id": "loop", "status": status, "policy": {"auto_tick": auto_tick}})
        as_object = Loop("loop", status, auto_tick)
        if status != "unheard-of" and isinstance(auto_tick, bool):
            expect(promised, as_object)
            expect(promised, {"id": "loop", "status": status, "policy": {"autoTick": auto_tick}})
        else:
            trial.expect_raised(ValueError, partial(loop_attendance, root, as_object))
    expect("not-applicable", Loop("loop"))
    expect("not-applicable", {"id": "loop", "status": "active"})
    no_status = {"id": "loop", "policy": {"auto_tick": True}}
    trial.expect_raised(ValueError, partial(loop_attendance, root, no_status))
    expect("unattended", Loop("never stamped", auto_tick=True))

    for value in _SWITCH_OFF + _SWITCH_ON:
        env, frozen = {} if value is None else {"H2A_LOOP_AUTOTICK_OFF": value}, value in _SWITCH_ON
        expect("not-applicable" if frozen else "attended", Loop("loop", auto_tick=True), env)
        trial.expect("the beat is frozen", run_supervisor_beat(root, env=env).frozen, frozen)

    periods = [(0.5, 0.5), (100, 100), *((bad, _DEFAULT_PERIOD_MS) for bad in _NOT_POSITIVE)]
    for (given, period), k in itertools.product(periods, (None, 0.5, 2)):
        loop = {"id": "loop", "status": "active", "policy": {"auto_tick": True, "tick_ms": given}}
        for edge, outwards in ((-period, -1), ((k or 3) * period, 1)):
            expect("attended", loop, age_ms=edge, k=k)
            expect("unattended", loop, age_ms=edge + outwards, k=k)

    for bad in filter(None, _NOT_POSITIVE):  # k may be 0
        trial.begin_case(f"k = {bad!r}")
        trial.expect_raised(ValueError, partial(loop_attendance, root, Loop("loop"), {}, 0, bad))
    trial.begin_case("a loop is changed in place")
    trial.expect_raised(AttributeError, partial(setattr, Loop("loop"), "auto_tick", True))
