"""Flattens a model's methods to rules, by running each once for every path through it.

Reading a finite field, comparing symbols and `either()` each fork the run. A finite field reads as
a real value, so `is`, `in` and `match` work on it. Answers that lead to the same rules are merged.
"""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from leaseproof_model.language import Disabled, ModelError
from leaseproof_model.layout import Call, Layout
from leaseproof_model.terms import ANY_SIGN, DECIDE, Atom, Linear, Symbol, linear

_DEEPEST_PATH = 200


class Guard(NamedTuple):
    """A conjunction. `tests` gives, for some finite slots, the allowed indexes into the domain."""

    tests: tuple[tuple[int, frozenset[int]], ...] = ()
    atoms: tuple[Atom, ...] = ()


class Rule(NamedTuple):
    """One path of an action. Updates are simultaneous: a domain index, or a `Linear`, by slot."""

    call: Call
    guard: Guard
    updates: dict[int, int | Linear]


class Limit(NamedTuple):
    """One path of a deadline: while `guard` holds, the clock in `slot` stays at most `bound`."""

    call: Call
    guard: Guard
    slot: int
    bound: Linear


_Question = int | Atom | None
"""The value of a finite slot, the truth of an atom, or a free choice."""

_Paths = tuple[tuple[Guard, Any], ...]


class _Fork(BaseException):
    def __init__(self, question: _Question) -> None:
        self.question = question


class _Recorder:
    """Replays the answers that it was given, and forks at the first question beyond them."""

    def __init__(self, layout: Layout, answers: tuple[int, ...]) -> None:
        self._slots = layout.slots
        self._answers = iter(answers)
        self._values: dict[int, object] = {}
        self._decided: dict[Atom, bool] = {}
        self.updates: dict[int, int | Linear] = {}
        self.chose = False

    def _ask(self, question: _Question) -> int:
        answer = next(self._answers, None)
        if answer is None:
            raise _Fork(question)
        return answer

    def read(self, slot: int) -> object:
        if slot not in self._values:
            about = self._slots[slot]
            finite = about.kind == "finite"
            self._values[slot] = about.domain[self._ask(slot)] if finite else Symbol(about.name)
        return self._values[slot]

    def write(self, slot: int, value: object) -> None:
        about = self._slots[slot]
        if about.kind != "finite":
            self.updates[slot] = linear(value)
        elif not isinstance(value, Symbol) and value in about.domain:
            self.updates[slot] = about.domain.index(value)
        else:
            raise ModelError(f"the type of {about.name} does not allow {value!r}")
        self._values[slot] = value

    def either(self) -> bool:
        self.chose = True
        return bool(self._ask(None))

    def decide(self, atom: Atom) -> bool:
        if atom not in self._decided:
            self._decided[atom] = bool(self._ask(atom))
        return self._decided[atom]


def _explore(
    layout: Layout,
    call: Call,
    conclude: Callable[[_Recorder, Any], Hashable | None],
    answers: tuple[int, ...] = (),
) -> _Paths:
    """The paths below `answers` on which `conclude` gives something other than None."""
    recorder = _Recorder(layout, answers)
    layout.use(recorder)
    previous = DECIDE.set(recorder.decide)
    try:
        result = call.run()
        if call.marking.role != "action" and (recorder.updates or recorder.chose):
            raise ModelError(f"{call.name} is not an action, so it can neither assign nor choose")
        conclusion = conclude(recorder, result)
        return () if conclusion is None else ((Guard(), conclusion),)
    except Disabled:
        if call.marking.role != "action":
            raise ModelError(f"{call.name} is not an action, so it cannot use require") from None
        return ()
    except _Fork as fork:
        question = fork.question
    finally:
        DECIDE.reset(previous)
    if len(answers) > _DEEPEST_PATH:
        raise ModelError(f"{call.name} makes more than {_DEEPEST_PATH} decisions on one path")
    count = len(layout.slots[question].domain) if isinstance(question, int) else 2
    groups: dict[_Paths, list[int]] = {}
    for answer in range(count):
        groups.setdefault(_explore(layout, call, conclude, (*answers, answer)), []).append(answer)
    if len(groups) == 1:
        return next(iter(groups))
    return tuple(
        (_narrowed(guard, question, group), conclusion)
        for paths, group in groups.items()
        for guard, conclusion in paths
    )


def _narrowed(guard: Guard, question: _Question, answers: list[int]) -> Guard:
    if isinstance(question, int):
        return Guard(((question, frozenset(answers)), *guard.tests), guard.atoms)
    if question is None:
        return guard
    atom = question if answers == [1] else Atom(question.difference, ANY_SIGN ^ question.signs)
    return Guard(guard.tests, (atom, *guard.atoms))


def rules(layout: Layout, action: Call) -> list[Rule]:
    paths = _explore(layout, action, lambda run, _: tuple(sorted(run.updates.items())))
    return [Rule(action, guard, dict(updates)) for guard, updates in paths]


def cases(layout: Layout, predicate: Call, answer: bool) -> list[Guard]:
    """The guards under which `predicate` gives `answer`."""

    def conclude(_: _Recorder, result: object) -> bool | None:
        if not isinstance(result, bool):
            raise ModelError(f"{predicate.name} must return True or False, not {result!r}")
        return True if result == answer else None

    return [guard for guard, _ in _explore(layout, predicate, conclude)]


def limits(layout: Layout, deadline: Call) -> list[Limit]:
    def conclude(_: _Recorder, due: Any) -> tuple[int, Linear] | None:
        if due is None or (isinstance(due[1], float) and due[1] == math.inf):
            return None
        clock, bound = linear(due[0]), linear(due[1])
        slot = layout.slot_numbers.get(clock.terms[0][0], -1) if clock.terms else -1
        is_clock = slot >= 0 and layout.slots[slot].kind == "clock"
        if not is_clock or clock != Symbol(layout.slots[slot].name).linear:
            raise ModelError(f"{deadline.name} must return a clock and then its bound")
        if any(name in layout.slot_numbers for name, _ in bound.terms):
            raise ModelError(f"the bound of {deadline.name} may use only timings")
        return slot, bound

    paths = _explore(layout, deadline, conclude)
    if any(guard.atoms for guard, _ in paths):
        raise ModelError(f"whether {deadline.name} is running may depend only on finite fields")
    return [Limit(deadline, guard, *due) for guard, due in paths]
