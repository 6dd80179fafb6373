"""Mutation testing of the runtime's decisions by the conformance suites alone:
python benchmarks/mutants.py [--seed N] [--only TEXT] [--kinds KIND ...]
"""

import argparse
import sys
import time
import tomllib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import leaseproof
from leaseproof_proofs.conformance.run import Effort, Job, Kind, jobs
from mutants_operators import Mutant, mutants_of
from mutants_trial import Fate, Sources, try_out

RUNTIME = Path(leaseproof.__file__).parent
EQUIVALENT = Path(__file__).with_name("mutants_equivalent.toml")
# For each file: the contract that is closest to it, and the sections whose suites run its code.
FILES = {
    "lease/heartbeat.py": ("renewals", ["heartbeat"]),
    "lease/acquisition.py": ("waits", ["heartbeat"]),
    "stores/ledger.py": ("stores", ["heartbeat", "supervisor", "turn_lock"]),
    "supervisor/shift.py": ("shifts", ["supervisor"]),
    "supervisor/attendance.py": ("attendance", ["supervisor"]),
    "turn_lock/policy.py": ("verdicts", ["turn_lock"]),
}
TARGET = 0.95
_RUNS = 200  # as `leaseproof conform`
_LONGEST_CLEAN_SUITE_S = 300
_COLUMNS = ("mutants", "equivalent", *get_args(Fate))


Limits = dict[Job, float]
"""The seconds after which each suite has hung."""


def main() -> int:
    options, started = _options(), time.monotonic()
    sources = {file: (RUNTIME / file).read_text() for file in FILES}
    mutants = [each for file, source in sources.items() for each in mutants_of(file, source)]
    equivalent = tomllib.loads(EQUIVALENT.read_text())
    if unknown := equivalent.keys() - {mutant.name for mutant in mutants}:
        sys.exit("\n  ".join([f"{EQUIVALENT.name} names mutants that do not exist:", *unknown]))
    mutants = [mutant for mutant in mutants if options.only in mutant.name]
    files = list(dict.fromkeys(mutant.file for mutant in mutants))
    if not files:
        sys.exit(f"no mutant's name contains {options.only!r}")

    sections = {section for file in files for section in FILES[file][1]}
    suites = jobs(sections, Effort(_RUNS, options.seed, shrink=False))
    limits = _clean_run(sources, [job for job in suites if job.kind in options.kinds])
    tallies = {}
    for file in files:
        fates = [_judge(m, limits, m.name in equivalent) for m in mutants if m.file == file]
        tallies[file] = Counter([*fates, *["mutants"] * len(fates)])
    return _report(tallies, time.monotonic() - started)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Mutation testing by the conformance suites.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", metavar="TEXT", help="mutants with this in the name")
    parser.add_argument("--kinds", nargs="+", choices=get_args(Kind), default=get_args(Kind))
    return parser.parse_args()


def _clean_run(sources: Sources, suites: Sequence[Job]) -> Limits:
    """The unchanged sources, loaded in the same way as a mutant."""
    clean = try_out(sources, suites, [_LONGEST_CLEAN_SUITE_S] * len(suites))
    if clean.fate != "survived":
        sys.exit(f"the suites fail without a mutant: {clean.fate}\n{clean.detail}")
    return {job: 10 + 10 * seconds for job, seconds in zip(suites, clean.seconds, strict=True)}


def _judge(mutant: Mutant, limits: Limits, equivalent: bool) -> str:
    closest, sections = FILES[mutant.file]
    suites = [job for job in limits if job.section in sections]
    suites.sort(key=lambda job: (job.topic != closest, get_args(Kind).index(job.kind)))
    suites = suites[:1] if equivalent else suites  # a cheap check on its label
    outcome = try_out({mutant.file: mutant.source}, suites, [limits[job] for job in suites])
    if equivalent and outcome.fate != "survived":
        sys.exit(f"listed as equivalent, but killed: {mutant.name}\n{outcome.detail}")
    if not equivalent and outcome.fate != "mismatch":
        print(f"{outcome.fate}: {mutant.name}  (line {mutant.line}) {outcome.detail}", flush=True)
    return "equivalent" if equivalent else outcome.fate


def _report(tallies: dict[str, Counter[str]], seconds: float) -> int:
    total = sum(tallies.values(), Counter[str]())
    print(f"\n{'':26}" + "".join(f"{column:>12}" for column in _COLUMNS))
    for label, tally in [*tallies.items(), ("all", total)]:
        print(f"{label:26}" + "".join(f"{tally[column]:>12}" for column in _COLUMNS))
    counted = total["mutants"] - total["equivalent"]
    killed = counted - total["survived"]
    share = killed / counted if counted else 1
    print(f"killed {killed} of {counted}: {share:.1%} (target {TARGET:.0%}), in {seconds:.0f} s")
    return int(share < TARGET)


if __name__ == "__main__":
    sys.exit(main())
