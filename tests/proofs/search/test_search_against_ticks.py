"""The zone search against a naive one that runs the model's Python, a millisecond at a time."""

import operator
from typing import Literal

from hypothesis import given, settings
from hypothesis import strategies as st

from answers import decided, if_decided
from leaseproof_model import (
    Clock,
    Model,
    Record,
    Token,
    action,
    deadline,
    invariant,
    require,
    witness,
)
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.explore import search

LARGEST = 4
PLACES = st.integers(0, 3)
CLOCKS = st.sampled_from(["x", "y", "z"])
CLOSED = [operator.le, operator.ge, operator.eq]
STRICT = [operator.lt, operator.gt, operator.ne]


def edges(relations):
    test = st.tuples(CLOCKS, st.sampled_from(relations), st.integers(0, LARGEST))
    return st.fixed_dictionaries(
        {
            "from": PLACES,
            "to": PLACES,
            "flag": st.sampled_from([None, None, False, True]),
            "set_flag": st.sampled_from([None, False, True]),
            "tests": st.lists(test, max_size=2),
            "sets": st.dictionaries(CLOCKS, st.none() | CLOCKS, max_size=2),
        }
    )


def automata(relations):
    return st.tuples(
        st.lists(edges(relations), min_size=4, max_size=10),
        st.dictionaries(PLACES, st.tuples(CLOCKS, st.integers(0, LARGEST))),
    )


class Walker(Record):
    place: Literal[0, 1, 2, 3] = 0
    x: Clock = 0
    y: Clock = 0


class Automaton(Model):
    """Its clock z is shared, so that bounds must cross between records when clocks are copied."""

    flag: bool = False
    z: Clock = 0

    def __init__(self, edges, limits, walkers):
        self.walkers = Walker.named(f"walker {n}" for n in range(walkers))
        self.edges, self.limits = edges, limits

    def home(self, w, clock):
        return self if clock == "z" else w

    def read(self, w, clock):
        return getattr(self.home(w, clock), clock) if clock else 0

    def take(self, w, edge):
        require(w.place == edge["from"] and edge["flag"] in (None, self.flag))
        require(all(relation(self.read(w, x), bound) for x, relation, bound in edge["tests"]))
        for clock, value in [(x, self.read(w, source)) for x, source in edge["sets"].items()]:
            setattr(self.home(w, clock), clock, value)
        w.place = edge["to"]
        self.flag = self.flag if edge["set_flag"] is None else edge["set_flag"]

    @deadline()
    def leave_in_time(self, w: Walker):
        clock, bound = self.limits.get(w.place, (None, None))
        return (self.read(w, clock), bound) if clock else None

    @invariant
    def avoids_the_corner(self, w: Walker):
        return not (w.place == 3 and self.flag and w.x <= 2)

    @witness
    def dawdles(self, w: Walker):
        return w.place == 2 and w.y >= 3


def build(spec, walkers):
    def edge_action(edge):
        def step(self, w: Walker):
            self.take(w, edge)

        return action(step)

    actions = {f"edge_{n}": edge_action(edge) for n, edge in enumerate(spec[0])}
    return type("Generated", (Automaton,), actions)(*spec, walkers)


def tick_search(model, most_states=float("inf")):
    concrete = Concrete(model)
    clocks = [slot.kind == "clock" for slot in concrete.layout.slots]
    seen, queue, fired = {concrete.initial}, [concrete.initial], set()
    for state in queue:
        successors = []
        for call in concrete.layout.calls("action"):
            for step in concrete.steps(state, call):
                fired.add(call.name)
                successors.append(step.state)
        if concrete.longest_delay(state) >= 1:
            pairs = zip(state, clocks, strict=True)
            successors.append(tuple(min(v + 1, LARGEST + 1) if c else v for v, c in pairs))
        queue += [each for each in dict.fromkeys(successors) if each not in seen]
        seen.update(successors)
        if len(seen) > most_states:
            break
    return fired, lambda name: {answer for each in seen for answer in concrete.answers(each, name)}


