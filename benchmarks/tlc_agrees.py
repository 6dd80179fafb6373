"""TLC's verdict against ours, on every model and every flaw at small timings.

python benchmarks/tlc_agrees.py [--only TEXT] [--timeout SECONDS] [--symmetry]

It exits with 1 on a disagreement, else with 3 if TLC timed out.
"""

import argparse
import itertools
import sys
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from leaseproof.timing.file.schema import OTHER_SYSTEMS, TimingFile
from leaseproof.timing.file.validation import validated
from leaseproof_model import Claim, Model
from leaseproof_model.protocols.data_loss.claims import DataLossDesign
from leaseproof_model.protocols.data_loss.flaws import Lapse
from leaseproof_proofs.export.tla import to_tla
from leaseproof_proofs.search.explore import search
from leaseproof_proofs.sources.designs import claim_of, heartbeat_design
from leaseproof_proofs.sources.flaws import known_flaws
from leaseproof_proofs.sources.timing_file import TimingSubject
from measure import ROOT
from tlc import run_tlc

SMALL = tomllib.loads(Path(__file__).with_name("tlc_agrees.toml").read_text("utf-8"))
OWNERS = 2


class Case(NamedTuple):
    subject: str
    variant: str
    model: Model
    invariant: str
    is_flawed: bool = False
    """It must be violated, or the timings do not show the flaw."""


def small_file(*changes: Mapping[str, Mapping[str, Any]]) -> TimingFile:
    document = dict(SMALL["base"])
    for change in changes:
        document |= {name: document.get(name, {}) | dict(keys) for name, keys in change.items()}
    return validated(document)


def case(claim: Claim, variant: str = "", *, is_flawed: bool = False) -> Case:
    return Case(claim.id, variant, claim.model(OWNERS), claim.invariant, is_flawed)


def examples() -> Iterator[Case]:
    sys.path.append(str(ROOT / "examples"))
    from fischer import Fischer
    from two_phase_commit import TwoPhaseCommit

    yield Case("Fischer", "", Fischer(3, 2, 2), "exclusion")
    yield Case("Fischer", "short wait", Fischer(3, 3, 2), "exclusion", is_flawed=True)
    yield Case("two-phase commit", "", TwoPhaseCommit(5), "consistent")


def designs() -> Iterator[Case]:
    yield from map(case, TimingSubject(small_file()).every_claim())
    for name, variant in SMALL["variants"].items():
        claim = claim_of(small_file(variant["changes"]), variant["property"])
        yield case(claim, name, is_flawed=variant["violated"])


def flaws() -> Iterator[Case]:
    for name, flaw in known_flaws().items():
        switch = {flaw.section: {"flaws": [name] * flaw.switch}}
        file = small_file(SMALL["flaws"].get(name, flaw.example), switch)
        yield case(claim_of(file, flaw.breaks), name, is_flawed=True)
    for lapse in Lapse:
        design = DataLossDesign(heartbeat_design(small_file()), lapses=frozenset({lapse}))
        exclusion, fencing = design.claims()
        broken = fencing if lapse in (Lapse.NO_FLOOR, Lapse.CARRY_BREAKABLE) else exclusion
        yield case(broken, lapse.value, is_flawed=True)


def other_systems() -> Iterator[Case]:
    for section in OTHER_SYSTEMS:
        if section not in SMALL:
            raise SystemExit(f"tlc_agrees.toml has no small timings for [{section}]")
        for name, document in SMALL[section].items():
            claims = TimingSubject(validated(document)).every_claim()
            yield from (case(claim, name) for claim in claims)


def cases() -> Iterator[Case]:
    return itertools.chain(examples(), flaws(), designs(), other_systems())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows that contain this")
    parser.add_argument("--timeout", type=float, default=600, metavar="SECONDS")
    parser.add_argument("--symmetry", action="store_true")
    options = parser.parse_args()
    print("| Property | Variant | Ours | TLC | Its states |\n|---|---|---|---|--:|")
    tally = Counter[str]()
    for each in cases():
        if options.only not in f"{each.subject} | {each.variant} |":
            continue
        found = search(each.model, each.invariant)
        ours = "unknown" if found.cut_short else "violated" if found.counterexample else "holds"
        if each.is_flawed and ours != "violated":
            raise SystemExit(f"these timings do not show {each.variant}")
        theirs = run_tlc(
            to_tla(each.model, each.invariant, symmetry=options.symmetry), options.timeout
        )
        same = "agree" if theirs.verdict == ours else "DISAGREE"
        tally["timed out" if theirs.verdict == "timed out" else same] += 1
        row = [each.subject, each.variant, ours, theirs.verdict]
        print(
            f"| {' | '.join(row)} | {f'{theirs.states:,}' if theirs.states else ''} |", flush=True
        )
    print("\n" + ", ".join(f"{count} {what}" for what, count in tally.items()))
    return 1 if tally["DISAGREE"] else 3 if tally["timed out"] or not tally else 0


if __name__ == "__main__":
    sys.exit(main())
