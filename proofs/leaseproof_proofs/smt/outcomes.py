"""What came of a proof."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Status = Literal["discharged", "failed", "unknown"]


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    detail: str = ""
    """For a failure, the offending step. It need not be reachable: a lemma may be missing."""


@dataclass(frozen=True)
class Proof:
    outcomes: Sequence[Outcome]
    cut_off: int

    @property
    def open(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status != "discharged"]
