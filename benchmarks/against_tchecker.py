"""Fischer's protocol here and in TChecker: python benchmarks/against_tchecker.py [PROCESSES]"""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measure import ROOT, show, warm


def fischer_for_tchecker(processes: int) -> Iterator[str]:
    """The model in examples/fischer.py."""
    yield from ("system:fischer", "event:e", f"int:1:0:{processes}:0:lock")
    for n in range(1, processes + 1):
        yield from (f"process:p{n}", f"clock:1:c{n}")
        yield f"location:p{n}:idle{{initial:}}"
        yield f"location:p{n}:writing{{invariant:c{n}<=10}}"
        yield f"location:p{n}:waiting{{}}"
        yield f"location:p{n}:critical{{labels:in{n}}}"
        for phase in ("idle", "waiting"):
            yield f"edge:p{n}:{phase}:writing:e{{provided:lock==0 : do:c{n}=0}}"
        yield f"edge:p{n}:writing:waiting:e{{do:c{n}=0;lock={n}}}"
        yield f"edge:p{n}:waiting:critical:e{{provided:lock=={n}&&c{n}>10}}"
        yield f"edge:p{n}:critical:idle:e{{do:lock=0}}"


def main(processes: int = 9) -> None:
    ours = warm([sys.executable, ROOT / "examples/fischer.py", processes])
    print(f"leaseproof: {ours.seconds:.2f} s, {ours.peak_mb:.0f} MB, {ours.output.strip()}")
    if not shutil.which("tck-reach"):
        raise SystemExit("tck-reach is not on PATH, so there is no ratio")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fischer.tck")
        path.write_text("\n".join(fischer_for_tchecker(processes)) + "\n")
        theirs = warm(["tck-reach", "-a", "covreach", "-s", "bfs", "-l", "in1,in2", path], runs=3)
    facts = dict(re.findall(r"(?m)^(\w+) (\S+)$", theirs.output))
    if facts["REACHABLE"] != "false" or f" {facts['STORED_STATES']} stored" not in ours.output:
        raise SystemExit(f"the two disagree:\n{theirs.output}")
    print(f"TChecker:   {theirs.seconds:.2f} s, {theirs.peak_mb:.0f} MB, the same stored zones")
    show(f"Fischer {processes}, share of TChecker's time", ours.seconds / theirs.seconds, 0.25, "")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
