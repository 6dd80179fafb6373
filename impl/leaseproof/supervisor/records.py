"""Reads a loop out of a mapping, such as the content of `loop.json`.

A loop that is misread is never ticked and raises no alarm, so what is in doubt is refused by name.
"""

import re
from collections.abc import Mapping
from typing import Any

from leaseproof.passwords import redacted
from leaseproof.supervisor.attendance import LIVE_STATUSES, TERMINAL_STATUSES, Loop
from leaseproof.timing.supervisor import is_positive

_ABOUT_TICKS = re.compile("auto|tick|period")


def as_loop(given: Loop | Mapping[str, Any]) -> Loop:
    if isinstance(given, Loop):
        return valid_loop(given)
    if not isinstance(given, Mapping):
        raise TypeError(
            f"loop must be a Loop, as from read_loop(root, id), not a {type(given).__name__}"
        )
    match given:
        # This one form is read as the supervisor's specification reads it: a word that is not
        # exactly a live status, or a value that is not exactly True, opts the loop out.
        case {"id": str(loop_id), "status": str(status), "policy": {**policy}, **rest} if (
            not rest and policy.keys() <= {"auto_tick", "tick_ms"}
        ):
            tick_ms: Any = policy["tick_ms"] if is_positive(policy.get("tick_ms")) else None
            return Loop(loop_id, status, policy.get("auto_tick") is True, tick_ms)
    return parse_loop(given)


def parse_loop(record: Mapping[str, Any]) -> Loop:
    """Keys may be in any letter case, and those of the policy may stand beside `id`."""
    fields = _respelt(record, {})
    policy = fields.get("policy")
    if not isinstance(policy, Mapping | None):
        raise ValueError(f"a loop's policy must be a mapping, not {_shown(policy)}")
    fields = _respelt(policy or {}, fields)
    for key in ("id", "status"):
        if not isinstance(fields.get(key), str):
            raise ValueError(f"a loop needs its {key} as text")
    auto_tick, tick_ms = fields.get("autotick"), fields.get("tickms")
    if auto_tick is None or (auto_tick and tick_ms is None):
        for key in fields.keys() - {"autotick", "tickms"}:
            if _ABOUT_TICKS.match(key):
                raise ValueError(f"a loop's policy has autoTick and tickMs, and no key {key!r}")
    auto_tick = False if auto_tick is None else auto_tick
    return valid_loop(Loop(fields["id"], fields["status"], auto_tick, tick_ms))


def valid_loop(loop: Loop) -> Loop:
    if not isinstance(loop.auto_tick, bool):
        raise ValueError(f"auto_tick must be true or false, not {_shown(loop.auto_tick)}")
    if not (loop.tick_ms is None or is_positive(loop.tick_ms)):
        raise ValueError(f"tick_ms must be a number of milliseconds, not {_shown(loop.tick_ms)}")
    if loop.status not in LIVE_STATUSES + TERMINAL_STATUSES:
        known = ", ".join(LIVE_STATUSES + TERMINAL_STATUSES)
        raise ValueError(f"{_shown(loop.status)} is not a status; use one of {known}")
    return loop


def _respelt(record: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    fields = dict(earlier)
    for key, value in record.items():
        if fields.setdefault(re.sub("[-_ ]", "", str(key)).lower(), value) != value:
            raise ValueError(f"a loop has two values for {key}")
    return fields


def _shown(value: object) -> str:
    return redacted(repr(value))[:80]
