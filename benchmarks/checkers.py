"""leaseproof and each peer that is present, in turn, on the same models:
python benchmarks/checkers.py [--timeout SECONDS] [PART OF A ROW'S NAME ...]

It looks on PATH for tck-reach, spin (with gcc), imitator and tlc, or else $TLA2TOOLS_JAR.
"""

import argparse
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from leaseproof_proofs.budget import Budget
from leaseproof_proofs.export.tla import Tla, to_tla
from measure import LEASEPROOF, ROOT, Run, once
from one_search import model_of
from peers import imitator, tchecker, two_phase
from tlc import require_no_statistics, tlc_command

_LONG_RUN_S = 10
_HEARTBEAT_TICK_MS = 500  # the coarsest that divides every timing that exclusion depends on


class Answer(NamedTuple):
    run: Run
    is_safe: bool
    states: int | None = None


class Row(NamedTuple):
    model: str
    size: int
    peer: str
    target: float | None = None
    most_memory: float | None = None
    """As a share of the peer's."""
    has_same_states: bool = False


ROWS = [
    Row("fischer", 10, "TChecker", 20, 2, has_same_states=True),
    Row("csma-cd", 10, "TChecker", 20, 2),
    Row("two-phase-commit", 9, "SPIN", 5, 1, has_same_states=True),
    Row("two-phase-commit", 9, "TLC", 30, has_same_states=True),
    Row("heartbeat", 2, "TLC", 100),
    Row("fischer", 4, "IMITATOR", 5),
    Row("crossing", 7, "TChecker"),
    Row("bidding", 10, "TChecker"),
    Row("token-ring", 13, "TChecker"),
]


