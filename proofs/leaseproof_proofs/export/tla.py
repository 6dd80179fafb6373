"""A model and one invariant as a TLA+ module on integer ticks, with its configuration for TLC."""

import inspect
import itertools
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from leaseproof_model import Model, ModelError
from leaseproof_model.semantics.layout import Call
from leaseproof_proofs.export.branches import BranchWriter, Variables
from leaseproof_proofs.export.clocks import can_miss, clock_uses
from leaseproof_proofs.export.folder import MARK
from leaseproof_proofs.export.junctions import (
    AND,
    OR,
    Branch,
    Lines,
    any_of,
    bulleted,
    sequence,
    unchanged,
)
from leaseproof_proofs.export.symmetry import symmetric_classes
from leaseproof_proofs.export.ticks import Cases, Ticked
from leaseproof_proofs.export.vocabulary import Names, Vocabulary, plain
from leaseproof_proofs.search.constraints import Move

_MOST_TIMINGS_SHOWN = 8


class Tla(NamedTuple):
    name: str
    """TLC wants the two texts in NAME.tla and NAME.cfg."""
    module: str
    config: str
    tick_ms: int
    longest: int
    """The longest timing, in ticks."""
    caveats: list[str]
    """How TLC's verdict can differ from the one in real time. Empty if it cannot."""


def to_tla(
    model: Model,
    invariant: str,
    *,
    tick_ms: int | None = None,
    symmetry: bool = False,
    name: str | None = None,
    about: Sequence[str] = (),
) -> Tla:
    """By default the tick divides every timing, so that each run in ticks is a real one.

    `symmetry` has TLC permute members that are alike. It tries every order on every state.
    """
    ticked = Ticked(model, invariant, tick_ms)
    name = Names().identifier("module", name or type(model).__name__)
    writer, caveats = _Module(ticked, invariant, symmetry), list(_caveats(ticked))
    paragraphs = [
        _comment(*map(plain, about)),
        _comment(f"Traced from {plain(type(model).__name__)}. A tick is {ticked.tick_ms} ms."),
        _comment(*caveats or ["No timing is rounded and no guard is strict: ticks miss nothing."]),
        _how_to_run(name),
        *writer.paragraphs(),
    ]
    body = "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
    module = f"\\* {MARK}\n---- MODULE {name} ----\n{body}\n====\n"
    config = "\n".join([f"\\* {MARK}", *writer.settings(), ""])
    return Tla(name, module, config, ticked.tick_ms, ticked.longest, caveats)


def _caveats(ticked: Ticked) -> Iterator[str]:
    def listed(timings: list[int]) -> str:
        more = ", ..." if len(timings) > _MOST_TIMINGS_SHOWN else ""
        return f"{', '.join(map(str, timings[:_MOST_TIMINGS_SHOWN]))}{more} ms"

    if ticked.rounded_ms:
        yield (
            f"Timings are rounded outwards to whole ticks ({listed(ticked.rounded_ms)}), "
            "so TLC can report a violation that is not real."
        )
    if ticked.strict_ms:
        yield (
            f"Some guards are strict (at {listed(ticked.strict_ms)}), "
            "so TLC can miss a violation that needs a step between two ticks."
        )


def _how_to_run(name: str) -> Lines:
    java = "\\*   java -cp tla2tools.jar"
    return [
        "\\* On one machine:",
        f"{java} tlc2.TLC -deadlock -workers 4 {name}",
        "\\* On several, with one server and any number of workers:",
        f"{java} tlc2.tool.distributed.TLCServer -deadlock {name}",
        f"{java} tlc2.tool.distributed.TLCWorker SERVER_HOST",
    ]


def _comment(*texts: str) -> Lines:
    return [f"\\* {line}" for text in texts for line in textwrap.wrap(text, 96)]


def _defined(head: str, body: Lines) -> Lines:
    if len(body) == 1:
        return [f"{head} == {body[0]}"]
    return [f"{head} ==", *(f"  {line}" for line in body)]


class _Operator(NamedTuple):
    definition: Lines
    for_some_members: str


