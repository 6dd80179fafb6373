import re
import subprocess
import sys

import pytest

from support import ROOT, cli, cli_json

SLOW_STOP = ROOT / "examples/slow-stop.toml"
EXCLUSION = "heartbeat.no-two-live-owners"


def verdicts(properties):
    return [each["verdict"] for each in properties.values()]


def test_a_slow_stop_is_a_short_replayed_timeline():
    command = [sys.executable, "-m", "leaseproof", "check", SLOW_STOP]
    done = subprocess.run(command, capture_output=True, text=True)
    timeline = re.findall(r"^ +\d+\.\d{3} s  (\w+)", done.stdout, re.MULTILINE)
    assert (done.returncode, done.stderr) == (1, "")
    assert len(timeline) <= 15
    assert {"owner", "store", "rival"} <= set(timeline)
    assert "25.003 s + 2 s + 4 s = 31.003 s, which is not < 29.997 s" in done.stdout
    assert "replayed: the real runtime" in done.stdout


def test_its_json():
    code, report, properties = cli_json("check", SLOW_STOP)
    assert (code, report["verdict"]) == (1, "violated")
    assert verdicts(properties) == ["violated", "proved", "holds", "holds"]
    assert (properties[EXCLUSION]["replayed"], properties[EXCLUSION]["slack_ms"]) == (True, -1007)
    assert {"at_ms": 29_997, "actor": "rival", "action": "hear_grant"}.items() <= properties[
        EXCLUSION
    ]["trace"][-1].items()
    assert all(each["states"] > 0 and each["assumptions"] for each in properties.values())


def test_a_quick_stop_is_proved(tmp_path):
    (tmp_path / "t.toml").write_text(SLOW_STOP.read_text().replace('stop = "4s"', 'stop = "1s"'))
    code, report, properties = cli_json("check", tmp_path / "t.toml")
    assert (code, report["verdict"]) == (0, "safe")
    assert verdicts(properties) == ["proved", "proved", "holds", "holds"]
    assert properties[EXCLUSION]["slack_ms"] == 1993


def test_pacing_from_the_reply_loses_the_lease_there(timing_file):
    path = timing_file(assume={"pause": "2s", "stop": "1s"}, heartbeat={"pace": "settled"})
    _, _, properties = cli_json("check", path)
    assert verdicts(properties) == ["proved", "proved", "violated", "holds"]
    assert properties["heartbeat.no-false-loss"]["replayed"]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("pause", ["violated", "proved", "violated", "holds"]),
        ("stop", ["violated", "proved", "holds", "holds"]),
        ("store_latency", ["proved", "proved", "violated", "unknown"]),
        ("store_outage", ["proved", "proved", "violated", "holds"]),
        ("store_clock_step", ["violated", "proved", "violated", "holds"]),
    ],
)
def test_an_unbounded_assumption(timing_file, key, expected):
    code, _, properties = cli_json("check", timing_file(assume={key: "unbounded"}))
    assert (code, verdicts(properties)) == (1, expected)
    assert all(each["replayed"] for each in properties.values() if each["trace"])


def test_a_perfect_world_is_safe(timing_file):
    zeros = dict.fromkeys(["pause", "stop", "store_latency", "store_outage"], "0s")
    assert cli("check", timing_file(assume=zeros | {"clock_drift": "0%"}))[0] == 0


def test_repeated_steps_are_folded(timing_file):
    path = timing_file(assume={"store_outage": "240s"}, heartbeat={"lease": "5m", "interval": "8s"})
    code, out, _ = cli("check", path)
    assert code == 1
    assert "more times" in out
    assert len(re.findall(r"^ +\d+\.\d{3} s  ", out, re.MULTILINE)) <= 20


@pytest.mark.parametrize(
    ("assume", "heartbeat", "code"),
    [
        ({}, {"lease": "1h", "interval": "1s"}, 1),
        ({"store_outage": "5m"}, {"lease": "1h", "interval": "10s"}, 0),
        ({"store_outage": "0s"}, {"attempt_timeout": "26s"}, 0),
        ({}, {"lease": "3000 days"}, 0),
    ],
)
def test_unusual_ratios_get_a_verdict(timing_file, assume, heartbeat, code):
    assert cli("check", timing_file(assume=assume, heartbeat=heartbeat))[0] == code


def test_a_required_takeover(timing_file):
    assert cli("check", timing_file(require={"takeover": "31s"}))[0] == 0
    code, out, _ = cli("check", timing_file(require={"takeover": "30s"}))
    assert code == 1
    assert "0.25 s + 30.004 s = 30.254 s, which is not <= 30 s" in out


def test_more_owners(timing_file):
    code, _, properties = cli_json("check", timing_file(), "--owners", 3)
    assert (code, properties[EXCLUSION]["owners"]) == (0, 3)
    assert properties[EXCLUSION]["states"] > 5000


@pytest.mark.parametrize("budget", [("--timeout", "1ms"), ("--max-memory", "1", "--owners", "4")])
def test_a_spent_budget_is_unknown(timing_file, budget):
    code, report, _ = cli_json("check", timing_file(), *budget)
    assert (code, report["verdict"]) == (3, "unknown")


def test_an_internal_error_is_unknown(timing_file, monkeypatch):
    monkeypatch.setattr("leaseproof_proofs.verify.checker.search_claim", lambda *_, **__: 1 / 0)
    code, report, _ = cli_json("check", timing_file())
    assert (code, report["verdict"]) == (3, "unknown")


@pytest.mark.parametrize(
    ("changes", "key", "repair"),
    [
        ({"heartbeat": {"margn": "5s"}}, "heartbeat.margn", "did you mean margin"),
        ({"heartbeat": {"pause": "5s"}}, "heartbeat.pause", "move it under [assume]"),
        ({"hartbeat": {"lease": "5s"}}, "hartbeat", "did you mean [heartbeat]"),
        ({"heartbeat": {"lease": 30}}, "heartbeat.lease", '"30s"'),
        ({"heartbeat": {"lease": None}}, "heartbeat.lease", 'lease = "30s"'),
        ({"assume": {"stop": None}}, "assume.stop", 'stop = "2s"'),
        ({"heartbeat": {"interval": "26s"}}, "heartbeat.interval", "below 25000 ms"),
        ({"heartbeat": {"margin": "30s"}}, "heartbeat.margin", "lower margin"),
        ({"heartbeat": {"flaws": ["typo"]}}, "heartbeat.flaws", "no-watchdog"),
        ({"heartbeat": {"flaws": ["client-clock-expiry"]}}, "assume.clock_skew", "clock_skew ="),
    ],
)
def test_bad_input_names_the_file_the_key_and_a_repair(timing_file, changes, key, repair):
    path = timing_file(**changes)
    code, out, err = cli("check", path)
    assert (code, out) == (2, "")
    assert err.startswith(f"{path}: {key}: ")
    assert repair in err.split("repair: ")[1]


def test_a_missing_file(tmp_path):
    code, report, _ = cli_json("check", tmp_path / "none.toml")
    assert code == 2
    assert "leaseproof init" in report["errors"][0]["repair"]


@pytest.mark.parametrize("option", [("--owners", "1"), ("--owners", "two"), ("--timeout", "5")])
def test_a_bad_option(timing_file, option):
    assert cli("check", timing_file(), *option)[0] == 2