def both(spec, walkers):
    """What each search finds: the actions that fire, the witness, and the violation."""
    fired, answers = tick_search(build(spec, walkers))
    ticks = fired | {"witness"} if True in answers("dawdles") else set(fired)
    ticks |= {"violation"} if False in answers("avoids_the_corner") else set()
    result = decided(search(build(spec, walkers), witnesses=["dawdles"]))
    zones = set(result.fired) | (set() if result.unreachable else {"witness"})
    if decided(search(build(spec, walkers), "avoids_the_corner")).counterexample:
        zones.add("violation")
    return ticks, zones


@settings(max_examples=400)
@given(automata(CLOSED))
def test_closed_guards_give_the_same_answers(spec):
    ticks, zones = both(spec, 1)
    assert ticks == zones


@settings(max_examples=40)
@given(automata(CLOSED))
def test_closed_guards_give_the_same_answers_for_two_walkers(spec):
    ticks, zones = both(spec, 2)
    assert ticks == zones


@settings(max_examples=200)
@given(automata(CLOSED + STRICT))
def test_with_strict_guards_zones_find_all_that_ticks_find(spec):
    ticks, zones = both(spec, 1)
    assert ticks <= zones


@settings(max_examples=60)
@given(automata(CLOSED + STRICT))
def test_symmetry_changes_no_answer_for_three_walkers(spec):
    def answers(symmetry):
        budget = Budget(symmetry=symmetry, states=20_000)
        whole = if_decided(search(build(spec, 3), witnesses=["dawdles"], budget=budget))
        run = if_decided(search(build(spec, 3), "avoids_the_corner", budget=budget)).counterexample
        return whole.fired, whole.unreachable, bool(run)

    assert answers(True) == answers(False)


TOKENS = st.sampled_from("abc")
TOKEN_STEPS = st.tuples(
    st.tuples(TOKENS, st.sampled_from(CLOSED + STRICT), TOKENS),
    st.tuples(TOKENS, st.none() | TOKENS, st.integers(0, 1)),
)


class Counters(Model):
    a: Token = 0
    b: Token = 0
    c: Token = 0

    @witness
    def ascending(self):
        return 0 < self.a < self.b < self.c


@settings(max_examples=150)
@given(st.lists(TOKEN_STEPS, min_size=2, max_size=6))
def test_ranks_find_all_that_whole_numbers_find(steps):
    def token_action(test, update):
        def step(self):
            require(test[1](getattr(self, test[0]), getattr(self, test[2])))
            setattr(self, update[0], (getattr(self, update[1]) if update[1] else 0) + update[2])

        return action(step)

    actions = {f"step_{n}": token_action(*each) for n, each in enumerate(steps)}
    generated = type("Generated", (Counters,), actions)
    fired, answers = tick_search(generated(), most_states=300)
    result = if_decided(search(generated(), witnesses=["ascending"], budget=Budget(states=20_000)))
    assert fired <= result.fired
    assert not (True in answers("ascending") and result.unreachable)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.sampled_from("bc"),
            st.sampled_from(CLOSED + STRICT),
            st.sampled_from(["a", "b", "c", None]),
            st.sampled_from(["a", None]),
        ),
        min_size=2,
        max_size=6,
    )
)
def test_merging_the_ranks_below_a_counter_changes_no_answer(steps):
    def copying(target, relation, source, against):
        def step(self):
            require(relation(getattr(self, target), self.a if against else 0))
            setattr(self, target, getattr(self, source) if source else 0)

        return action(step)

    def count(self):
        self.a += 1

    def lags(self):
        return 0 < self.b < self.a and self.c == self.a

    actions = {f"step_{n}": copying(*each) for n, each in enumerate(steps)}
    members = {**actions, "count": action(count), "lags": witness(lags)}
    generated = type("Generated", (Counters,), members)
    merged = decided(search(generated(), witnesses=["lags"]))
    whole = if_decided(
        search(generated(), witnesses=["lags", "ascending"], budget=Budget(states=20_000))
    )  # which compares b with c
    assert merged.fired == whole.fired and merged.stored <= whole.stored
    assert ("lags" in merged.unreachable) == ("lags" in whole.unreachable)
