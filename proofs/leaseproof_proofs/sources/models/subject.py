"""A user's model as a `Subject`. Unlike ours, its conditions and its lemmas may be wrong."""

import functools
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum

from leaseproof_model import Claim, Count, Duration, Rate
from leaseproof_model.semantics.layout import Layout
from leaseproof_proofs.smt.outcomes import Outcome
from leaseproof_proofs.sources.models.design import OwnModel
from leaseproof_proofs.sources.models.loader import vetted
from leaseproof_proofs.sources.models.mistakes import place_of
from leaseproof_proofs.verify.judging import Finding
from leaseproof_proofs.verify.subject import Changes, Kind, Place, Section, Setting, Subject, Sweep
lazy from leaseproof_proofs.sources.models.parts import written_parts
lazy from leaseproof_proofs.sources.models.widening import ModelSweep

_MOST_STATES_DRAWN = 10
_KINDS: Sequence[tuple[object, Kind]] = ((Duration, "duration"), (Rate, "rate"), (Count, "count"))


class ModelSubject(Subject):
    """Its model has been vetted at these very settings."""

    def __init__(self, own: OwnModel) -> None:
        self._own, self.path = own, own.path
        self._variants: dict[str, ModelSubject] = {}

    @functools.cached_property
    def settings(self) -> Mapping[str, Setting]:
        found, section = {}, self._own.kind.__name__
        for name, each in self._own.settings.items():
            value = self._own.values[name]
            kind: Kind = next((kind for hint, kind in _KINDS if each.kind == hint), "other")
            found[name] = Setting(
                name,
                value,
                each.written(value),
                kind,
                "assumed" if each.is_assumed else "chosen",
                section,
                demand=value if each.is_assumed or kind == "count" else None,
            )
        return found

    @functools.cached_property
    def sections(self) -> Mapping[str, Section]:
        return {self._own.kind.__name__: _ModelSection(self._own)}

    def changed(self, changes: Mapping[str, object]) -> ModelSubject:
        own = self._with(changes)
        if own.values == self._own.values:
            return self
        if (key := repr(own.values)) not in self._variants:
            self._variants[key] = ModelSubject(vetted(own))
        return self._variants[key]

    def claims_with(
        self, changes: Mapping[str, object], sections: Collection[str]
    ) -> dict[str, Claim] | None:
        try:
            return {claim.id: claim for claim in self._with(changes).bare_claims()}
        except Exception:  # the model refuses these values
            return None

    def _with(self, changes: Mapping[str, object]) -> OwnModel:
        """Another version of the model may have settings that this one lacks."""
        values = {name: changes.get(name, value) for name, value in self._own.values.items()}
        return replace(self._own, values=values)

    def stated(self) -> Changes:
        values, settings = self._own.values, self._own.settings
        return {name: x for name, x in values.items() if x != settings[name].default}

    def written(self, setting: str, value: object) -> str:
        return self._own.settings[setting].written(value)

    def edits(self, changes: Mapping[str, object]) -> list[str]:
        words = (shlex.quote(f"{name}={self.written(name, x)}") for name, x in changes.items())
        return [" ".join(f"--set {each}" for each in words)] if changes else []

    def caveats_on_edits(self) -> Sequence[str]:
        if any(x.role == "assumed" and x.kind == "duration" for x in self.settings.values()):
            return ()
        return ["If you cannot choose a duration, give it the type Assumed, and it is left alone."]

    def place_of(self, settings: Iterable[str], claim: Claim | None = None) -> Place:
        name = claim.invariant if claim else "__init__"
        return Place(*place_of(self._own.kind, name, [] if claim else settings) or (self.path, 1))

    def definitions(self) -> Mapping[str, str]:
        return written_parts(self._own.kind)


class _ModelSection(Section):
    conditions_suffice = False

    def __init__(self, own: OwnModel) -> None:
        self._own, self.name = own, own.kind.__name__
        self.exclusions = [claim.id for claim in own.bare_claims()]
        self.diagrams = _drawn_fields(own)

    def design(self) -> OwnModel:
        return self._own

    def movable(self) -> list[str]:
        return self._own.of_type(Duration)

    def held_fixed(self) -> Mapping[str, str]:
        return self._own.held_fixed

    def durations_covered(self) -> str:
        return self._own.durations_covered

    def sweep(self, claim: Claim, setting: str) -> Sweep:
        return ModelSweep(self._own, claim.invariant, setting)

    def annotated(self, finding: Finding) -> Finding:
        own, proof, progress = self._own, finding.proof, finding.progress
        if progress is None:
            return finding
        notes: list[tuple[str, str]] = []
        if progress.open:
            notes = list(self.explain(progress.open[0]))
        elif proof and proof.open and (own.marked("lemma") or own.marked("condition")):
            notes = list(self.explain(proof.open[0]))
        elif proof is None:
            notes = [("theorem", "these settings do not meet its conditions")]
        # Conditions that were not shown to suffice say nothing about slack.
        conditions = finding.claim.conditions if proof and not proof.open else ()
        return replace(finding, claim=replace(finding.claim, notes=notes, conditions=conditions))

    def explain(self, outcome: Outcome) -> Iterator[tuple[str, str]]:
        kind = self._own.kind

        def at(name: str) -> str:
            place = place_of(kind, name) if hasattr(kind, name) else None
            return f" ({place[0]}:{place[1]})" if place else ""

        if outcome.status == "unknown":
            yield "proof", f"Z3 did not decide in time whether {outcome.name}"
            return
        step = re.fullmatch(r"((\w+).*) keeps (\w+|every deadline)", outcome.name)
        goal = re.sub(r"\(.*", "", outcome.name).rpartition(" ")[2] if step is None else step[3]
        yield "proof", f"it fails to show that {outcome.name}{at(goal)}"
        parts = dict(line.split(" ", 1) for line in outcome.detail.splitlines())
        if "with" in parts:
            yield "with", f"{parts['with']} (in ms)"
        if step or outcome.name.startswith("time can pass"):
            yield (
                "before",
                f"{parts['from']}; all else as at the start" if "from" in parts else "the start",
            )
            if step:
                yield "action", "time passes" if step[1] == "waiting" else f"{step[1]}{at(step[2])}"
                yield "after", parts.get("to", "nothing changes")
            else:
                yield (
                    "action",
                    "none that the deadline names can meet it, without making another due",
                )
            yield "repair", "if the state before cannot be reached, add a @lemma that rules it out"


def _drawn_fields(own: OwnModel) -> dict[str, str]:
    """Those with named states, of the model and of one member of each kind."""
    fields: dict[str, str] = {}
    for slot in Layout(own.build()).slots:
        is_named = any(isinstance(value, Enum | str) for value in slot.domain)
        if is_named and len(slot.domain) <= _MOST_STATES_DRAWN:
            fields.setdefault(f"{type(slot.record).__name__}.{slot.field}", slot.name)
    return fields
