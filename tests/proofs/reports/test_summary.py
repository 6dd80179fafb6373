"""What `check` prints, and what it says of how long a violation lasts."""

import os
import pty
import re
import subprocess
import sys

import pytest

from leaseproof_proofs.testing import assert_safe
from support import ROOT, cli, cli_json

SAFE, SLOW_STOP = ROOT / "examples/safe.toml", ROOT / "examples/slow-stop.toml"
FIGURE = re.compile(r"\w+ <?= .*")
KUBERNETES = """
[assume]
pause = "250ms"
stop = "1s"
clock_drift = "0%"
store_latency = "250ms"
[kubernetes]
lease_duration = "9s"
renew_deadline = "8s"
retry_period = "4s"
"""
LAMP = """
from leaseproof_model import Clock, Model, action, deadline, invariant, require

class Lamp(Model):
    lit: bool = False
    relit: bool = False
    age: Clock = 0

    @action(by="hand\\x1b[2J")
    def light(self):
        require(not self.lit)
        self.lit, self.relit, self.age = True, False, 0
        return "lights it\\x1b[31m\\nlamp.py: safe (1 proved)"

    @action
    def relight(self):
        require(self.lit and not self.relit)
        self.relit, self.age = True, 0

    @action
    def go_out(self):
        self.lit = False

    @deadline("go_out")
    def burns_down(self):
        return (self.age, 1500) if self.lit else None

    @invariant
    def dark(self):
        "It stays\\x1b]0;title\\x07 dark."
        return not self.lit
"""


