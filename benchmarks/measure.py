"""Whole-process time and peak memory, and how a figure stands to its target."""

import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
LEASEPROOF = [sys.executable, "-m", "leaseproof"]


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    """Of the process and its children together, with shared pages counted once, if it was weighed.
    Else of the largest of them."""
    output: str
    timed_out: bool = False


def once(
    command: Sequence[object],
    env: Mapping[str, str] | None = None,
    exit_code: int = 0,
    weigh: bool = False,
    cwd: Path | None = None,
    timeout_s: float = 3600,
) -> Run:
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        words, env = [str(part) for part in command], {**os.environ, **(env or {})}
        process = subprocess.Popen(words, stdout=output, env=env, cwd=cwd, start_new_session=True)
        timer = threading.Timer(timeout_s, os.killpg, (process.pid, signal.SIGKILL))
        timer.start()
        peak_mb = 0.0
        try:
            # Sampling takes time from the command, so a run is either timed or weighed.
            while not (ended := os.wait4(process.pid, os.WNOHANG * weigh))[0]:
                peak_mb = max(peak_mb, _memory_mb(process.pid))
                time.sleep(0.01)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            timer.cancel()
        seconds, process.returncode = (
            time.perf_counter() - started,
            os.waitstatus_to_exitcode(ended[1]),
        )
        if process.returncode != exit_code and seconds < timeout_s:
            raise SystemExit(f"{command} exited with {process.returncode}, not {exit_code}")
        output.seek(0)
        return Run(
            seconds, peak_mb or ended[2].ru_maxrss / 1024, output.read(), seconds >= timeout_s
        )


def warm(command: Sequence[object], exit_code: int = 0, runs: int = 5) -> Run:
    """The median time of some runs, after one that is weighed instead."""
    weighed = once(command, exit_code=exit_code, weigh=True)
    seconds = statistics.median(once(command, exit_code=exit_code).seconds for _ in range(runs))
    return weighed._replace(seconds=seconds)


def _memory_mb(pid: int) -> float:
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    except OSError:  # it has just ended
        return 0
    own_kb = sum(map(int, re.findall(r"(?m)^Pss:\s+(\d+)", rollup)))
    return own_kb / 1024 + sum(_memory_mb(int(child)) for child in children)


def show(what: str, figure: float, most: float, unit: str) -> None:
    verdict = "met" if figure <= most else "MISSED"
    print(f"{what:<52}{figure:>9.2f} {unit:<3} target {most:g}: {verdict}", flush=True)


def show_at_least(what: str, ratio: float, least: float) -> None:
    verdict = "met" if ratio >= least else "MISSED"
    print(f"{what:<52}{ratio:>9.2f} x   target {least:g}: {verdict}", flush=True)
