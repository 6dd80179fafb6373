"""Whole-process time and peak memory, and how a figure stands to its target."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
LEASEPROOF = [sys.executable, "-m", "leaseproof_proofs"]


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def once(
    command: Sequence[object], env: Mapping[str, str] | None = None, exit_code: int = 0
) -> Run:
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [str(part) for part in command], stdout=output, env={**os.environ, **(env or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != exit_code:
            raise SystemExit(f"{command} exited with {process.returncode}, not {exit_code}")
        output.seek(0)
        return Run(seconds, usage.ru_maxrss / 1024, output.read())


def warm(command: Sequence[object], exit_code: int = 0, runs: int = 5) -> Run:
    """The median time and the highest memory of some runs, after one that does not count."""
    _, *counted = (once(command, exit_code=exit_code) for _ in range(runs + 1))
    return Run(
        statistics.median(run.seconds for run in counted),
        max(run.peak_mb for run in counted),
        counted[-1].output,
    )


def show(what: str, figure: float, most: float, unit: str) -> None:
    verdict = "met" if figure <= most else "MISSED"
    print(f"{what:<52}{figure:>9.2f} {unit:<3} target {most:g}: {verdict}", flush=True)