@pytest.fixture(autouse=True)
def _no_colour_settings(monkeypatch):
    for name in ("NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


def written(path, text):
    path.write_text(text)
    return path


def prose(text):
    return " ".join(text.split())


def test_twelve_verdicts_fit_a_screen_with_their_figures_and_bounds(monkeypatch):
    monkeypatch.chdir(ROOT)
    code, out, _ = cli("check", "examples/safe.toml")
    lines, properties = out.splitlines(), cli_json("check", SAFE)[2]
    assert (code, lines[-1]) == (0, "examples/safe.toml: safe (8 proved, 4 holds)")
    assert len(lines) <= 30 and max(map(len, lines)) <= 100
    for name, each in properties.items():
        [line] = [line for line in lines if line.startswith(f"{name}: {each['verdict']}")]
        assert "owner" in line.partition(": ")[2]
        assert ("slack" in line) == (each["slack_ms"] is not None)
    stated = {text for each in properties.values() for text in each["assumptions"]}
    figures = set(filter(FIGURE.fullmatch, stated))
    assert {out.count(figure) for figure in figures} == {1}
    shown = " ".join(prose(out).split(" - "))
    hidden = [text for text in stated - figures if text not in shown]
    assert f"and {len(hidden)} more, which --verbose lists" in out
    assert "within 30.254 s (on etcd, 32.255 s)" in out and "within 180.519 s" in out
    verbose = prose(cli("check", SAFE, "--verbose")[1])
    assert all(text in verbose for text in stated)


@pytest.mark.parametrize(
    "text",
    [SAFE.read_text(), SAFE.read_text() + "[kubernetes]\n[patroni]\n"],
    ids=["the runtime", "every protocol"],
)
def test_no_assumption_behind_a_verdict_on_overlap_is_left_out(tmp_path, text):
    (path := tmp_path / "leaseproof.toml").write_text(text)
    out, properties = prose(cli("check", path)[1]), cli_json("check", path)[2]
    overlaps = [x for name, x in properties.items() if re.search("no-(two|double|orphan)", name)]
    assert len(overlaps) >= 3
    assert [text for each in overlaps for text in each["assumptions"] if text not in out] == []


def test_the_same_advice_is_given_once_with_the_most_that_is_needed(timing_file):
    out = cli("check", timing_file(heartbeat={"lease": "15s", "interval": "7.5s"}))[1]
    assert re.findall(r"gain (\S+) s: lower interval", out) == ["5.38"]


def test_one_protocol_has_room_for_every_assumption(timing_file):
    out = prose(cli("check", timing_file())[1])
    properties = cli_json("check", timing_file())[2].values()
    assert {out.count(text) for each in properties for text in each["assumptions"]} == {1}


def test_a_violation_comes_first_and_leads_with_what_matters(timing_file):
    lines = cli("check", timing_file(require={"takeover": "30s"}))[1].splitlines()
    assert lines[0].startswith("heartbeat.takeover: VIOLATED")
    assert [line[2:10].strip() for line in lines[1:4]] == ["problem", "how long", "repair"]
    assert "for 0.254 s" in lines[2]
    assert "the lease is free within 30 s" in prose(" ".join(lines))


def test_profiles_share_the_assumptions_in_words(tmp_path):
    profiles = '[profiles.slow]\n[profiles.quick.assume]\nstop = "1s"\n'
    path = written(tmp_path / "t.toml", f"{SLOW_STOP.read_text()}\n{profiles}")
    out = cli("check", path)[1]
    assert [prose(out).count(x) for x in ("stop <= 4 s", "stop <= 1 s", "may crash")] == [1, 1, 1]
    assert out.endswith("violated in 1 of 2 profiles ('slow')\n")


def test_an_unknown_says_why_and_what_to_do(timing_file):
    out = prose(cli("check", timing_file(), "--max-states", 1, "--owners", 4)[1])
    assert "why the search needs more than 1 states" in out
    assert "to do raise --timeout, --max-states" in out
    out = prose(cli("check", timing_file(assume={"store_slack": "unbounded"}))[1])
    assert "why store_slack is unbounded, so takeover has no bound to do " in out


@pytest.mark.parametrize(
    ("heartbeat", "ms"),
    [
        # The deadline at 25 s, a pause of 2 s and a stop of 4 s, against a lease of 30 s.
        ({}, 1000),
        # A rival starts at once, while the work takes its whole time to stop.
        ({"margin": "7s", "flaws": ["release-before-stop"]}, 4000),
        ({"flaws": ["no-watchdog"]}, None),
    ],
)
def test_an_overlap_of_owners_by_hand(timing_file, heartbeat, ms):
    assume = {"pause": "2s", "stop": "4s", "clock_drift": "0%"}
    properties = cli_json("check", timing_file(assume=assume, heartbeat=heartbeat))[2]
    assert properties["heartbeat.no-two-live-owners"]["duration"] == {"ms": ms, "exact": True}
    assert properties["heartbeat.takeover"]["duration"] is None


@pytest.mark.parametrize(
    ("more", "ms"),
    [
        # A reply, retry_period, renew_deadline, three pauses and the stop, against the lease.
        ("", 250 + 4000 + 8000 + 750 + 1000 - 9000),
        ("leader_elect = false", None),
    ],
)
def test_an_overlap_of_leaders_by_hand(tmp_path, more, ms):
    path = written(tmp_path / "t.toml", KUBERNETES + more)
    duration = cli_json("check", path)[2]["kubernetes.no-two-leaders"]["duration"]
    assert duration == {"ms": ms, "exact": True}
    assert f"can stay so for {'5 s' if ms else 'ever'}" in cli("check", path)[1]


def test_an_overlap_of_turns_by_hand(tmp_path):
    text = (ROOT / "examples/cold-sandbox.toml").read_text().replace("100ppm", "0%")
    path = written(tmp_path / "t.toml", f'{text}terminal_grace = "1m"')
    # The longest turn, less the terminal grace on a clock that is ahead by the skew.
    duration = cli_json("check", path)[2]["turn_lock.no-two-turns"]["duration"]
    assert duration == {"ms": 1_200_000 - (60_000 - 500), "exact": True}


def test_an_event_has_no_length(timing_file):
    path = timing_file(assume={"store_outage": "1m"})
    lost = cli_json("check", path)[2]["heartbeat.no-false-loss"]
    assert (lost["verdict"], lost["duration"]) == ("violated", None)
    assert "can stay so" not in cli("check", path)[1]


@pytest.mark.parametrize(
    "words",
    [
        *(["check", "--format", form] for form in ("text", "junit", "github", "markdown")),
        ["report"],
        ["report", "--format", "markdown"],
    ],
)
def test_every_format_has_the_longest_run_of_a_users_model(tmp_path, words):
    code, out, _ = cli(*words, written(tmp_path / "lamp.py", LAMP))
    assert code == 1
    assert "for 3 s, in the worst run" in out


def test_flaws_diff_and_assert_safe_measure_too(timing_file):
    assert "can stay so for ever" in cli("flaws", "no-watchdog")[1]
    flawed = timing_file("new.toml", heartbeat={"flaws": ["no-watchdog"]})
    assert "can stay so for ever" in cli("diff", timing_file(), flawed, "--format", "junit")[1]
    with pytest.raises(AssertionError, match="can stay so for ever"):
        assert_safe(flawed)


def test_a_measure_that_runs_out_is_a_lower_bound(tmp_path, monkeypatch):
    monkeypatch.setattr("leaseproof_proofs.verify.duration._MOST_SECONDS", 0)
    path = written(tmp_path / "lamp.py", LAMP)
    assert cli_json("check", path)[2]["Lamp.dark"]["duration"] == {"ms": 1500, "exact": False}
    assert "can stay so for at least 1.5 s" in cli("check", path)[1]


@pytest.mark.parametrize("words", [[], ["--verbose"]])
def test_a_users_text_cannot_reach_the_terminal(tmp_path, words):
    out = cli("check", written(tmp_path / "lamp\x1b[1m.py", LAMP), *words)[1]
    assert all(line.isprintable() for line in out.split("\n"))
    assert not re.search("^lamp.py: safe", out, re.MULTILINE)


def test_colour_can_be_forced_on_text_alone(tmp_path, monkeypatch):
    path = written(tmp_path / "lamp.py", LAMP)
    plain = cli("check", path)[1]
    monkeypatch.setenv("FORCE_COLOR", "1")
    out = cli("check", path)[1]
    assert "\x1b[1;31mVIOLATED\x1b[0m" in out
    assert re.sub("\x1b\\[[\\d;]+m", "", out) == plain
    assert "\x1b" not in cli("check", path, "--format", "github")[1]


@pytest.mark.parametrize("settings", [{}, {"NO_COLOR": "1", "FORCE_COLOR": "1"}, {"TERM": "dumb"}])
def test_a_terminal_gets_colour_unless_it_is_refused(settings):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "leaseproof", "check", ROOT / "examples/fischer.py"]
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stdout:  # noqa: PTH123
        environment = os.environ | {"TERM": "xterm"} | settings
        subprocess.run(command, stdout=stdout, env=environment, check=True)
        assert (b"\x1b[32mproved" in shown.read(4096)) == (not settings)
