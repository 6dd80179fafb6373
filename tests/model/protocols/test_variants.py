import itertools

import pytest

from leaseproof_model import Model, action
from leaseproof_model.protocols.heartbeat.flaws import Flaw as HeartbeatFlaw
from leaseproof_model.protocols.supervisor.flaws import Flaw as SupervisorFlaw
from leaseproof_model.protocols.turn_lock.flaws import Flaw as TurnLockFlaw
from leaseproof_model.protocols.variants import ABSENT, combined
from leaseproof_model.semantics.layout import Layout
from support import design_of


class Greeter(Model):
    @action
    def greet(self):
        return "hello"

    @action
    def leave(self):
        return "bye"


class Loud(Greeter):
    def greet(self):
        return super().greet().upper()


class Louder(Loud):
    def greet(self):
        return super().greet() + "!"


class Polite(Greeter):
    leave = ABSENT

    def greet(self):
        return super().greet() + ", sir"


def phrases(*variants):
    return [call.run() for call in Layout(combined(Greeter, *variants)()).calls("action")]


def test_the_earlier_variant_wraps_the_later():
    assert phrases() == ["hello", "bye"]
    assert phrases(Loud, Polite) == ["HELLO, SIR"]
    assert phrases(Polite, Loud) == ["HELLO, sir"]


def test_a_variant_counts_once_however_often_it_is_named_or_inherited():
    assert phrases(Loud, Louder, Loud, Greeter) == ["HELLO!", "bye"]


def test_equal_combinations_are_one_class():
    assert combined(Greeter, Loud) is combined(Greeter, Loud) is not combined(Greeter, Polite)


@pytest.mark.parametrize(
    ("section", "catalogues"),
    [
        ("heartbeat", {"heartbeat": HeartbeatFlaw}),
        ("supervisor", {"supervisor": SupervisorFlaw}),
        ("turn_lock", {"heartbeat": HeartbeatFlaw, "turn_lock": TurnLockFlaw}),
    ],
)
def test_flaws_combine_in_pairs_and_all_at_once(section, catalogues):
    flaws = [flaw for catalogue in catalogues.values() for flaw in catalogue]
    for chosen in [*itertools.combinations(flaws, 2), flaws]:
        switches = {
            name: {"flaws": [flaw.value for flaw in chosen if flaw in catalogue]}
            for name, catalogue in catalogues.items()
        }
        exclusion, *_ = claims = design_of(section, **switches).claims()
        assert all(isinstance(exclusion.model(2), flaw.variant) for flaw in chosen)
        assert all(Layout(claim.model(2)).named(claim.invariant) for claim in claims)
