"""The exported text, read back by `tla_reader`, against the model's own Python and the search."""

import operator
import random
import re
from enum import Enum
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from answers import decided
from fischer import Fischer
from leaseproof_model import (
    Clock,
    Model,
    ModelError,
    Record,
    Token,
    action,
    deadline,
    invariant,
    require,
)
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.export.tla import to_tla
from leaseproof_proofs.search.explore import search
from support import design_of
from tla_reader import Function, Spec
from two_phase_commit import TwoPhaseCommit


def read(model, name, **options):
    tla = to_tla(model, name, **options)
    return Spec(tla.module, tla.config)


def holds(spec):
    return all(map(spec.holds, spec.reachable()))


class Lockstep:
    """A walk of the model on real values, along which the text must offer the very same steps."""

    def __init__(self, model, name, edit=str):
        tla = to_tla(model, name, tick_ms=1)
        module = edit(tla.module)
        self.spec, self.name = Spec(module, tla.config), name
        self.caps = {v: int(n) for v, n in re.findall(r"(\w+),? +\\\* a clock: 0..(\d+)", module)}
        self.tokens = set(re.findall(r"(\w+),? +\\\* a token", module))
        self.timings = [int(n) for n in re.findall(r" [<>]=? (\d+)", tla.module)]
        self.concrete, self.random = Concrete(model), random.Random(0)
        self.slots = self.concrete.layout.slots

    def walk(self, steps):
        state, taken = self.concrete.initial, {}
        for _ in range(steps):
            offered = self.compare(state)
            if self.timings and self.random.random() < 0.4:
                state = self.concrete.delayed(state, self.delay(state))
            elif offered:  # rare actions first, so that a short walk goes far
                weights = [1 / taken.get(label[0], 1) ** 2 for label, _ in offered]
                [(label, state)] = self.random.choices(offered, weights)
                taken[label[0]] = taken.get(label[0], 1) + 1
        return taken.keys() - {"Tick"}

    def delay(self, state):
        clocks = [v for v, slot in zip(state, self.slots, strict=True) if slot.kind == "clock"]
        gaps = {t + side - x for t in self.timings for side in (-1, 0, 1) for x in clocks}
        gap = self.random.choice(sorted(gap for gap in gaps if gap > 0)[:9] or [1])
        return int(min(gap, self.concrete.longest_delay(state)))

    def compare(self, state):
        concrete, view = self.concrete, self.spec.view
        offered = [
            ((call.name, *map(repr, call.members)), step.state)
            for call in concrete.layout.calls("action")
            for step in concrete.steps(state, call)
        ]
        if self.caps and concrete.longest_delay(state) >= 1:
            offered.append((("Tick",), concrete.delayed(state, 1)))
        text = self.in_text(state)
        garbled = self.in_text(tuple(map(self.garbled, state, self.slots, strict=False)))
        for name in self.caps:  # what the view hides must make no difference
            if view(changed := Function(text | {name: garbled[name]})) == view(text):
                text = changed
        expected = {(label, self.in_text(after)) for label, after in offered}
        found = set(self.spec.steps(text))
        assert {(x, view(s)) for x, s in expected} <= {(x, view(s)) for x, s in found}
        # Ranks allow more than whole numbers do, but only in where a token falls.
        assert self.without_tokens(found) == self.without_tokens(expected)
        assert self.spec.holds(text) == all(concrete.answers(state, self.name))
        return offered

    def garbled(self, value, slot):
        return self.random.choice([0, *self.timings]) if slot.kind == "clock" else value

    def without_tokens(self, steps):
        return {(x, self.spec.view(state | dict.fromkeys(self.tokens))) for x, state in steps}

    def in_text(self, state):
        tokens = {0, *(v for v, s in zip(state, self.slots, strict=True) if s.kind == "token")}
        text = {}
        for slot, value in zip(self.slots, state, strict=True):
            member, _, name = slot.name.rpartition(".")
            name = f"{type(slot.record).__name__}_{name}" if member else name
            if slot.kind == "token":
                value = 2 * sorted(tokens).index(value)
            elif slot.kind == "clock":
                value = min(value, self.caps.get(name, 0))
            elif set(map(type, slot.domain)) not in ({bool}, {int}):
                value = value.name if isinstance(value, Enum) else str(value)
            if name in self.spec.variables:
                text[name] = Function(text.get(name, {}) | {member: value}) if member else value
        return Function(text)


