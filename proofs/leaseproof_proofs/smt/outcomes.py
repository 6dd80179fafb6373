"""What came of a proof."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["discharged", "failed", "unknown"]


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    detail: str = ""
    """For a failure, the offending step. It need not be reachable: a lemma may be missing."""
    assertions: Sequence[str] = field(default=(), repr=False)
    """What the solver was asked to satisfy, in SMT-LIB."""


@dataclass(frozen=True)
class Proof:
    outcomes: Sequence[Outcome]
    cut_off: int
    context: str = field(default="", repr=False)
    """The SMT-LIB that all assertions share. Empty if the time ran out before it was written."""

    @property
    def open(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status != "discharged"]
