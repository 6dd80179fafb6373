"""What a timeline says of each step, and what `limits` says when it has to stop early."""

import pytest

from support import cli, cli_json

RELAY = """
from enum import Enum
from leaseproof_model import *

class Pace(Enum):
    STILL = 1
    RUNNING = 2

class Runner(Record):
    pace: Pace = Pace.STILL

class Relay(Model):
    carrier: Runner | None = None
    leg: Clock = 0

    def __init__(self):
        self.runners = Runner.named(["kim", "lou"])

    @action(by="starter")
    def start(self, first: Runner):
        require(self.carrier is None)
        self.carrier, first.pace = first, Pace.RUNNING

    @action
    def pass_on(self, giver: Runner, taker: Runner):
        require(self.carrier is giver and self.leg >= 1500)
        self.carrier, self.leg, taker.pace = taker, 0, Pace.RUNNING
        return "lets go"

    @invariant
    def one_runs(self, a: Runner, b: Runner) -> bool:
        return Pace.STILL in (a.pace, b.pace)
"""
OVEN = """
import math
from fractions import Fraction
from leaseproof_model import *

class Oven(Model):
    baking: bool = True
    heat: Clock = 0

    def __init__(self, timer: Duration = 10_000, share: float = 0.5, slow: Rate = Fraction(1, 2)):
        self.burns = {}

    @action
    def take_out(self):
        self.baking = False

    @deadline("take_out")
    def is_baked(self) -> Due:
        return (self.heat, 2000) if self.baking else None

    @invariant
    def never_burns(self) -> bool:
        return not self.baking or self.heat < self.burns
"""


@pytest.fixture
def model(tmp_path):
    def write(source):
        (tmp_path / "model.py").write_text(source)
        return tmp_path / "model.py"

    return write


@pytest.mark.parametrize(
    ("command", "form"),
    [("check", form) for form in ("text", "junit", "markdown", "github")]
    + [("report", "html"), ("report", "markdown")],
)
def test_each_step_names_its_members_and_what_it_changed(model, command, form):
    code, out, _ = cli(command, model(RELAY), "--format", form)
    assert code == 1
    assert "start (first = kim): carrier = kim, kim.pace = RUNNING" in out
    assert "lets go (taker = lou): carrier = lou, leg = 0 s, lou.pace = RUNNING" in out


def test_json_has_them_as_data(model):
    step = cli_json("check", model(RELAY))[2]["Relay.one_runs"]["trace"][-1]
    assert step["parameters"] == {"giver": "kim", "taker": "lou"}
    assert step["changes"] == {
        "carrier": {"before": "kim", "after": "lou"},
        "leg": {"before": 1500, "after": 0},
        "lou.pace": {"before": "STILL", "after": "RUNNING"},
    }


def test_a_built_in_model_has_them_in_json_too(timing_file):
    properties = cli_json("check", timing_file(assume={"stop": "20s"}))[2]
    step = properties["heartbeat.no-two-live-owners"]["trace"][0]
    assert step["parameters"] and step["changes"]


@pytest.mark.parametrize(
    "burns",
    [
        "int(timer * 0.5)",
        "round(timer * share)",
        "timer / 2",
        "math.floor(timer * (1 - slow))",
        "int(timer) // 2",
    ],
)
def test_limits_name_the_line_that_keeps_them_from_the_whole_range(model, burns):
    path = model(OVEN.format(burns))
    [limit] = cli_json("limits", path)[1]["limits"]
    assert not limit["exact"]
    assert limit["obstacle"].startswith((f"{path}:11: ", f"{path}:23: "))
    assert "`timer * 9 // 10`" in " ".join(cli("limits", path)[1].split())


def test_the_repair_that_is_offered_gives_the_whole_range(model):
    [limit] = cli_json("limits", model(OVEN.format("timer * 5 // 10")))[1]["limits"]
    assert (limit["min_ms"], limit["max_ms"], limit["obstacle"]) == (4002, None, None)
