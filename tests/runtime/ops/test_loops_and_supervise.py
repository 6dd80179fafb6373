import json
import signal
import subprocess
import sys

import pytest

from support import ROOT, cli, eventually

COMMAND = [sys.executable, "-m", "leaseproof"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def one_beat(*options):
    words = [*COMMAND, "supervise", *options, "--max", "1", "--format", "json", "--holder", "me"]
    return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)


def test_a_loop_from_adding_to_removing(tmp_path):
    script = 'echo "$LEASEPROOF_LOOP $LEASEPROOF_TOKEN $1" > out'
    assert cli("loops", "add", "x/$y", "--", "sh", "-c", script, "--root", "$(no)")[0] == 0
    code, out, _ = cli("loops")
    assert (code, "never" in out) == (1, True)
    assert one_beat(str(ROOT / "examples/safe.toml"))["ticked"] == ["x/$y"]
    assert (tmp_path / "out").read_text() == "x/$y 1 $(no)\n"
    assert cli("loops", "list")[0] == 0
    assert cli("loops", "pause", "x/$y")[0] == 0
    assert one_beat()["ticked"] == []
    assert cli("loops", "resume", "x/$y")[0] == 0
    assert json.loads(cli("loops", "--format", "json")[1])["loops"][0]["attendance"] == "attended"
    assert cli("loops", "remove", "x/$y")[0] == 0
    assert "0 loops" in cli("loops")[1]


def test_failures_are_reported():
    cli("loops", "add", "exits", "--", "sh", "-c", "exit 3")
    cli("loops", "add", "missing", "--", "./no-such-program")
    cli("loops", "add", "unknown", "--call", "no_such_module:tick")
    errors = [each["error"] for each in one_beat()["errored"]]
    assert errors[:2] == ["sh exited with 3", "./no-such-program exited with 127"]
    assert "no_such_module" in errors[2]


def test_one_loop_never_runs_anothers_module(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "jobs.py").write_text(f"def run(_, id): assert id == {name!r}")
        monkeypatch.chdir(tmp_path / name)
        cli("loops", "add", name, "--call", "jobs:run", "--root", tmp_path)
    monkeypatch.chdir(tmp_path)
    beat = one_beat("--root", tmp_path)
    assert (len(beat["ticked"]), "another loop's" in beat["errored"][0]["error"]) == (1, True)


def test_sigterm_drains(tmp_path):
    script = "trap 'echo drained > out; exit 0' TERM; touch started; sleep 50 & wait"
    cli("loops", "add", "slow", "--", "sh", "-c", script)
    with subprocess.Popen([*COMMAND, "supervise"], stdout=subprocess.PIPE, text=True) as child:
        try:
            eventually((tmp_path / "started").exists)
            child.send_signal(signal.SIGTERM)
            assert child.wait(20) == 0
        finally:
            child.kill()
        assert "1 ticked" in child.stdout.read()
    assert (tmp_path / "out").read_text() == "drained\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["loops"], "there is no folder"),
        (["loops", "add", "a"], "give either"),
        (["loops", "add", "a", "--call", "no colon"], "package.module:function"),
        (["loops", "add", "", "--", "true"], "a loop's id"),
        (["loops", "add", "a", "--period", "0s", "--", "true"], "tick_ms"),
        (["loops", "pause", "a"], "there is no loop"),
        (["supervise", ROOT / "examples/slow-stop.toml"], "add [supervisor]"),
        (["supervise", "--root", ROOT / "README.md"], "there is no folder"),
        (["supervise", "--root", "typo"], "there is no folder"),
    ],
)
def test_bad_input_exits_2_and_makes_nothing(tmp_path, words, message):
    code, _, error = cli(*words)
    assert (code, message in error, list(tmp_path.iterdir())) == (2, True, [])


def test_an_id_cannot_write_to_the_terminal():
    cli("loops", "add", "a\n\x1b[2J", "--", "true")
    assert "\x1b" not in cli("loops")[1]
