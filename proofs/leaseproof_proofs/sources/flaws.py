"""The catalogue of flaws, each with a timing file at which it shows."""

import tomllib
from dataclasses import dataclass, field
from typing import Any

from leaseproof.timing.file.validation import validated
from leaseproof_model import Claim
from leaseproof_proofs.sources.designs import Design, designs, packaged


@dataclass(frozen=True)
class KnownFlaw:
    name: str
    breaks: str
    story: str
    switch: bool = True
    example: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def section(self) -> str:
        return self.breaks.partition(".")[0]

    def changes(self, *, switched_on: bool = True) -> dict[str, dict[str, Any]]:
        """From the example file."""
        switch = {"flaws": [self.name]} if self.switch and switched_on else {}
        return self.example | {self.section: self.example.get(self.section, {}) | switch}

    def case(self, *, switched_on: bool = True) -> tuple[Design, Claim]:
        document = tomllib.loads(packaged("example.toml").read_text("utf-8"))
        for section, keys in self.changes(switched_on=switched_on).items():
            document[section] |= keys
        design = designs(validated(document))[self.section]
        return design, next(claim for claim in design.claims() if claim.id == self.breaks)


def known_flaws() -> dict[str, KnownFlaw]:
    catalogue = tomllib.loads(packaged("flaws.toml").read_text("utf-8"))
    return {name: KnownFlaw(name, **entry) for name, entry in catalogue.items()}
