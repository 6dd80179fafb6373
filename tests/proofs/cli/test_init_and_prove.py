import re

import pytest

import leaseproof
from support import ROOT, cli, cli_json, timing_text


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_init_writes_a_safe_file_whose_comments_show_the_defaults(tmp_path):
    assert [cli("init")[0], cli("check")[0]] == [0, 0]
    text = (tmp_path / "leaseproof.toml").read_text()
    (tmp_path / "all.toml").write_text(re.sub(r"(?m)^# (?=\w+ = |\[\w+\]$)", "", text))
    assert leaseproof.load_timing("all.toml") == leaseproof.load_timing()
    assert cli("check", "all.toml")[0] == 0
    assert leaseproof.load_turn_lock_timing("all.toml") == leaseproof.TurnLockTiming(
        turn_outlives_holder=False
    )


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "leaseproof.toml").write_text("mine")
    assert cli("init")[0] == 2
    assert (tmp_path / "leaseproof.toml").read_text() == "mine"


def test_settings_in_pyproject_are_never_shadowed(tmp_path):
    (tmp_path / "pyproject.toml").write_text(timing_text().replace("[", "[tool.leaseproof."))
    assert (cli("init")[0], (tmp_path / "leaseproof.toml").exists()) == (2, False)
    (tmp_path / "leaseproof.toml").write_text(timing_text())
    code, _, error = cli("check")
    assert (code, "has [tool.leaseproof] too" in error) == (2, True)


def test_prove_needs_no_file():
    code, _, properties = cli_json("prove")
    exclusion, fencing = (
        properties["heartbeat.no-two-live-owners"],
        properties["heartbeat.no-stale-write"],
    )
    names = {each["name"] for each in exclusion["obligations"]}
    assert code == 0
    assert {"the assumptions can be met", "time can pass at watchdog_fires"} < names
    assert "expire keeps worker_holds_the_lease" in names
    assert (len(exclusion["conditions"]), fencing["conditions"]) == (1, [])


def test_prove_does_not_pass_a_file_outside_the_condition():
    code, out, _ = cli("prove", ROOT / "examples/slow-stop.toml")
    assert code == 1
    assert "31.003 s, which is not < 29.997 s" in out


def test_prove_shows_where_a_flawed_design_fails(timing_file):
    code, out, _ = cli("prove", timing_file(heartbeat={"flaws": ["store-forgets"]}))
    assert code == 1
    assert "forget keeps counter_is_the_highest_token" in out