def test_each_model_and_its_text_offer_the_same_steps(claim):
    assert len(Lockstep(claim.model(2), claim.invariant).walk(100)) > 2


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("lease_age >= ", "lease_age < "),
        ("lease_age' = 0", "lease_age' = lease_age"),
        ("lease_age > ", "lease_age < "),
        ("token + gap", "token"),
        ('IF holder # "None"', 'IF holder = "None"'),
        ("a # b /\\ ", ""),
    ],
)
def test_a_wrong_export_is_caught(right, wrong):
    exclusion = design_of("heartbeat").claims()[0]
    run = Lockstep(exclusion.model(2), exclusion.invariant, lambda text: text.replace(right, wrong))
    with pytest.raises(AssertionError):
        run.walk(1000)


def test_the_examples_have_their_known_states_and_verdicts():
    assert len(read(TwoPhaseCommit(3), "consistent").reachable()) == 288
    assert holds(read(Fischer(2, 10, 10), "exclusion"))
    assert not holds(read(Fischer(2, 11, 10), "exclusion"))


class Walker(Record):
    place: Literal[0, 1, 2] = 0
    x: Clock = 0


class Maze(Model):
    y: Clock = 0

    def __init__(self, edges, limits):
        self.walkers = Walker.named(["walker"])
        self.edges, self.limits = edges, limits

    @action
    def move(self, w: Walker):
        start, end, tests, (x, y) = next((e for e in self.edges if self.either()), self.edges[0])
        clocks = {"x": w.x, "y": self.y, None: 0}
        require(w.place == start and all(test(clocks[c], bound) for c, test, bound in tests))
        w.place, w.x, self.y = end, clocks[x], clocks[y]

    @deadline("move")
    def moves_on(self, w: Walker):
        clock, bound = self.limits.get(w.place, (None, None))
        return ({"x": w.x, "y": self.y}[clock], bound) if clock else None

    @invariant
    def is_never_late_at_the_end(self, w: Walker):
        return not (w.place == 2 and w.x >= 4 and self.y <= 2)


def mazes(*relations):
    places, clocks, timings = st.integers(0, 2), st.sampled_from("xy"), st.integers(0, 6)
    tests = st.lists(st.tuples(clocks, st.sampled_from(relations), timings), max_size=2)
    sources = st.tuples(st.sampled_from(["x", None, "y"]), st.sampled_from(["y", None, "x"]))
    ways = [st.tuples(st.just(n), st.just(n + 1), tests, sources) for n in (0, 1)]
    edges = st.tuples(*ways, st.tuples(places, places, tests, sources))
    return st.builds(Maze, edges, st.dictionaries(places, st.tuples(clocks, timings)))


def really_holds(model):
    return decided(search(model, "is_never_late_at_the_end")).counterexample is None


@settings(max_examples=80)
@given(mazes(operator.le, operator.ge, operator.eq), st.integers(2, 5))
def test_on_closed_guards_ticks_are_exact_and_rounding_hides_no_violation(maze, coarse_ms):
    assert holds(read(maze, "is_never_late_at_the_end")) == really_holds(maze)
    assert holds(read(maze, "is_never_late_at_the_end", tick_ms=coarse_ms)) <= really_holds(maze)


@settings(max_examples=40)
@given(mazes(operator.lt, operator.gt, operator.ne, operator.le))
def test_on_strict_guards_the_default_tick_invents_no_violation(maze):
    assert holds(read(maze, "is_never_late_at_the_end")) >= really_holds(maze)


