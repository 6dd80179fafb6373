"""What a command judges: claims, the settings behind them, and where each setting came from.

`sources` makes a `Subject` from a timing file or a model. Nothing else knows which it was.
"""

import functools
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, Self

from leaseproof_model import Claim, Design
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.smt.outcomes import Outcome
from leaseproof_proofs.verify.judging import Finding

Changes = dict[str, object]
"""New values, by the name of the setting."""

Margins = Mapping[str, float]
"""By property: the safety margin to keep."""

Kind = Literal["duration", "rate", "ticks", "count", "other"]
Role = Literal["chosen", "assumed", "required"]


class Setting(NamedTuple):
    name: str
    value: Any
    written: object
    """The value as its source spells it."""
    kind: Kind
    role: Role
    """Only a chosen one can be tuned: the others describe the world, or what is asked."""
    section: str
    meaning: str = ""
    step_ms: int = 1
    """A repair gives multiples of this."""
    is_monotonic: bool = False
    """Along it, a property that has failed cannot hold again."""
    demand: float | None = None
    """How much it asks of the check. Lowering that makes nothing safer."""

    @property
    def key(self) -> str:
        return self.name.removeprefix(f"{self.section}.")

    @property
    def text(self) -> str:
        return self.written if isinstance(self.written, str) else json.dumps(self.written)


class Place(NamedTuple):
    path: Path
    line: int


class Figure(NamedTuple):
    """A time that follows from the settings, such as the worst takeover."""

    name: str
    meaning: str
    ms: float
    bounded_by: str | None = None
    """The setting with which a user can require a bound on it."""


class Mix(NamedTuple):
    """A fleet in which old and new settings run side by side."""

    section: str
    cast: str
    """Who has which settings."""
    design: Design
    advice: str = "Roll out in steps, and diff each step"
    """What to do if this mix fails."""


class Axis(NamedTuple):
    setting: str
    furthest_ms: float


class Sweep(Protocol):
    """Searches for one claim along one duration. An answer of None is no answer."""

    obstacle: str | None
    """What kept a search from answering, if the user can remove it."""

    def holds_at(self, ms: int, budget: Budget) -> bool | None: ...

    def can_widen_from(self, ms: int) -> bool:
        """Whether `holds_between` can start there."""

    def holds_between(self, first: int, last: int, budget: Budget) -> bool | None:
        """At every value. False only means that it was not shown."""


class Section(ABC):
    """One design of a subject, whose claims have ids that start with its name."""

    name: str
    exclusions: Sequence[str]
    """The properties whose conditions' slack is a safety margin. The first one is drawn."""
    conditions_suffice = True
    """Whether meeting a claim's conditions is known to make it hold. If not, it has a `sweep`."""
    has_runtime = False
    """Whether leaseproof implements it, so that a counterexample can be replayed."""
    diagrams: Mapping[str, str] = frozendict()
    """By title, the fields to draw in a report, such as "owner.phase"."""
    drawn_claim: str | None = None
    """Whose model has those fields, if not the first exclusion's."""

    @abstractmethod
    def design(self) -> Design: ...

    @abstractmethod
    def movable(self) -> Sequence[str]:
        """The settings, of any section, that its claims depend on and that have limits."""

    def mixes(self, old: Self) -> Iterable[Mix] | None:
        """What a rollout passes through, under one set of assumptions. None if it is not known."""
        return None

    def builds_on(self) -> Sequence[Section]:
        """The other sections whose settings its claims depend on."""
        return ()

    def behind(self) -> list[str]:
        return [self.name, *(each.name for each in self.builds_on())]

    def notes(self) -> Sequence[str]:
        """What a reader of the verdict must know, such as the version that the model describes."""
        return ()

    def figures(self) -> Sequence[Figure]:
        return ()

    def plane(self) -> tuple[Axis, Axis] | None:
        """The two settings that decide most, for a report's plot."""
        return None

    def further_theorems(self) -> Sequence[Claim]:
        """Claims for `prove` alone."""
        return ()

    def held_fixed(self) -> Mapping[str, str]:
        """The settings for whose other values its theorems say nothing."""
        return {}

    def durations_covered(self) -> str | None:
        """By its theorems, if their conditions alone do not say."""
        return None

    def switches_to_repair(self) -> Changes:
        """What a repair must change before any duration can help."""
        return {}

    def suggest(self, subject: Subject, margins: Margins) -> Changes | None:
        """Safe timings, or `ConflictError`. With None, settings move only as far as they must."""
        return None

    def sweep(self, claim: Claim, setting: str) -> Sweep:
        raise NotImplementedError(f"the conditions of {self.name} give its limits")

    def explain(self, outcome: Outcome) -> Iterable[tuple[str, str]]:
        """An obligation that is still open, each part with its label."""
        yield "proof", f"{outcome.status}: {outcome.name}"
        yield from (("", line) for line in outcome.detail.splitlines())

    def annotated(self, finding: Finding) -> Finding:
        """With what its author should know besides. The verdict stays."""
        return finding