class _Module:
    def __init__(self, ticked: Ticked, invariant: str, symmetry: bool) -> None:
        self._ticked = ticked
        self._uses = clock_uses(ticked)
        self._words = Vocabulary(ticked.layout, as_constants=symmetry)
        self._variables = Variables(ticked.layout, self._uses, self._words)
        if not self._variables.slots:  # TLC would find no state, and so no error
            raise ModelError("the model has no state to export")
        self._symmetric = symmetric_classes(ticked, self._variables) if symmetry else []
        self._misses = [move for each in ticked.misses.values() for move in each]
        self._invariant = self._words.names.identifier("invariant", invariant)
        self._has_view = any(use.states for use in self._uses.values())

    def settings(self) -> Iterator[str]:
        yield from ("SPECIFICATION Spec", f"INVARIANT {self._invariant}")
        yield from (f"CONSTANT {name} = {name}" for name in self._words.constants.values())
        yield from ["VIEW View"] * self._has_view
        yield from ["SYMMETRY Symmetry"] * bool(self._symmetric)

    def paragraphs(self) -> Iterator[Lines]:
        variables, ticked, words = self._variables, self._ticked, self._words
        yield ["EXTENDS Integers, FiniteSets" + ", TLC" * bool(self._symmetric)]
        if words.constants:
            yield [f"CONSTANTS {', '.join(words.constants.values())}"]
        yield [f"{name} == {words.listed(members)}" for name, members in words.classes.items()]
        yield ["VARIABLES", *self._declarations()]
        yield _defined("vars", sequence("", variables.slots))
        starts = [[self._initial(name)] for name in variables.slots]
        yield _defined("Init", bulleted(AND, starts))
        if variables.caps:
            yield ["Min(x, y) == IF x < y THEN x ELSE y"]
        if variables.tokens:
            yield from self._renumbering()

        misses = list(self._operators(ticked.misses, "misses_", BranchWriter.condition))
        if misses:
            yield ["---- \\* Deadlines: no step may end in a state that misses one"]
            yield from (each.definition for each in misses)
            yield _defined("OnTime", bulleted(AND, ([f"~{x.for_some_members}"] for x in misses)))

        yield ["---- \\* Actions"]
        actions = list(self._operators(ticked.actions, "", BranchWriter.step))
        yield from (each.definition for each in actions)
        steps = [[each.for_some_members] for each in actions]
        if variables.caps:
            yield self._tick()
            steps.append(["Tick"])
        yield _defined("Next", bulleted(OR, steps) or ["UNCHANGED vars"])
        yield ["Spec == Init /\\ [][Next]_vars"]

        yield ["---- \\* The claim"]
        breaches = list(self._operators(ticked.breaches, "breaks_", BranchWriter.condition))
        yield from (each.definition for each in breaches)
        yield _defined(self._invariant, [f"~{x.for_some_members}" for x in breaches] or ["TRUE"])
        if self._has_view:
            yield self._view()
        if self._symmetric:
            yield ["Symmetry == " + " \\cup ".join(f"Permutations({x})" for x in self._symmetric)]

    def _declarations(self) -> Iterator[str]:
        variables = self._variables
        for number, (name, slots) in enumerate(variables.slots.items(), 1):
            slot = variables.layout.slots[slots[0]]
            values = (self._words.value(slots[0], n, {}) for n in range(len(slot.domain)))
            kinds = {
                "finite": ", ".join(values),
                "clock": f"a clock: 0..{variables.caps.get(name)}",
                "token": "a token, as its rank",
            }
            listed = name + "," * (number < len(variables.slots))
            yield f"  {listed:<24} \\* {kinds[slot.kind]}"

    def _initial(self, variable: str) -> str:
        number = self._variables.slots[variable][0]
        slot = self._variables.layout.slots[number]
        value = self._words.value(number, slot.start, {}) if slot.domain else 0
        members = self._variables.class_of(variable)
        return f"{variable} = " + (f"[m \\in {members} |-> {value}]" if members else str(value))

    def _renumbering(self) -> Iterator[Lines]:
        new = {v: self._words.names.identifier("new", f"new_{v}") for v in self._variables.tokens}
        shared = [new[name] for name in new if not self._variables.class_of(name)]
        held, ranked = [f"{{{', '.join(['0', *shared])}}}"], []
        for name, value in new.items():
            if members := self._variables.class_of(name):
                held.append(f"{{{value}[m] : m \\in {members}}}")
                ranked.append([f"{name}' = [m \\in {members} |-> Rank({value}[m], held)]"])
            else:
                ranked.append([f"{name}' = Rank({value}, held)"])
        yield [
            *_comment(
                "Only the order of tokens matters, so they are kept as 0, 2, 4, ... A token raised "
                "by 1 either falls short of the next higher one (a gap of 1) or equals it (2)."
            ),
            "Rank(x, held) == 2 * Cardinality({y \\in held : y < x})",
        ]
        body = ["LET held == " + " \\cup ".join(held) + " IN", *bulleted(AND, ranked)]
        yield _defined(f"Renumber({', '.join(new.values())})", body)

    def _tick(self) -> Lines:
        variables, parts = self._variables, []
        for name, cap in variables.caps.items():
            if members := variables.class_of(name):
                parts.append([f"{name}' = [m \\in {members} |-> Min({name}[m] + 1, {cap})]"])
            else:
                parts.append([f"{name}' = Min({name} + 1, {cap})"])
        parts += unchanged([name for name in variables.slots if name not in variables.caps])
        parts += [["OnTime'"]] * bool(self._misses)
        note = _comment("A clock stops where no comparison can tell it from a higher value.")
        return note + _defined("Tick", bulleted(AND, parts))

    def _view(self) -> Lines:
        variables, writer = self._variables, BranchWriter(self._variables, {})
        items = [name for name in variables.slots if name not in variables.caps]
        for slot, use in sorted(self._uses.items()):
            matters = f" {AND} ".join(writer.finite_test(*x) for x in sorted(use.states.items()))
            clock = self._words.field(slot, {})
            items.append(f"IF {matters} THEN {clock} ELSE 0" if matters else clock)
        return [
            *_comment("TLC ignores a clock while it is sure to be overwritten before it is read."),
            "View == <<",
            *(f"  {item}," for item in items[:-1]),
            f"  {items[-1]}>>",
        ]

    def _operators(
        self, cases: Cases, prefix: str, write: Callable[[BranchWriter, Move], Branch]
    ) -> Iterator[_Operator]:
        """One for each method that has any way through it."""
        for method, group in itertools.groupby(cases, lambda call: call.name):
            calls = list(group)
            moves = [move for call in calls for move in cases[call]]
            if not moves:
                continue
            signature = inspect.signature(getattr(self._ticked.layout.model, method))
            names = [self._words.names.identifier("parameter", x) for x in signature.parameters]
            branches = {}
            for call in calls:
                writer = BranchWriter(self._variables, dict(zip(call.members, names, strict=True)))
                branches[call] = [write(writer, move) for move in cases[call]]
            risky = any(can_miss(self._ticked.layout, move, self._misses) for move in moves)
            head = self._words.names.identifier(("method", prefix), prefix + method)
            head += f"({', '.join(names)})" if names else ""
            body = any_of(self._for_any_members(branches, names), ["OnTime'"] * risky)
            yield _Operator(_defined(head, body), self._quantified(head, calls, names))

    def _for_any_members(
        self, branches: dict[Call, list[Branch]], names: list[str]
    ) -> list[Branch]:
        """One text serves for all members only if each of them gave that very text."""
        texts = {frozenset(tuple(map(frozenset, b)) for b in each) for each in branches.values()}
        if len(texts) == 1:
            return next(iter(branches.values()))
        return [
            branch._replace(guards=(*self._bound(call, names), *branch.guards))
            for call, each in branches.items()
            for branch in each
        ]

    def _bound(self, call: Call, names: list[str]) -> Iterable[str]:
        pairs = zip(names, call.members, strict=True)
        return (f"{name} = {self._words.member(member, {})}" for name, member in pairs)

    def _quantified(self, head: str, calls: list[Call], names: list[str]) -> str:
        if not names:
            return head
        choices = zip(names, zip(*(call.members for call in calls), strict=True), strict=True)
        bounds = ", ".join(f"{name} \\in {self._words.set_of(each)}" for name, each in choices)
        distinct = (f"{a} # {b}" for a, b in itertools.combinations(names, 2))
        return f"\\E {bounds} : " + f" {AND} ".join([*distinct, head])
