from typing import Literal

import pytest

from leaseproof_model import Clock, Due, Model, ModelError, Record, Token, action, deadline, require
from leaseproof_proofs.binding import Binding, assert_conforms


class Client(Record):
    mood: Literal["idle", "busy"] = "idle"


class Lease(Model):
    holder: Client | None = None
    token: Token = 0
    age: Clock = 0

    def __init__(self, earliest=30_000, latest=30_003):
        self.clients = Client.named("ab")
        self.earliest, self.latest = earliest, latest

    @action
    def acquire(self, c: Client):
        require(self.holder is None)
        self.holder, self.token, self.age = c, self.token + 1, 0

    @action
    def renew(self, c: Client):
        require(self.holder is c)
        self.age = 0

    @action
    def work(self, c: Client):
        require(self.holder is c and c.mood == "idle")
        c.mood = "busy"

    @action
    def expire(self):
        require(self.holder is not None and self.age >= self.earliest)
        self.holder = None

    @deadline("expire")
    def lease_ends(self) -> Due:
        return None if self.holder is None else (self.age, self.latest)


class Store:
    ttl = 30_001

    def __init__(self):
        self.owner, self.token, self.left, self.busy = None, 0, 0, set()

    def acquire(self, c):
        if self.owner:
            return False
        self.owner, self.token, self.left = c, self.token + 1, self.ttl
        return True

    def renew(self, c):
        self.left = self.ttl if self.owner is c else self.left
        return self.owner is c

    def work(self, c):
        assert self.owner is c and c not in self.busy, "a command came that the model refuses"
        self.busy.add(c)

    def wait(self, ms):
        self.left -= ms
        self.owner = self.owner if self.left > 0 else None

    def read(self):
        return {"holder": self.owner, "token": self.token}


def binder(kind=Store, **changes):
    def bind(model):
        store = kind()
        parts = {
            "attempts": {model.acquire: store.acquire, model.renew: store.renew},
            "commands": {model.work: store.work},
            "spontaneous": [model.expire],
            "read": store.read,
            "wait": store.wait,
        }
        return Binding(**parts | changes)

    return bind


def mismatch(**methods):
    with pytest.raises(AssertionError, match="the code departs from the model") as caught:
        assert_conforms(Lease(), binder(type("Faulty", (Store,), methods)))
    return [" ".join(line.split()) for line in str(caught.value).splitlines()[1:]], caught.value


@pytest.mark.parametrize("ttl", [30_000, 30_003])
def test_code_anywhere_within_the_model_conforms(ttl):
    closed, kind = [], type("Sound", (Store,), {"ttl": ttl})
    coverage = assert_conforms(Lease(), binder(kind, close=lambda: closed.append(1)), runs=20)
    assert set(coverage.taken) == {"acquire", "renew", "work", "expire"}
    assert (set(coverage.refused), len(closed) >= 20) == ({"acquire", "renew"}, True)


@pytest.mark.parametrize(("ttl", "seen_at"), [(29_999, "29.999 s"), (30_005, "30.004 s")])
def test_an_expiry_is_caught_1_ms_outside_the_model(ttl, seen_at):
    lines, _ = mismatch(ttl=ttl)
    assert lines[1] == "0 s acquire(a) holder = 'a', token = 1"
    assert lines[-3].startswith(f"{seen_at} time passes") and len(lines) <= 6


def test_the_code_must_refuse_and_allow_as_the_model_does():
    assert mismatch(renew=lambda self, c: True)[0][1:] == [
        "0 s renew(a)",
        "the code did renew(a), which the model refuses",
    ]
    lines, _ = mismatch(renew=lambda self, c: False)
    assert (len(lines), lines[-1]) == (4, "the code refused renew(a), which the model allows")


def test_a_refusal_must_change_nothing():
    def acquire(self, c):
        self.token += self.owner is not None
        return Store.acquire(self, c)

    assert mismatch(acquire=acquire)[0][-2:] == [
        "the code has holder = 'a', token = 2",
        "the model has holder = 'a', token = 1",
    ]


def test_a_renewal_that_does_nothing_is_caught():
    lines, _ = mismatch(renew=lambda self, c: self.owner is c)
    assert any("renew(" in line for line in lines) and "holder = None" in lines[-2]


def test_an_exception_comes_with_its_run():
    lines, error = mismatch(work=lambda self, c: 1 / 0)
    assert lines[-2] == "0 s work(a)" and isinstance(error.__cause__, ZeroDivisionError)


def test_a_mismatch_that_does_not_repeat_still_fails():
    once = iter([{"token": 7}])
    with pytest.raises(AssertionError, match="not every time"):
        assert_conforms(Lease(), binder(read=lambda: next(once, {})))


def test_an_action_that_is_never_reached_fails():
    never = float("inf")
    with pytest.raises(AssertionError, match="no run was seen to reach expire:"):
        bind = binder(type("Endless", (Store,), {"ttl": never}))
        assert_conforms(Lease(never, never), bind, runs=20)


def test_time_waits_for_a_deadline_that_the_test_must_meet():
    def bind(model):
        store = type("Endless", (Store,), {"ttl": 30_004})()
        commands = {model.work: store.work, model.expire: lambda: store.wait(store.ttl)}
        attempts = {model.acquire: store.acquire, model.renew: store.renew}
        return Binding(attempts=attempts, commands=commands, read=store.read, wait=store.wait)

    assert assert_conforms(Lease(), bind, runs=30).taken["expire"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spontaneous": []}, "put expire in exactly one of"),
        ({"spontaneous": [Lease.expire, Lease.work]}, "put work in exactly one of"),
        ({"spontaneous": [Lease.expire, Lease.lease_ends]}, "lease_ends is bound, but is not an"),
        ({"wait": None}, "needs `wait`"),
        ({"read": lambda: {"owner": None}}, "'owner', and the model's fields are holder, token"),
        ({"attempts": {Lease.acquire: repr, Lease.renew: repr}}, "not True or False"),
    ],
)
def test_a_mistake_in_the_binding_is_named(changes, message):
    with pytest.raises(ModelError, match=message):
        assert_conforms(Lease(), binder(**changes))
