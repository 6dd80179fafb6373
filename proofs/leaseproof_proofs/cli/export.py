"""`leaseproof export`: TLA+ for TLC, and SMT-LIB for any solver. It gives no verdict."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from leaseproof.ops.cli.options import add_format, add_timing_file, milliseconds
from leaseproof.ops.cli.output import EXIT_CODES, Output
from leaseproof.text import printable
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.cli.shared_options import (
    add_owners,
    add_set,
    add_timeout,
)
from leaseproof_proofs.export.files import Choices, Exported, export
from leaseproof_proofs.reports.lines import wrapped
from leaseproof_proofs.sources.reading import Request, one_subject

_MANY_TICKS = 100


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_set(parser)
    add_format(parser)
    parser.add_argument("--to", choices=["tla", "smt-lib"], help="default: both")
    parser.add_argument(
        "-o", "--output", default="leaseproof-export", metavar="FOLDER", help="default: %(default)s"
    )
    parser.add_argument(
        "--property",
        action="append",
        default=[],
        metavar="ID",
        help="export only this property; may be repeated",
    )
    add_owners(parser)
    parser.add_argument(
        "--tick",
        type=milliseconds,
        metavar="DURATION",
        help="the unit of time in TLA+ (default: one that divides every timing)",
    )
    parser.add_argument(
        "--symmetry", dest="permute", action="store_true", help="have TLC permute like members"
    )
    add_timeout(parser)


def run(options: Namespace) -> Output:
    folder, owners, budget = Path(options.output), options.owners, Budget(options.timeout)
    choices = Choices(folder, options.to, options.property, owners, options.tick, options.permute)
    with one_subject(
        Request(options.file, options.profile, options.set, owners, budget)
    ) as subject:
        exported = export(subject, choices, budget)
    text = [line for each in exported for line in _text(each, has_owners=owners is not None)]
    count = sum(1 for each in exported for _ in each.files())
    text.append(f"wrote {count:,} files; each says how to check it")
    is_undecided = any(x.status == "unknown" for each in exported for _, x in each.scripts())
    json = {"folder": str(folder), "exported": list(map(_json, exported))}
    return Output(text, json, EXIT_CODES["unknown"] if is_undecided else 0)


def _text(exported: Exported, *, has_owners: bool) -> Iterator[str]:
    yield printable(exported.claim.id)
    if tla := exported.tla:
        ticks = f", in ticks of {tla.tick_ms} ms" if tla.longest else ""
        yield f"  {'TLA+':<9}{printable(f'{exported.path}.tla')}{ticks}"
        caveats = list(tla.caveats)
        if has_owners and exported.owners is None:
            scope = exported.claim.scope or "one size"
            caveats.append(f"--owners does not apply: this model is for {scope}.")
        if tla.longest > _MANY_TICKS:
            advice = "TLC may never finish: give a longer --tick, or smaller timings."
            caveats.append(f"A clock counts to {tla.longest:,}, so {advice}")
        yield from (line for each in caveats for line in wrapped("", each))
    for folder, scripts in (exported.proofs or {}).items():
        unmet = sum(script.status != "discharged" for script in scripts.values())
        left = f", of which Z3 does not discharge {unmet}" if unmet else ""
        yield f"  {'SMT-LIB':<9}{printable(str(folder))}, {len(scripts)} obligations{left}"


def _json(exported: Exported) -> dict[str, object]:
    entry: dict[str, object] = {"id": exported.claim.id}
    if tla := exported.tla:
        entry |= {"tla": f"{exported.path}.tla", "tick_ms": tla.tick_ms, "caveats": tla.caveats}
        entry["owners"] = exported.owners
    if exported.proofs is not None:
        entry["obligations"] = [
            {"file": str(path), "name": each.name, "met_if": each.met_if, "status": each.status}
            for path, each in exported.scripts()
        ]
    return entry
