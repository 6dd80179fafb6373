"""Exports each claim of a subject: its model as TLA+, and its proofs as SMT-LIB."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from leaseproof.errors import BadInputError
from leaseproof_model import Claim
from leaseproof_model.semantics.layout import Layout
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.export.folder import write_export
from leaseproof_proofs.export.smtlib import Script, proofs_as_smtlib
from leaseproof_proofs.export.ticks import TooManyTicksError
from leaseproof_proofs.export.tla import Tla, to_tla
from leaseproof_proofs.export.vocabulary import Names
from leaseproof_proofs.verify.subject import Subject

_LONGEST_SLUG = 100


@dataclass(frozen=True)
class Choices:
    folder: Path
    to: Literal["tla", "smt-lib"] | None = None
    properties: Sequence[str] = ()
    owners: int | None = None
    tick_ms: int | None = None
    symmetry: bool = False


class Exported(NamedTuple):
    claim: Claim
    path: Path
    """Of its files, without a suffix."""
    tla: Tla | None
    owners: int | None
    """How many its TLA+ has. None if its model has a size of its own."""
    proofs: Mapping[Path, Mapping[Path, Script]] | None
    """By folder, and then by file."""

    def files(self) -> Iterator[tuple[Path, str]]:
        if self.tla:
            yield self.path.with_suffix(".tla"), self.tla.module
            yield self.path.with_suffix(".cfg"), self.tla.config
        yield from ((path, script.text) for path, script in self.scripts())

    def scripts(self) -> list[tuple[Path, Script]]:
        return [each for proof in (self.proofs or {}).values() for each in proof.items()]


def export(subject: Subject, choices: Choices, budget: Budget) -> list[Exported]:
    if choices.tick_ms == 0:
        raise BadInputError("--tick must be at least 1ms")
    claims = _chosen(subject.every_claim(), choices.properties)
    if choices.owners is not None:
        if choices.to == "smt-lib":
            raise BadInputError("--owners is for TLA+; each proof sets its own number of owners")
        if not any(map(_takes_owners, claims.values())):
            sizes = "; ".join(f"{c.id} is for {c.scope or 'one size'}" for c in claims.values())
            raise BadInputError(f"--owners would change nothing: {sizes}")
    found = []
    for name, claim in claims.items():
        path, tla, proofs = choices.folder / name, None, None
        owners = choices.owners or 2 if _takes_owners(claim) else None
        if choices.to != "smt-lib":
            tla = _tla(subject, claim, name, owners, choices)
        if choices.to != "tla":
            scripts = proofs_as_smtlib(claim, budget)
            proofs = {path / x: dict(_numbered(path / x, own)) for x, own in scripts.items()}
        found.append(Exported(claim, path, tla, owners, proofs))
    files = dict(file for each in found for file in each.files())
    write_export(files, [each.path for each in found if each.proofs is not None])
    return found


def _takes_owners(claim: Claim) -> bool:
    return len(Layout(claim.model(3)).members) > len(Layout(claim.model(2)).members)


def _chosen(claims: Sequence[Claim], wanted: Sequence[str]) -> dict[str, Claim]:
    """By the name of its files, which does not depend on the choice."""
    known = [claim.id for claim in claims]
    for each in wanted:
        if each not in known:
            raise BadInputError(f"there is no property {each!r}; give one of {', '.join(known)}")
    names = Names()
    named = {names.identifier(number, claim.id): claim for number, claim in enumerate(claims)}
    return {name: claim for name, claim in named.items() if claim.id in (wanted or known)}


def _tla(subject: Subject, claim: Claim, name: str, owners: int | None, choices: Choices) -> Tla:
    about = [f"{claim.id}: {claim.statement}", *(f"Assumes: {x}" for x in claim.assumptions)]
    about += [f"Profile: {subject.profile}"] if subject.profile else []
    about += [f"It says nothing here: {claim.vacuous}"] if claim.vacuous else []
    try:
        return to_tla(
            claim.model(owners or 2),
            claim.invariant,
            tick_ms=choices.tick_ms,
            symmetry=choices.symmetry,
            name=name,
            about=about,
        )
    except TooManyTicksError as error:
        raise BadInputError(f"{claim.id}: {error} with --tick") from None


def _numbered(folder: Path, scripts: Sequence[Script]) -> Iterator[tuple[Path, Script]]:
    for number, script in enumerate(scripts):
        slug = re.sub(r"[^A-Za-z0-9_]+", "-", script.name)[:_LONGEST_SLUG]
        yield folder / f"{number:03}-{slug}.smt2", script