class Subject(ABC):
    path: Path
    profile: str | None = None
    has_guesses = False
    """Whether some setting is one that nobody has confirmed."""

    @property
    @abstractmethod
    def settings(self) -> Mapping[str, Setting]:
        """All that are in force, with the defaults filled in."""

    @property
    @abstractmethod
    def sections(self) -> Mapping[str, Section]: ...

    @abstractmethod
    def changed(self, changes: Mapping[str, object]) -> Subject:
        """As an edit would leave it. Raises `BadInputError` if it could not then be judged."""

    @abstractmethod
    def claims_with(
        self, changes: Mapping[str, object], sections: Collection[str]
    ) -> dict[str, Claim] | None:
        """A quick look at other values, on which no verdict may rest. None if they are invalid."""

    @abstractmethod
    def written(self, setting: str, value: object) -> object:
        """As its source spells it."""

    @abstractmethod
    def edits(self, changes: Mapping[str, object]) -> list[str]:
        """The lines with which a user makes these changes."""

    @abstractmethod
    def place_of(self, settings: Iterable[str], claim: Claim | None = None) -> Place:
        """Where to point for this claim, or for the first of these settings that is stated."""

    def stated(self) -> Changes:
        """What pasted edits must repeat, so that nothing is lost."""
        return {}

    def caveats_on_edits(self) -> Sequence[str]:
        return ()

    def with_consequences(self, changes: Mapping[str, object]) -> Changes:
        """And the edits that must go with them."""
        return dict(changes)

    def confirmed(self) -> Subject:
        """With every guess taken as right."""
        return self

    def definitions(self) -> Mapping[str, str]:
        """By name, the parts of its designs that the user wrote, in a form fit for comparing."""
        return {}

    @property
    def label(self) -> str:
        return str(self.path) if self.profile is None else f"{self.path}, profile {self.profile!r}"

    @functools.cached_property
    def claims(self) -> dict[str, Claim]:
        return {c.id: c for section in self.sections.values() for c in section.design().claims()}

    def every_claim(self) -> list[Claim]:
        """Those that `check` judges, and then those that only `prove` does."""
        further = (c for section in self.sections.values() for c in section.further_theorems())
        return [*self.claims.values(), *further]

    def section_of(self, claim_id: str) -> Section:
        return self.sections[claim_id.partition(".")[0]]

    def figures(self) -> dict[str, Figure]:
        return {x.name: x for section in self.sections.values() for x in section.figures()}


class Nothing(Subject):
    """The other side of a comparison, for a file or a profile that is new or gone."""

    settings: Mapping[str, Setting] = frozendict()
    sections: Mapping[str, Section] = frozendict()

    def __init__(self, path: Path, profile: str | None = None) -> None:
        self.path, self.profile = path, profile

    def changed(self, changes: Mapping[str, object]) -> Subject:
        return self

    def claims_with(
        self, changes: Mapping[str, object], sections: Collection[str]
    ) -> dict[str, Claim]:
        return {}

    def written(self, setting: str, value: object) -> object:
        return value

    def edits(self, changes: Mapping[str, object]) -> list[str]:
        return []

    def place_of(self, settings: Iterable[str], claim: Claim | None = None) -> Place:
        return Place(self.path, 1)
