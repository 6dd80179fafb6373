"""Runs TLC on an export: a `tlc` on PATH, or the jar that $TLA2TOOLS_JAR names."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Literal, NamedTuple

from leaseproof_proofs.export.tla import Tla


class Answer(NamedTuple):
    verdict: Literal["holds", "violated", "timed out"]
    states: int
    seconds: float


def tlc_command() -> list[str] | None:
    if jar := os.environ.get("TLA2TOOLS_JAR"):
        return ["java", "-cp", str(Path(jar).resolve()), "tlc2.TLC"]
    return ["tlc"] if shutil.which("tlc") else None


def require_no_statistics() -> None:
    opt_out = Path.home() / ".tlaplus/esc.txt"
    if not opt_out.is_file() or not opt_out.read_text().startswith("NO_STATISTICS"):
        raise SystemExit(f"put NO_STATISTICS in {opt_out}, or TLC looks up an outside host")


def run_tlc(tla: Tla, seconds: float, workers: int = 1, heap_mb: int = 512) -> Answer:
    command = tlc_command()
    if not command:
        raise SystemExit("put `tlc` on PATH, or set TLA2TOOLS_JAR")
    require_no_statistics()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"{tla.name}.tla").write_text(tla.module)
        Path(folder, f"{tla.name}.cfg").write_text(tla.config)
        # TLC unpacks its standard modules into the temporary folder, so each run needs its own.
        java = f"-Xmx{heap_mb}m -XX:+UseParallelGC -Djava.io.tmpdir=."
        started = time.perf_counter()
        with subprocess.Popen(
            [*command, "-deadlock", "-workers", str(workers), tla.name],
            cwd=folder,
            env={**os.environ, "JAVA_TOOL_OPTIONS": java},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,  # `tlc` is a script, whose child must end too
        ) as process:
            try:
                output, _ = process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                return Answer("timed out", 0, seconds)
            finally:
                if process.returncode is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
    taken = time.perf_counter() - started
    counts = re.findall(r"(?m)^\d+ states generated, (\d+) distinct", output) or [0]
    if re.search(r"Invariant \w+ is violated", output):
        return Answer("violated", int(counts[-1]), taken)
    if "No error has been found" not in output:
        raise SystemExit(f"TLC gave no verdict on {tla.name}:\n{output}")
    return Answer("holds", int(counts[-1]), taken)
