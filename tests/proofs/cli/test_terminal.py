"""Long work on a real terminal."""

import os
import pty
import select
import signal
import subprocess
import sys
import termios

import pytest

from support import ROOT, eventually


@pytest.mark.parametrize("words", [["check", "--owners", "5"], ["limits"]])
def test_progress_is_shown_and_ctrl_c_leaves_nothing_running(words):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    command = [sys.executable, "-m", "leaseproof", *words, ROOT / "examples/safe.toml"]
    shown = bytearray()

    def has_shown(text):
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return text in shown

    with subprocess.Popen(command, stderr=terminal, start_new_session=True) as child:
        try:
            eventually(lambda: has_shown(b"] step "), 90)
            os.killpg(child.pid, signal.SIGINT)
            assert child.wait(60) == 130
        finally:
            child.kill()
    assert has_shown(b"interrupted: no verdict") and not has_shown(b"Traceback")
    with pytest.raises(ProcessLookupError):
        os.killpg(child.pid, 0)
    os.close(screen)
    os.close(terminal)
