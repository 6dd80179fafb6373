"""What the protocols of a file say beside their verdicts: notes, and derived times."""

import math
from collections.abc import Iterator

from leaseproof.timing.file.schema import TimingFile
from leaseproof_model import seconds
from leaseproof_proofs.reports.findings import wrapped
from leaseproof_proofs.sources.designs import figures
from leaseproof_proofs.sources.sections import protocol_of


def time_label(name: str) -> str:
    """The runtime's own figures have bare names, such as "takeover"."""
    return name if "." in name else f"worst {name}"


def notes_text(file: TimingFile, *, with_figures: bool = True) -> Iterator[str]:
    for section in file.protocols():
        protocol = protocol_of(section)
        times = protocol.figures(file) if with_figures and not protocol.has_runtime else ()
        lines = [x for t in times for x in wrapped("figure", f"{t.meaning}: {seconds(t.ms)}")]
        lines += [line for note in protocol.notes(file) for line in wrapped("note", note)]
        if lines:
            yield from (f"[{section}]", *lines, "")


def notes_json(file: TimingFile, profile: str | None) -> list[dict[str, object]]:
    return [
        {"profile": profile, "section": section, "note": note}
        for section in file.protocols()
        for note in protocol_of(section).notes(file)
    ]


def figures_json(file: TimingFile, profile: str | None) -> list[dict[str, object]]:
    return [
        {
            "profile": profile,
            "name": name,
            "meaning": meaning,
            "ms": ms if math.isfinite(ms) else None,
        }
        for name, meaning, ms in figures(file)
    ]
