from enum import Enum
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leaseproof_model import Clock, Model, ModelError, Token, action, drifting, invariant, require
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.search.explore import search


class Colour(Enum):
    RED = 1
    GREEN = 2
    BLUE = 3


class Toy(Model):
    colour: Colour = Colour.RED
    x: Clock = 0
    y: Clock = 0
    token: Token = 0

    def __init__(self, body):
        self.body = body

    @action
    def step(self):
        return self.body(self)

    @invariant
    def never_blue(self):
        return self.colour is not Colour.BLUE


def test_is_and_match_are_traced_like_any_other_test():
    def cycle(m):
        match m.colour:
            case Colour.RED:
                m.colour = Colour.GREEN
            case _:
                require(m.colour is Colour.GREEN and m.x == 7)
                m.colour = Colour.BLUE

    trace = search(Toy(cycle), "never_blue").counterexample
    assert [event.at_ms for event in trace.events] == [0, 7]


def test_the_concrete_reading_gives_every_choice():
    def choose(m):
        m.colour = Colour.RED if m.either() else Colour.GREEN if m.either() else Colour.BLUE

    model = Concrete(Toy(choose))
    steps = model.steps(model.initial, model.layout.named("step")[0])
    assert sorted(step.state[0].value for step in steps) == [1, 2, 3]


def test_a_violation_between_two_milliseconds_gets_a_fractional_time():
    def slip_through(m):
        require(3 < m.x < 4)
        m.colour = Colour.BLUE

    [event] = search(Toy(slip_through), "never_blue").counterexample.events
    assert 3 < event.at_ms < 4


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda m: require(m.x < m.y), "only with a timing"),
        (lambda m: require(m.x < m.token), "cannot compare"),
        (lambda m: require(m.x < 0.5), "whole number"),
        (lambda m: require(m.token == 5), "only the order"),
        (lambda m: setattr(m, "x", 5), "only to 0 or to another clock"),
        (lambda m: setattr(m, "token", m.token + 2), "token plus 1"),
        (lambda m: setattr(m, "colour", "red"), "does not allow"),
        (lambda m: setattr(m, "color", Colour.RED), "no field 'color'"),
    ],
)
def test_what_the_search_cannot_do_exactly_is_refused(body, message):
    with pytest.raises(ModelError, match=message):
        search(Toy(body), "never_blue")


def test_an_invariant_that_forgets_to_return_is_refused():
    class Forgetful(Toy):
        def never_blue(self):
            pass

    with pytest.raises(ModelError, match="True or False"):
        search(Forgetful(lambda m: None), "never_blue")


@given(st.integers(0, 10**12), st.fractions(0, Fraction(1, 2)))
def test_drift_is_rounded_outwards_by_less_than_a_millisecond(duration, drift):
    earliest, latest = drifting(duration, drift)
    assert earliest <= duration / (1 + drift) < earliest + 1
    assert latest - 1 < duration / (1 - drift) <= latest
