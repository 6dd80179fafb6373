"""`leaseproof export`: TLA+ for TLC, and SMT-LIB for any solver. It gives no verdict."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import add_format, add_timing_file, milliseconds
from leaseproof.ops.cli.output import EXIT_CODES, Output
from leaseproof.text import printable
from leaseproof_model import Claim
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.cli.shared_options import add_owners, add_set, add_timeout, is_model
from leaseproof_proofs.export.folder import write_export
from leaseproof_proofs.export.proofs import proofs_as_smtlib
from leaseproof_proofs.export.smtlib import Script
from leaseproof_proofs.export.ticks import TooManyTicksError
from leaseproof_proofs.export.tla import Tla, to_tla
from leaseproof_proofs.export.vocabulary import Names
from leaseproof_proofs.reports.findings import wrapped
from leaseproof_proofs.sources.designs import every_claim
from leaseproof_proofs.sources.models.loader import OwnModel, load_model
from leaseproof_proofs.sources.models.mistakes import located
from leaseproof_proofs.sources.timing_file import one_source

_MANY_TICKS = 100
_LONGEST_SLUG = 100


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
    if options.tick == 0:
        raise BadInputError("--tick must be at least 1ms")
    if is_model(options):
        own = load_model(options.file, options.set)
        with located(own.path):
            return _export(own.claims(), options, own)
    return _export(every_claim(one_source(options.file, options.profile).file), options)


def _export(claims: Sequence[Claim], options: Namespace, own: OwnModel | None = None) -> Output:
    folder, budget = Path(options.output), Budget(options.timeout)
    files: dict[Path, str] = {}
    replaced: list[Path] = []
    text, exported = [], []
    for name, claim in _chosen(claims, options.property).items():
        entry: dict[str, Any] = {"id": claim.id}
        text.append(printable(claim.id))
        if options.to != "smt-lib":
            tla, path = _tla(claim, name, options), folder / f"{name}.tla"
            files |= {path: tla.module, path.with_suffix(".cfg"): tla.config}
            entry |= {"tla": str(path), "tick_ms": tla.tick_ms, "caveats": tla.caveats}
            text += _tla_text(tla, path)
        if options.to != "tla":
            replaced.append(folder / name)
            entry["obligations"] = []
            for proof, scripts in proofs_as_smtlib(claim, budget, own).items():
                for path, script in _numbered(folder / name / proof, scripts):
                    files[path] = script.text
                    about = {"name": script.name, "met_if": script.met_if, "status": script.status}
                    entry["obligations"].append({"file": str(path), **about})
                text.append(_scripts_text(folder / name / proof, scripts))
        exported.append(entry)
    write_export(files, replaced)
    text.append(f"wrote {len(files):,} files; each says how to check it")
    statuses = {each["status"] for entry in exported for each in entry.get("obligations", ())}
    code = EXIT_CODES["unknown"] if "unknown" in statuses else 0
    return Output(text, {"folder": str(folder), "exported": exported}, code)


def _chosen(claims: Sequence[Claim], wanted: Sequence[str]) -> dict[str, Claim]:
    """By the name of its files, which does not depend on the choice."""
    known = [claim.id for claim in claims]
    for each in wanted:
        if each not in known:
            raise BadInputError(f"there is no property {each!r}; give one of {', '.join(known)}")
    names = Names()
    named = {names.identifier(number, claim.id): claim for number, claim in enumerate(claims)}
    return {name: claim for name, claim in named.items() if claim.id in (wanted or known)}


def _tla(claim: Claim, name: str, options: Namespace) -> Tla:
    about = [f"{claim.id}: {claim.statement}", *(f"Assumes: {x}" for x in claim.assumptions)]
    about += [f"It says nothing here: {claim.vacuous}"] if claim.vacuous else []
    model = claim.model(options.owners)
    try:
        return to_tla(
            model,
            claim.invariant,
            tick_ms=options.tick,
            symmetry=options.permute,
            name=name,
            about=about,
        )
    except TooManyTicksError as error:
        raise BadInputError(f"{claim.id}: {error} with --tick") from None


def _tla_text(tla: Tla, path: Path) -> Iterator[str]:
    ticks = f", in ticks of {tla.tick_ms} ms" if tla.longest else ""
    yield f"  {'TLA+':<9}{printable(str(path))}{ticks}"
    for caveat in tla.caveats:
        yield from wrapped("", caveat)
    if tla.longest > _MANY_TICKS:
        advice = "TLC may never finish: give a longer --tick, or smaller timings."
        yield from wrapped("", f"A clock counts to {tla.longest:,}, so {advice}")


def _numbered(folder: Path, scripts: Sequence[Script]) -> Iterator[tuple[Path, Script]]:
    for number, script in enumerate(scripts):
        slug = re.sub(r"[^A-Za-z0-9_]+", "-", script.name)[:_LONGEST_SLUG]
        yield folder / f"{number:03}-{slug}.smt2", script


def _scripts_text(folder: Path, scripts: Sequence[Script]) -> str:
    unmet = sum(script.status != "discharged" for script in scripts)
    left = f", of which Z3 does not discharge {unmet}" if unmet else ""
    return f"  {'SMT-LIB':<9}{printable(str(folder))}, {len(scripts)} obligations{left}"
