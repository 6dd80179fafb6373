"""A run so far, and the two ways to tell it when the code departs from the model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from leaseproof_model import Record
from leaseproof_model.claims import seconds
from leaseproof_model.semantics.concrete import Step
from leaseproof_model.semantics.layout import Call

START, TIME_PASSES = "start", "time passes"


class MismatchError(AssertionError):
    """The code did something that the model does not allow, or failed to do what it must."""


@dataclass
class Line:
    at_ms: float
    done: Call | str
    steps: Collection[tuple[Call, Step]] = ()
    """The model's steps that go with it."""
    seen: Mapping[str, object] = frozendict()


def as_table(lines: Sequence[Line], why: str) -> str:
    """What was called, and the code's state after it."""
    rows = [(seconds(line.at_ms), str(line.done), described(line.seen)) for line in lines]
    # Of several waits that show the same, the last tells it all.
    kept = [
        row
        for row, later in zip(rows, [*rows[1:], None], strict=True)
        if not (later and row[1] == TIME_PASSES and row[1:] == later[1:])
    ]
    width = max(len(done) for _, done, _ in kept)
    table = (f"{at:>10}  {done:<{width}}  {seen}".rstrip() for at, done, seen in kept)
    return "\n".join([*table, why])


def as_timeline(lines: Sequence[Line], why: str) -> str:
    """In the model's phrases, for a reader who has never seen its fields."""
    told: list[tuple[float, object]] = []
    for line in lines:
        told += [(line.at_ms, f"{call.actor}: {step.outcome}") for call, step in line.steps]
        if not line.steps and line.done not in (START, TIME_PASSES):
            told.append((line.at_ms, line.done))
    told.append((lines[-1].at_ms, why.replace("\n", f"\n{'':15}")))
    return "\n".join(f"{at_ms:>10g} ms  {what}" for at_ms, what in told)


def described(fields: Mapping[str, object]) -> str:
    def text(value: object) -> str:
        if isinstance(value, Record):
            return repr(repr(value))
        return value.name if isinstance(value, Enum) else repr(value)

    return ", ".join(f"{name} = {text(value)}" for name, value in fields.items())
