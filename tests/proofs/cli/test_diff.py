import os
import subprocess

import pytest

from support import EVERYTHING, cli, cli_json, timing_text

OWNERS = "heartbeat.no-two-live-owners"
GIT = {f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


@pytest.fixture
def compare(timing_file):
    def run(old, new, *options):
        return cli_json(
            "diff", timing_file("old.toml", **old), timing_file("new.toml", **new), *options
        )

    return run


@pytest.mark.parametrize(
    ("new", "options", "regression"),
    [
        ({}, [], None),
        ({"heartbeat": {"lease": "0.5 min"}}, [], None),
        ({"heartbeat": {"margin": "6s"}}, [], None),
        ({"heartbeat": {"margin": "4999ms"}}, [], "shrank by 0.001 s"),
        ({"heartbeat": {"margin": "4s"}}, ["--tolerance", "1s"], None),
        ({"heartbeat": {"margin": "4s"}}, ["--tolerance", "999ms"], "shrank by 1 s"),
        ({"heartbeat": {"margin": "2s"}}, ["--tolerance", "1h"], "from proved to violated"),
        (
            {"heartbeat": {"margin": "4s"}, "assume": {"stop": "0s"}},
            [],
            "under the old assumptions",
        ),
    ],
)
def test_what_counts_as_a_regression(compare, new, options, regression):
    code, _, properties = compare({}, new, *options)
    assert code == (1 if regression else 0)
    assert (regression or "None") in str(properties[OWNERS]["regression"])


def test_a_weakened_assumption_or_requirement_is_called_out(compare):
    old = {"assume": {"stop": "9s"}, "require": {"takeover": "40s"}}
    code, report, properties = compare(old, {"assume": {"store_outage": "6s"}})
    weakened = {each["setting"]: each["weakened"] for each in report["changes"]}
    assert weakened == {"assume.stop": True, "assume.store_outage": False, "require.takeover": True}
    assert (code, properties[OWNERS]["new"]["verdict"]) == (0, "proved")


def test_moved_limits_are_shown(compare):
    report = compare({}, {"heartbeat": {"margin": "6s"}})[1]
    assert report["verdict"] == "safe"
    limits = report["limits"]
    [pause] = (
        x for x in limits if (x["new"]["property"], x["new"]["setting"]) == (OWNERS, "assume.pause")
    )
    assert (pause["old"]["max_ms"], pause["new"]["max_ms"]) == (2993, 3993)


def test_a_section_that_is_dropped_is_a_regression(compare):
    code, _, properties = compare({"assume": {"clock_skew": "1s"}, "supervisor": {}}, {})
    assert (code, properties["supervisor.no-double-tick"]["regression"]) == (
        1,
        "it is no longer checked",
    )


def test_an_unknown_is_neither_a_pass_nor_a_regression(compare):
    assert compare({}, {"heartbeat": {"margin": "6s"}}, "--timeout", "0s")[0] == 3


@pytest.mark.parametrize(
    "also", [{}, {"cold_start": "1m"}, {"cold_start": "10s"}, {"cold_start": "4m"}]
)
def test_two_safe_files_can_be_unsafe_side_by_side_whatever_else_is_assumed(compare, also):
    assume = EVERYTHING["assume"] | {"probes_can_fail": False}
    old = {"assume": assume, "turn_lock": {"guard": "none", "terminal_grace": "4m"}}
    new = {"assume": assume | also, "turn_lock": {}}
    code, report, properties = compare(old, new, "--tolerance", "1h")
    assert (code, [each["regression"] for each in properties.values()]) == (1, [None] * 8)
    [broken] = report["rollout"]
    assert (broken["id"], broken["replayed"]) == ("turn_lock.no-two-turns", True)
    assert broken["mix"] == "the turn has the old settings, the reconciler has the new settings"


def test_a_new_reader_can_raise_false_alarms_about_old_supervisors(compare):
    def file(interval, period):
        return {
            "assume": {"clock_skew": "1s"},
            "supervisor": {"interval": interval, "tick_period": period},
        }

    code, report, _ = compare(file("10m", "10m"), file("30s", "1m"))
    assert (code, {each["id"] for each in report["rollout"]}) == (1, {"supervisor.no-false-alarm"})


def test_a_fix_is_not_blamed_for_the_old_settings(compare):
    code, report, _ = compare({"heartbeat": {"margin": "1s"}}, {})
    assert (code, report["rollout"]) == (0, [])


def test_base_from_a_subfolder_with_a_new_file_and_a_wrong_ref(tmp_path, timing_file):
    def git(*words):
        subprocess.run(["git", *words], cwd=tmp_path, check=True, env=os.environ | GIT)

    (tmp_path / "a b").mkdir()
    path = timing_file("a b/t*.toml")
    assert cli("diff", "--base", "HEAD", path)[0] == 2
    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "start")
    assert cli("diff", "--base", "HEAD", path)[0] == 0
    git("add", ".")
    git("commit", "-q", "-m", "timings")
    timing_file("a b/t*.toml", heartbeat={"margin": "4s"})
    assert cli("diff", "--base", "HEAD", path)[0] == 1
    for ref in ("nowhere", "--output=x"):
        code, _, error = cli("diff", f"--base={ref}", path)
        assert (code, "knows no commit" in error) == (2, True)
    assert cli("diff", path)[0] == 2
    git("mv", "a b", "moved")
    assert cli("diff", "--base", "HEAD", tmp_path / "moved/t*.toml")[0] == 1
    pyproject = tmp_path / "pyproject.toml"
    pyproject.write_text(timing_text().replace("[", "[tool.leaseproof."))
    git("add", ".")
    git("commit", "-q", "-m", "settings in pyproject.toml")
    pyproject.unlink()
    assert cli("diff", "--base", "HEAD", timing_file(heartbeat={"margin": "4s"}))[0] == 1
