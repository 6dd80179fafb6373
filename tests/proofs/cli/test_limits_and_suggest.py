import tomllib

import pytest

from support import ROOT, cli, cli_json

OWNERS = "heartbeat.no-two-live-owners"


def ranges(*arguments):
    code, report, _ = cli_json("limits", *arguments)
    return (
        code,
        report,
        {(x["property"], x["setting"]): (x["min_ms"], x["max_ms"]) for x in report["limits"]},
    )


def test_the_limits_of_the_safe_example():
    code, report, found = ranges(ROOT / "examples/safe.toml")
    assert (code, len({name for name, _ in found})) == (0, 12)
    assert found[OWNERS, "assume.pause"] == (None, 2993)
    assert found[OWNERS, "heartbeat.margin"] == (3007, None)
    assert found[OWNERS, "assume.store_outage"] == (None, None)
    assert found["heartbeat.no-false-loss", "heartbeat.interval"] == (5008, 13_195)
    assert found["heartbeat.no-false-loss", "heartbeat.retry_interval"] == (None, 11_742)
    assert all(each["confirmed"] and each["exact"] for each in report["limits"])
    assert report["worst_ms"] == {"takeover": 30_254, "notice": 180_519, "recovery": 300_531}


def test_a_violated_file_gets_the_nearest_range_that_holds():
    code, out, _ = cli("limits", ROOT / "examples/slow-stop.toml")
    assert code == 1
    assert "you survive a pause of up to 0.993 s, OUTSIDE" in out


def test_an_unbounded_assumption_has_a_limit_and_no_setting_helps(timing_file):
    code, report, found = ranges(timing_file(assume={"stop": "unbounded"}))
    assert (code, found[OWNERS, "assume.stop"]) == (1, (None, 3993))
    assert {"property": OWNERS, "setting": "heartbeat.lease"} in report["no_value_helps"]


@pytest.mark.parametrize("flaw", ["no-watchdog", "silent-renewer", "deadline-from-reply"])
def test_a_flawed_design_has_limits_too(timing_file, flaw):
    code, report, _ = ranges(timing_file(heartbeat={"flaws": [flaw]}))
    assert (code, all(each["confirmed"] for each in report["limits"])) == (1, True)


def test_a_conflict_names_only_the_property_that_cannot_be_met(timing_file):
    conflict = cli_json("suggest", timing_file(assume={"store_outage": "unbounded"}))[1]["conflict"]
    assert conflict["requirements"] == ["heartbeat.no-false-loss", "assume.store_outage"]


def test_a_spent_budget_confirms_nothing(timing_file):
    assert cli("limits", timing_file(), "--timeout", "0s")[0] == 3
    code, report, _ = cli_json("suggest", timing_file(), "--timeout", "0s")
    assert (code, report["settings"]) == (3, None)


@pytest.mark.parametrize("example", ["safe", "slow-stop", "cold-sandbox"])
def test_a_suggestion_is_ready_to_paste_and_keeps_todays_bounds(tmp_path, example):
    path = ROOT / f"examples/{example}.toml"
    code, out, _ = cli("suggest", path)
    sections = tomllib.loads(path.read_text()).keys() - {"assume"}
    assert (code, tomllib.loads(out).keys()) == (0, sections)
    assumed = path.read_text().split("\n\n[")[0]
    required = {"heartbeat": 'takeover = "30.254s"', "turn_lock": 'recovery = "300.531s"'}
    lines = [assumed, out, "[require]", *(required.get(each, "") for each in sections)]
    (tmp_path / "new.toml").write_text("\n".join(lines))
    assert cli("check", tmp_path / "new.toml")[0] == 0


def test_a_conflict_names_the_requirement_and_a_bound_that_works(timing_file):
    code, report, _ = cli_json("suggest", timing_file(require={"takeover": "5s"}))
    assert code == 1
    assert report["conflict"]["requirements"] == [
        "require.takeover",
        OWNERS,
        "heartbeat.no-false-loss",
    ]
    least = report["conflict"]["explanation"].split('"')[1]
    assert cli("suggest", timing_file(require={"takeover": least}))[0] == 0


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"assume": {"pause": "unbounded"}}, "assume.pause"),
        ({"heartbeat": {"flaws": ["no-watchdog"]}}, OWNERS),
    ],
)
def test_what_no_timing_can_repair_gets_no_suggestion_and_no_repair(timing_file, changes, named):
    code, report, _ = cli_json("suggest", timing_file(**changes))
    assert (code, named in report["conflict"]["requirements"]) == (1, True)
    code, report, _ = cli_json("check", timing_file(**changes))
    assert (code, report["repair"]) == (1, [])


def test_a_failed_check_prints_the_smallest_repair(timing_file):
    repair = cli_json("check", timing_file(heartbeat={"margin": "2s"}))[1]["repair"]
    assert repair == [{"profile": None, "setting": "heartbeat.margin", "value": "3.007s"}]


def test_a_repair_can_take_several_settings(timing_file):
    pinned = {"margin": "1s", "interval": "28s", "attempt_timeout": "1s"}
    repair = cli_json("check", timing_file(heartbeat=pinned))[1]["repair"]
    repaired = pinned | {each["setting"].split(".")[1]: each["value"] for each in repair}
    assert (len(repair) > 1, cli("check", timing_file(heartbeat=repaired))[0]) == (True, 0)
