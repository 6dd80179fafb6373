"""What holds for every command: help, lazy loading, and exit codes that never mislead."""

import importlib
import re
import subprocess
import sys

import pytest

from leaseproof.ops.cli.commands import COMMANDS, GROUPS
from leaseproof.version import VERSION
from support import cli


def test_help_lists_each_command_once_under_its_job():
    code, out, _ = cli("--help")
    sections = re.findall(r"^([A-Z].*):\n((?:  .*\n)+)", out, re.MULTILINE)
    listed = {job: re.findall(r"^  (\S+)", lines, re.MULTILINE) for job, lines in sections}
    assert (code, listed) == (0, {job: list(commands) for job, commands in GROUPS.items()})
    assert cli("--version") == (0, f"leaseproof {VERSION}\n", "")


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(name):
    code, out, err = cli(name, "--help")
    assert (code, out.startswith(f"usage: leaseproof {name} "), err) == (0, True, "")


@pytest.mark.parametrize(
    ("words", "says"),
    [([], "COMMAND"), (["--"], "COMMAND"), (["chekc"], "maybe you meant 'check'")],
)
def test_a_missing_or_mistyped_command_is_bad_input(words, says):
    code, out, err = cli(*words)
    assert (code, out, says in err) == (2, "", True)


@pytest.mark.parametrize("chosen", [[], ["status"]])
def test_only_the_chosen_command_is_imported(chosen):
    command = [sys.executable, "-v", "-m", "leaseproof", *chosen, "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"^import '(\S+)'", log, re.MULTILINE))
    loaded = [n for n, each in COMMANDS.items() if f"{each.package}.{each.module}" in imported]
    assert (loaded, "leaseproof_proofs" in imported) == (chosen, False)


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (ImportError, 3)])
@pytest.mark.parametrize("when", ["loading", "running"])
def test_an_interruption_or_a_bug_is_no_verdict(monkeypatch, when, error, code):
    def fail(*_):
        raise error

    if when == "running":
        monkeypatch.setattr("leaseproof.ops.init.run", fail)
    else:
        monkeypatch.setattr(importlib, "import_module", fail)
    assert cli("init")[0] == code
