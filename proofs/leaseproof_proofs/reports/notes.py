"""What a subject says beside its verdicts: its settings, notes and derived times."""

import math
from collections.abc import Sequence

from leaseproof_model import seconds
from leaseproof_proofs.reports.lines import labelled
from leaseproof_proofs.verify.subject import Subject


def time_label(name: str) -> str:
    """The runtime's own figures have bare names, such as "takeover"."""
    return name if "." in name else f"worst {name}"


def notes_text(subject: Subject, *, with_figures: bool = True) -> list[str]:
    text = []
    for name, section in subject.sections.items():
        times = section.figures() if with_figures and not section.has_runtime else ()
        parts = [("figure", f"{each.meaning}: {seconds(each.ms)}") for each in times]
        parts += [("note", note) for note in section.notes()]
        text += [f"[{name}]", *labelled(parts), ""] if parts else []
    return text


def settings_json(subject: Subject) -> dict[str, str]:
    return {name: each.text for name, each in subject.settings.items()}


def subjects_json(subjects: Sequence[Subject]) -> dict[str, object]:
    """Of one file."""
    return {
        "file": str(subjects[0].path),
        **({"settings": settings_json(subjects[0])} if len(subjects) == 1 else {}),
        "figures": [
            {"profile": each.profile, "name": name, "meaning": meaning, "ms": finite_or_none(ms)}
            for each in subjects
            for name, meaning, ms, _ in each.figures().values()
        ],
        "notes": [
            {"profile": each.profile, "section": name, "note": note}
            for each in subjects
            for name, section in each.sections.items()
            for note in section.notes()
        ],
    }


def finite_or_none(ms: float | None) -> float | None:
    return ms if ms is not None and math.isfinite(ms) else None
