"""Runs docs/guides/own-lock.md from top to bottom, on a real Redis."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from support import ROOT, cli

PAGE = (ROOT / "docs/guides/own-lock.md").read_text()
BLOCKS = re.findall(r"(?s)(.*?)```(\w+)\n(.*?)```", PAGE)


def run(command, redis_url):
    program, *arguments = shlex.split(command.removeprefix("$ "))
    if program == "leaseproof":
        code, out, err = cli(*arguments)
        return code, out + err
    env = os.environ | {"REDIS_URL": redis_url, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-m", program, *arguments], env=env, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def test_each_command_prints_what_the_page_shows(redis_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    codes, flags = [], doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for prose, language, text in BLOCKS:
        if language == "console":
            command, _, shown = text.partition("\n")
            code, printed = run(command, redis_server.url)
            assert doctest.OutputChecker().check_output(shown, printed, flags), printed
            codes.append(code)
            continue
        path = Path(re.findall(r"`(\w+\.py)`", prose)[-1])
        if language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            text = path.read_text().replace(old, new)
        path.write_text(text)
    assert codes == [0, 1, 0, 0, 0, 1]
    assert sum(len(path.read_text().splitlines()) for path in tmp_path.glob("*.py")) < 80

    model = Path("lock_model.py")
    model.write_text(re.sub(r"    @lemma\n.*\n.*\n", "", model.read_text()))
    assert "acquire keeps one_worker" in cli("prove", model)[1]
