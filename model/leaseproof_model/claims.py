"""What is claimed of a model, under which conditions, and how it is to be proved."""

import functools
import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, Protocol

from leaseproof_model.language import Model
from leaseproof_model.semantics.terms import Symbol
from leaseproof_model.spans import Span


class Term(NamedTuple):
    """One duration in an `Inequality`, with the label that a report shows for it."""

    label: str
    ms: float


@dataclass(frozen=True)
class Inequality:
    """The sum on the left is below the one on the right. Its terms are numbers or symbols."""

    left: Sequence[Term]
    right: Sequence[Term]
    strict: bool = True
    """If not, the two sums may also be equal."""
    repair: str = ""
    """What to do if it is broken."""
    otherwise: str = "bound it, or rely on fencing"
    """What to do if an unbounded assumption breaks it."""

    @property
    def left_ms(self) -> float:
        return sum(term.ms for term in self.left)

    @property
    def right_ms(self) -> float:
        return sum(term.ms for term in self.right)

    @property
    def slack_ms(self) -> float:
        """How many whole milliseconds the left can grow; negative if the inequality is broken."""
        if self.left_ms == math.inf:
            return -math.inf
        return self.right_ms - self.left_ms - self.strict


class Premises(NamedTuple):
    """What a `Theorem` takes for granted about the timings."""

    conditions: Sequence[Inequality] = ()
    """What the user's timings must satisfy."""
    facts: Sequence[Inequality] = ()
    """What is true of all timings, such as that a pause is not negative."""


@dataclass(frozen=True)
class Theorem:
    """The claim for all timings that satisfy `premises`, by induction with `lemmas`."""

    model: Callable[[int], Model]
    """The model with symbols for its timings, given a number of owners."""
    lemmas: Sequence[str]
    premises: Premises = field(default_factory=Premises)
    premises_here: Premises = field(default_factory=Premises)
    """The same premises, with the user's numbers."""
    invariant: str | None = None
    """The claim's name in this model, if it is another."""
    expected: bool = True
    """False for a flawed design, whose proof may fail without anything being wrong with it."""
    scope: str = "any number of owners"
    fewest_members: int | None = None
    """If set, each size from this one up to the cut-off needs a proof of its own."""


class Guess(NamedTuple):
    """A setting that nobody has confirmed."""

    key: str
    look_up: str
    """Where its real value is to be found."""
    can_excuse: bool = True
    """Whether another value could end a violation."""


@dataclass(frozen=True)
class Claim:
    """A property of a model at one choice of settings, with all that is needed to judge it."""

    id: str
    statement: str
    model: Callable[[int], Model]
    """The model at the user's timings, given a number of owners."""
    invariant: str
    """The name of the `@invariant` method that states it."""
    witnesses: Sequence[str]
    """The names of the `@witness` methods that must each be true in some reachable state."""
    assumptions: Sequence[str]
    """What it relies on, in words."""
    conditions: Sequence[Inequality] = ()
    """Enough for the claim in the sound design. A broken one explains a violation."""
    close_call: str | None = None
    """Measures the slack. Without it, the slack is that of the conditions."""
    theorem: Theorem | None = None
    progress_lemmas: Sequence[str] = ()
    """What it takes to show that time can pass, where no theorem does."""
    scope: str | None = None
    """Who takes part, if the model does not depend on the number of owners."""
    vacuous: str | None = None
    """Why the claim says nothing at these timings, if so."""
    beyond_timing: str | None = None
    """What would repair it, if the design breaks it in a way that no timing can."""
    as_built: bool = False
    """Its proofs are about the model's own members, with no cut-off argument for other numbers."""
    notes: Sequence[tuple[str, str]] = ()
    """Lines to print with any verdict, each with a label of at most 8 letters."""
    guesses: Sequence[Guess] = ()
    """Those that its verdict could depend on."""
    violation: str | None = None
    """What happens if it is violated, in plain words."""
    has_duration: bool = True
    """False if the model only remembers that a violation happened, and not when it ended."""
    owners: int | None = None
    """How many take part, if a setting decides that and `model` ignores its argument."""
    built_from: Hashable | None = None
    """Stands for the model in caches, if its public attributes may not show all that it does."""

    def guesswork(self, *, violated: bool) -> str | None:
        """Why this outcome of a search is no verdict, and what to look up."""
        guesses = [each for each in self.guesses if each.can_excuse or not violated]
        if not guesses:
            return None
        keys: dict[str, list[str]] = {}
        for each in guesses:
            keys.setdefault(each.look_up, []).append(each.key)
        errands = (f"For {', '.join(own)}, look at {place}." for place, own in keys.items())
        return (
            f"it {'is violated' if violated else 'holds'} only if guessed settings are right. "
            f"{' '.join(errands)} Then correct each key, and remove it from `guessed`"
        )


class Design(Protocol):
    """A protocol at one choice of settings. It must be hashable, as a frozen dataclass is."""

    @property
    def left_out(self) -> str:
        """What its model does not describe, as a sentence."""

    def claims(self) -> list[Claim]:
        """All that is to be checked."""


def remedies(flaws: Collection[Enum], known: Mapping[Any, str]) -> str | None:
    """The `known` remedies for these `flaws`, joined for `Claim.beyond_timing`; None if none."""
    return "; ".join(remedy for flaw, remedy in known.items() if flaw in flaws) or None


def symbols(name: str, like: object) -> Any:
    """A stand-in for any value of a timing, a span, or a named tuple of them, shaped as `like`.

    A `Theorem` is about a model that is built from these.
    """
    return _symbols(name, _shape(like))


def _shape(like: Any) -> Any:
    return (type(like), *map(_shape, like)) if isinstance(like, tuple) else None


@functools.cache
def _symbols(name: str, shape: Any) -> Any:
    if shape is None:
        return Symbol(name)
    kind, *parts = shape
    names = (f"{name}.{part}" if name else part for part in kind._fields)
    return kind(*map(_symbols, names, parts, strict=False))


def well_formed(**timings: float | Span) -> list[Inequality]:
    """The facts that timings are not negative, and that a span is in order and ends after 0."""
    facts = []
    for name, timing in timings.items():
        if isinstance(timing, Span):
            earliest = Term(f"{name}.earliest", timing.earliest)
            latest = Term(f"{name}.latest", timing.latest)
            facts.append(Inequality([], [earliest], strict=False))
            facts.append(Inequality([earliest], [latest], strict=False))
            facts.append(Inequality([], [latest]))
        else:
            facts.append(Inequality([], [Term(name, timing)], strict=False))
    return facts


def seconds(ms: float) -> str:
    """Milliseconds as reports show them: "1.5 s", or "unbounded" for infinity."""
    return "unbounded" if ms == math.inf else f"{ms / 1000:.3f}".rstrip("0").rstrip(".") + " s"