def test_the_default_tick_can_fall_between_two_strict_guards():
    between = [("x", operator.gt, 2), ("x", operator.lt, 4)]
    maze = Maze([(0, 2, between, ("x", None))], {})
    assert not holds(read(maze, "is_never_late_at_the_end"))
    coarse = to_tla(maze, "is_never_late_at_the_end", tick_ms=2)
    assert holds(Spec(coarse.module, coarse.config))
    assert "can miss a violation" in coarse.caveats[0] and "can miss" in coarse.module


def test_no_step_lands_beyond_a_deadline():
    late = Maze([(0, 1, [("x", operator.ge, 4)], ("x", "y"))], {1: ("x", 3)})
    states = read(late, "is_never_late_at_the_end").reachable()
    assert {state["Walker_place"]["walker"] for state in states} == {0}


class Partial(Fischer):
    def enter(self, p):
        require(p is not self.processes[2])
        super().enter(p)


@pytest.mark.parametrize(
    ("model", "name", "is_symmetric"),
    [
        (Fischer(3), "exclusion", True),
        (TwoPhaseCommit(3), "consistent", True),
        (Partial(3), "exclusion", False),
    ],
)
def test_only_members_that_are_alike_are_permuted(model, name, is_symmetric):
    tla = to_tla(model, name, symmetry=True)
    assert ("SYMMETRY" in tla.config, "Permutations(" in tla.module) == (is_symmetric,) * 2
    assert tla.config.count("CONSTANT") == 3


def test_rounding_is_declared():
    [caveat] = to_tla(Fischer(2, 1000, 1001), "exclusion", tick_ms=500).caveats
    assert "rounded outwards to whole ticks (1001 ms)" in caveat


class Counters(Model):
    low: Token = 0
    high: Token = 0
    caught_up: bool = False

    @action
    def lead(self):
        self.high += 1

    @action
    def follow(self):
        require(self.low + 1 <= self.high)
        self.low += 1
        self.caught_up = self.low == self.high

    @invariant
    def is_in_order(self):
        return self.low <= self.high


def test_tokens_stay_finite_and_a_raised_one_can_fall_in_either_place():
    spec = read(Counters(), "is_in_order")
    ranks = {(state["low"], state["high"]) for state in spec.reachable()}
    assert (ranks, holds(spec)) == ({(0, 0), (0, 2), (2, 2), (2, 4)}, True)


class Min(Record):
    état: Literal['"', "%22", "None", 0, True] | None = None


class Awkward(Model):
    Next: Min | Literal["*)\n===="] | None = None
    _vars: bool = False
    m: Clock = 0

    def __init__(self):
        self.members = Min.named(["*)\n====", 'a "b" \\', "None"])

    @action
    def Init(self, m: Min):
        require(self.m >= 1 and m is not self.members[1])
        m.état = {None: '"', '"': "%22", "%22": "None"}.get(m.état, 0)
        self.Next = m if self.either() else "*)\n===="

    @invariant
    def VIEW(self, IF: Min):
        return IF.état is not True


def test_any_names_make_a_module_with_the_same_states():
    tla = to_tla(Awkward(), "VIEW", name="../Naturals", about=["(*\n====\nEXTENDS Other"])
    assert tla.module.isascii() and "(*" not in tla.module and "*)" not in tla.module
    assert tla.name.isidentifier()
    states = Spec(tla.module, tla.config).reachable()
    assert len({frozenset((s | {"m_": 0}).items()) for s in states}) == 65
    assert search(Awkward()).stored == 65


def test_what_tlc_cannot_hold_is_refused():
    with pytest.raises(ModelError, match="give a longer tick"):
        to_tla(Fischer(2, 1, 2**31), "exclusion")
    with pytest.raises(ModelError, match="no state"):
        to_tla(type("Empty", (Model,), {"never": invariant(lambda self: False)})(), "never")
    with pytest.raises(ModelError, match="already missed a deadline"):
        to_tla(Maze([(0, 1, [], ("x", "y"))], {0: ("x", -1)}), "is_never_late_at_the_end")