class Bench:
    def __init__(self, folder: Path, timeout_s: float) -> None:
        self._folder = folder
        self._timeout_s = timeout_s

    def ours(self, row: Row) -> Answer:
        if row.peer == "IMITATOR":
            prove = [*LEASEPROOF, "prove", ROOT / "examples/fischer.py"]
            run = self._median([*prove, "--set", f"processes={row.size}"], warms_up=True)
            return Answer(run, "theorem proved" in run.output)
        search = [sys.executable, ROOT / "benchmarks/one_search.py", row.model, row.size]
        run = self._median(search, warms_up=True)
        return Answer(run, run.output.startswith("holds"), _number(r"(\d+) stored", run))

    def tchecker(self, row: Row) -> Answer:
        lines = list(tchecker.SYSTEMS[row.model](row.size))
        labels = ["-l", "badp1,badp2"] * any("labels:" in line for line in lines)
        file = self._write("model.tck", lines)
        run = self._median(["tck-reach", "-a", "covreach", "-s", "bfs", *labels, file])
        return Answer(run, "REACHABLE false" in run.output, _number(r"STORED_STATES (\d+)", run))

    def spin(self, row: Row) -> Answer:
        """Only the search is timed, and not the making of its program."""
        once(
            ["spin", "-a", self._write("model.pml", two_phase.promela(row.size))], cwd=self._folder
        )
        flags = ["-O2", "-w", "-DSAFETY", "-DNOREDUCE", "-DNOFAIR", "-DNOBOUNDCHECK"]
        once(["gcc", *flags, "pan.c", "-o", "pan"], cwd=self._folder)
        run = self._median(["./pan", "-w25", "-m1000", "-n"])
        is_whole = "too small" not in run.output
        return Answer(
            run, is_whole and "errors: 0" in run.output, _number(r"(\d+) states, st", run)
        )

    def tlc(self, row: Row) -> Answer:
        require_no_statistics()
        tla = Tla("Commit", two_phase.TLA, two_phase.TLC_CONFIG.format(row.size), 0, 0, [])
        if row.model == "heartbeat":
            tla = to_tla(*model_of(row.model, row.size), tick_ms=_HEARTBEAT_TICK_MS)
        self._write(f"{tla.name}.tla", [tla.module])
        self._write(f"{tla.name}.cfg", [tla.config])
        run = self._median(
            [*(tlc_command() or ()), "-deadlock", "-workers", Budget.threads, tla.name]
        )
        states = _number(r"(?m)^\d+ states generated, (\d+) distinct", run)
        return Answer(run, "No error has been found" in run.output, states)

    def imitator(self, row: Row) -> Answer:
        model = self._write("model.imi", imitator.fischer(row.size))
        run = self._median(["imitator", model, self._write("model.imiprop", [imitator.PROPERTY])])
        return Answer(run, "pause >= put" in run.output and "is exact" in run.output)

    def _write(self, name: str, lines: Iterable[str]) -> str:
        (self._folder / name).write_text("\n".join(lines) + "\n")
        return name

    def _median(self, command: Sequence[object], *, warms_up: bool = False) -> Run:
        """Of five runs, unless one is long."""

        def run() -> Run:
            java = {"JAVA_TOOL_OPTIONS": "-XX:+UseParallelGC -Djava.io.tmpdir=."}
            return once(command, java, cwd=self._folder, timeout_s=self._timeout_s)

        if warms_up:
            run()
        runs = [run()]
        runs += [run() for _ in range(4 if runs[0].seconds < _LONG_RUN_S else 0)]
        return sorted(runs)[len(runs) // 2]


PEERS: dict[str, tuple[object, Callable[[Bench, Row], Answer]]] = {
    "TChecker": (shutil.which("tck-reach"), Bench.tchecker),
    "SPIN": (shutil.which("spin") and shutil.which("gcc"), Bench.spin),
    "TLC": (tlc_command(), Bench.tlc),
    "IMITATOR": (shutil.which("imitator"), Bench.imitator),
}


def _number(pattern: str, run: Run) -> int | None:
    found = re.findall(pattern, run.output)
    return int(found[-1]) if found else None


def _figures(who: str, answer: Answer) -> str:
    states = f", {answer.states:,} states" if answer.states else ""
    ended = "stopped after " * answer.run.timed_out
    return f"  {who:<11}{ended}{answer.run.seconds:.2f} s, {answer.run.peak_mb:.0f} MB{states}"


def _compare(row: Row, ours: Answer, theirs: Answer) -> str:
    if ours.run.timed_out:
        return "  leaseproof ran out of time, so there is no ratio"
    differ = row.has_same_states and ours.states != theirs.states
    if not ours.is_safe or (not theirs.run.timed_out and (not theirs.is_safe or differ)):
        raise SystemExit(f"the two disagree:\n{ours.run.output}\n{theirs.run.output}")
    ratio, memory = theirs.run.seconds / ours.run.seconds, ours.run.peak_mb / theirs.run.peak_mb
    text = f"  {'over ' * theirs.run.timed_out}{ratio:.1f} times as fast"
    if row.target:
        text += f" (target {row.target:g}: {'met' if ratio >= row.target else 'MISSED'})"
    text += f", in {memory:.2f} of its memory"
    if row.most_memory:
        text += f" (target {row.most_memory:g}: {'met' if memory <= row.most_memory else 'MISSED'})"
    return text + "; IMITATOR needs no lemmas, and ours are given" * (row.peer == "IMITATOR")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*")
    parser.add_argument("--timeout", type=float, default=300)
    options = parser.parse_args()
    for row in ROWS:
        title, (is_present, run_peer) = (
            f"{row.model} {row.size}, against {row.peer}",
            PEERS[row.peer],
        )
        if options.only and not any(part in title for part in options.only):
            continue
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), options.timeout)
            ours = bench.ours(row)
            print(title, _figures("leaseproof", ours), sep="\n", flush=True)
            if is_present:
                theirs = run_peer(bench, row)
                print(_figures(row.peer, theirs), _compare(row, ours, theirs), sep="\n", flush=True)
            else:
                print(f"  {row.peer} is not present")


if __name__ == "__main__":
    main()
