"""Outcomes that the model chooses, and inputs whose outcome the code chooses."""

import pytest

from leaseproof_model import Clock, Due, Model, action, deadline, require, tag
from leaseproof_proofs.binding import Binding, Input, assert_conforms


class Sender(Model):
    waiting: bool = False
    sent: bool = False
    age: Clock = 0

    @action
    def send(self):
        require(not self.waiting)
        self.sent = self.either()
        if not self.sent:
            self.waiting, self.age = True, 0
            tag("fails")

    @action
    def retry(self):
        require(self.waiting and self.age >= 40_000)
        self.waiting, self.sent = False, True

    @deadline("retry")
    def retry_is_due(self) -> Due:
        return (self.age, 60_000) if self.waiting else None


class Code:
    pause_ms = 50_000

    def __init__(self):
        self.left_ms, self.sent = None, False

    def send(self, fails):
        self.sent, self.left_ms = not fails, self.pause_ms if fails else None

    def on_timer(self):
        self.sent, self.left_ms = True, None

    def wait(self, ms):
        self.left_ms = self.left_ms and max(0, self.left_ms - ms)


def conforms(**methods):
    def bind(model):
        code = type("Variant", (Code,), methods)()

        def check():
            is_due = model.waiting and model.age == 60_000
            assert code.left_ms == 0 or not is_due, "the timer is late"

        return Binding(
            scripted={model.send: lambda step: code.send("fails" in step.tags)},
            inputs={"timer": lambda: [Input(code.on_timer, [[model.retry]])] * (code.left_ms == 0)},
            read=lambda: {"sent": code.sent, "waiting": code.left_ms is not None},
            check=check,
            wait=code.wait,
            timers=lambda: [code.left_ms or 0],
        )

    return assert_conforms(Sender(), bind, runs=30)


def test_code_that_answers_as_the_model_allows_conforms():
    assert set(conforms().taken) == {"send", "retry"}


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ({"send": lambda self, fails: Code.send(self, False)}, "the code has sent = True"),
        ({"on_timer": lambda self: None}, "the model has sent = True"),
        ({"pause_ms": 39_999}, "the model has no such step"),
        ({"pause_ms": 60_001}, "the timer is late"),
    ],
)
def test_each_way_to_depart_is_caught(fault, why):
    with pytest.raises(AssertionError, match=f"(?s)departs from the model.*{why}"):
        conforms(**fault)
