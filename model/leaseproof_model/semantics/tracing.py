"""Flattens a model's methods to rules, by running each once for every path through it.

Reading a finite field, comparing symbols and `either()` each fork the run. A finite field reads as
a real value, so `is`, `in` and `match` work on it. Answers that lead to the same rules are merged.
"""

import math
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, NamedTuple

from leaseproof_model.language import Disabled, ModelError
from leaseproof_model.semantics.layout import Call, Layout
from leaseproof_model.semantics.terms import ANY_SIGN, DECIDE, Atom, Linear, Symbol, linear

_DEEPEST_PATH = 200
_ZERO = Linear()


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


ON_USE: ContextVar[Callable[[Guard, dict[int, int | Linear]], object] | None] = ContextVar(
    "on_use", default=None
)
"""Sees each comparison and assignment of a symbol. If it raises, the traceback shows the line."""

_Question = int | Atom | None
"""The value of a finite slot, the truth of an atom, or a free choice."""

_Paths = tuple[tuple[Guard, Any], ...]


class _Recorder:
    """Replays the answers that it was given, and gives the first answer to each new question."""

    def __init__(self, layout: Layout, answers: tuple[int, ...]) -> None:
        self._slots = layout.slots
        self._answers = iter(answers)
        self._values: dict[int, object] = {}
        self._decided: dict[Atom, bool] = {}
        self._room = _DEEPEST_PATH - len(answers)
        self.updates: dict[int, int | Linear] = {}
        self.new_questions: list[_Question] = []
        self.chose = False

    def _ask(self, question: _Question) -> int:
        answer = next(self._answers, None)
        if answer is not None:
            return answer
        self.new_questions.append(question)
        if len(self.new_questions) > self._room:
            raise ModelError(f"a method makes more than {_DEEPEST_PATH} decisions on one path")
        return 0

    def read(self, slot: int) -> object:
        if slot not in self._values:
            about = self._slots[slot]
            finite = about.kind == "finite"
            self._values[slot] = about.domain[self._ask(slot)] if finite else Symbol(about.name)
        return self._values[slot]

    def write(self, slot: int, value: object) -> None:
        about = self._slots[slot]
        if about.kind != "finite":
            self.updates[slot] = _ZERO if value.__class__ is int and not value else linear(value)
            if on_use := ON_USE.get():
                on_use(Guard(), {slot: self.updates[slot]})
        else:
            self.updates[slot] = about.index_of(value)
        self._values[slot] = value

    def either(self) -> bool:
        self.chose = True
        return bool(self._ask(None))

    def decide(self, atom: Atom) -> bool:
        if atom not in self._decided:
            if on_use := ON_USE.get():
                on_use(Guard((), (atom,)), {})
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
    except Disabled:
        if call.marking.role != "action":
            raise ModelError(f"{call.name} is not an action, so it cannot use require") from None
        conclusion = None
    finally:
        DECIDE.reset(previous)
    paths: _Paths = () if conclusion is None else ((Guard(), conclusion),)
    for depth, question in reversed(list(enumerate(recorder.new_questions))):
        count = len(layout.slots[question].domain) if isinstance(question, int) else 2
        before = answers + (0,) * depth
        others = [_explore(layout, call, conclude, (*before, answer)) for answer in range(1, count)]
        paths = _merged(question, [paths, *others])
    return paths


def _merged(question: _Question, by_answer: list[_Paths]) -> _Paths:
    groups: list[tuple[_Paths, list[int]]] = []
    for answer, paths in enumerate(by_answer):
        for known, group in groups:
            if known == paths:
                group.append(answer)
                break
        else:
            groups.append((paths, [answer]))
    if len(groups) == 1:
        return by_answer[0]
    return tuple(
        (_narrowed(guard, question, group), conclusion)
        for paths, group in groups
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
    def conclude(run: _Recorder, phrase: object) -> Hashable:
        if not isinstance(phrase, str | None):
            raise ModelError(f"{action.name} may return only a phrase; use require() for a guard")
        return tuple(sorted(run.updates.items()))

    paths = _explore(layout, action, conclude)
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
        if due is not None and not (isinstance(due, tuple) and len(due) == 2):
            raise ModelError(f"{deadline.name} must return a clock and then its bound, or None")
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
