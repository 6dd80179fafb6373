import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import leaseproof
from leaseproof_proofs.testing import assert_safe
from support import ROOT, cli, cli_json, timing_text

NASTY = "<script>x</script> | @all [a](b) `\n::error::,%\x01"
PROFILES = f"""{timing_text()}
[profiles.staging]

[profiles.{json.dumps(NASTY)}.Heartbeat]
# margin = "9s"
Margin = "2s"
"""
OFFENDING_LINE = PROFILES.count("\n")


@pytest.fixture
def profiles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    (tmp_path / "leaseproof.toml").write_text(PROFILES)
    return tmp_path / "leaseproof.toml"


def test_check_takes_every_profile_unless_one_is_named(profiles, monkeypatch):
    monkeypatch.setenv("LEASEPROOF_PROFILE", "staging")
    code, report, _ = cli_json("check")
    assert (code, {each["profile"] for each in report["properties"]}) == (1, {"staging", NASTY})
    assert cli("check", "--profile", "staging")[0] == 0
    assert cli("check", "--profile", "Staging")[0] == 2


def test_the_runtime_must_be_told_its_profile(profiles, monkeypatch):
    with pytest.raises(leaseproof.TimingFileError, match="choose one of 'staging'"):
        leaseproof.load_timing()
    monkeypatch.setenv("LEASEPROOF_PROFILE", "staging")
    assert leaseproof.load_timing().renewal_safety_margin_ms == 5000
    assert leaseproof.load_timing(profile=NASTY).renewal_safety_margin_ms == 2000


def test_a_suggestion_and_a_repair_name_the_profiles_own_table(profiles):
    table = cli("suggest", "--profile", NASTY)[1]
    profiles.write_text(timing_text() + table)
    assert cli("check", "--profile", NASTY)[0] == 0


def test_a_dropped_profile_is_a_regression(profiles, tmp_path):
    (tmp_path / "new.toml").write_text(timing_text() + "[profiles.staging]\n")
    assert cli("diff", profiles, "new.toml")[0] == 1


def test_junit(profiles):
    code, out, _ = cli("check", "--format", "junit")
    suite = ElementTree.fromstring(out).find("testsuite")
    [failed] = suite.findall("testcase[failure]")
    assert (code, suite.get("tests"), suite.get("failures")) == (1, "8", "1")
    assert failed.get("line") == str(OFFENDING_LINE) and "<script>" in failed.get("classname")
    assert "starts work with token 2" in failed.find("failure").text


@pytest.mark.parametrize("command", ["check", "report"])
def test_markdown_keeps_names_as_text(profiles, command):
    code, out, _ = cli(command, "--format", "markdown")
    prose = "".join(out.split("```")[::2])
    assert code == 1 and "starts work with token 2" in out
    assert not any(each in prose for each in ("<script>", "@all", "[a](b)", " | @"))


def test_github_annotates_the_offending_line(profiles):
    code, out, _ = cli("check", "--format", "github")
    [annotation] = [line for line in out.splitlines() if "::" in line]
    assert code == 1
    assert annotation.startswith(f"::error file=leaseproof.toml,line={OFFENDING_LINE},title=")


def test_github_prefers_a_setting_to_an_assumption(timing_file):
    out = cli("check", timing_file(heartbeat={"lease": "12s"}), "--format", "github")[1]
    assert [x.split(",")[1] for x in out.splitlines() if x.startswith("::")] == ["line=8"] * 2


def test_github_annotates_a_diff(timing_file):
    old, new = (
        timing_file("old.toml"),
        timing_file(assume={"stop": "1s"}, heartbeat={"margin": "4s"}),
    )
    out = cli("diff", old, new, "--format", "github")[1]
    levels = [(x.split()[0], x.split(",")[1]) for x in out.splitlines() if x.startswith("::")]
    assert levels == [("::warning", "line=3"), ("::error", "line=9")]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (timing_text(heartbeat={"lease": 30}), 8),
        (timing_text() + "margin = 5s\n", 9),
        (timing_text() + '\n[profiles.a.assume]\npause = "soon"\n', 11),
        ("[tool.leaseproof.heartbeat]\n\nlease = 30\n", 3),
    ],
)
def test_bad_input_is_annotated_too(profiles, text, line):
    profiles.write_text(text)
    code, out, _ = cli("check", "--format", "github")
    assert (code, f",line={line}," in out) == (2, True)
    assert ElementTree.fromstring(cli("check", "--format", "junit")[1]).get("errors") == "1"


def test_the_pytest_helper(profiles):
    assert_safe(profile="staging")
    assert_safe(properties=["heartbeat.takeover"])
    with pytest.raises(AssertionError, match="starts work with token 2"):
        assert_safe()
    with pytest.raises(AssertionError, match="has no property"):
        assert_safe(properties=["heartbeat.takover"])


def test_a_counterexample_becomes_a_test_that_passes_once_the_file_is_repaired(profiles, tmp_path):
    def run_it():
        words = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_it.py"]
        return subprocess.run(words, capture_output=True, text=True).stdout

    assert cli("check", "--save-trace", "trace.json")[0] == 1
    code, _, properties = cli_json("replay", "trace.json", "--pytest", "test_it.py")
    assert (code, properties["heartbeat.no-two-live-owners"]["replayed"]) == (1, True)
    assert "1 failed, 1 passed" in run_it()
    profiles.write_text(PROFILES.replace('Margin = "2s"', 'Margin = "4s"'))
    assert "2 passed" in run_it()
    assert cli("replay", "trace.json", "--pytest", "test_it.py")[0] == 2


def test_no_command_writes_over_the_timing_file(profiles):
    assert cli("check", "--save-trace", profiles)[0] == cli("report", "-o", profiles)[0] == 2
    assert profiles.read_text() == PROFILES


def test_a_trace_in_format_1_replays():
    code, report, _ = cli_json("replay", ROOT / "tests/formats/trace-1.json")
    assert (code, [each["replayed"] for each in report["properties"]]) == (1, [True] * 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "upgrade leaseproof"),
        ('"stop": "5s"', '"stop": "1s"', "the model does not allow step"),
        ('"lease": "30s"', '"lease": 30', "timing is not valid"),
        ('"owners": 2', '"owners": 2000', "is not a trace"),
        ("{", "", "is not a trace"),
    ],
)
def test_a_damaged_trace_is_bad_input(tmp_path, old, new, message):
    text = (ROOT / "tests/formats/trace-1.json").read_text()
    (tmp_path / "t.json").write_text(text.replace(old, new))
    code, _, error = cli("replay", tmp_path / "t.json")
    assert (code, message in error) == (2, True)


def test_a_trace_that_the_runtime_does_not_show_is_not_called_safe(timing_file, tmp_path):
    cli("check", timing_file(heartbeat={"flaws": ["no-watchdog"]}), "--save-trace", tmp_path / "t")
    assert cli("replay", tmp_path / "t")[0] == 3
