"""Counterexamples in a file, with the timings that they were found at."""

import json
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from leaseproof.errors import BadInputError
from leaseproof.timing.file.problems import TimingFileError
from leaseproof.timing.file.validation import inconsistencies, validated
from leaseproof_model import Claim
from leaseproof_model.semantics.concrete import Concrete, State, Step
from leaseproof_proofs.sources.designs import Design, design_of
from leaseproof_proofs.sources.keys import as_written
from leaseproof_proofs.sources.timing_file import TimingSubject
from leaseproof_proofs.trace import Event, Instant, Trace
from leaseproof_proofs.tuning.repair import Checked

FORMAT_VERSION = 1
_LARGEST_FILE = 16 * 1024 * 1024
_MOST_READINGS = 64
_Time = Annotated[str, msgspec.Meta(pattern=r"^\d{1,18}(/[1-9]\d{0,8})?$")]


class SavedStep(msgspec.Struct):
    at_ms: _Time
    """Exact: a whole number, or a fraction."""
    action: str
    members: list[str]
    outcome: str
    tags: list[str] | None = None
    """Older files have only the phrase."""

    def is_like(self, step: Step) -> bool:
        return self.outcome == step.outcome if self.tags is None else self.tags == [*step.tags]


class Counterexample(msgspec.Struct):
    property: str
    profile: str | None
    owners: Annotated[int, msgspec.Meta(ge=1, le=12)]
    timing: dict[str, dict[str, Any]]
    steps: list[SavedStep]
    violated_at_ms: _Time

    def rebuilt(self) -> tuple[Design, Claim, Trace]:
        """On today's model, which must still allow every step."""
        try:
            file = validated(self.timing)
            problems = list(inconsistencies(file))
        except TimingFileError as error:
            problems = list(error.problems)
        for problem in problems:
            raise BadInputError(
                f"the trace's timing is not valid: {problem.key}: {problem.problem}"
            )
        for section in file.protocols():
            design = design_of(file, section)
            for claim in design.claims():
                if claim.id == self.property:
                    return design, claim, self._trace(claim)
        raise BadInputError(f"the trace's timing has no property {self.property!r}")

    def _trace(self, claim: Claim) -> Trace:
        model, now = Concrete(claim.model(self.owners)), _instant("0")
        calls = {(c.name, *map(repr, c.members)): c for c in model.layout.calls("action")}
        # A step can have several readings until a later one tells them apart. The likest is first.
        readings: dict[State, tuple[Event, ...]] = {model.initial: ()}
        for number, saved in enumerate(self.steps, 1):
            at_ms, call = _instant(saved.at_ms), calls.get((saved.action, *saved.members))
            after: dict[State, tuple[Event, ...]] = {}
            for state, events in _waited(model, readings, at_ms - now):
                steps = model.steps(state, call) if call else []
                for step in sorted(steps, key=saved.is_like, reverse=True):
                    assert call
                    event = Event.of(model.layout, call, at_ms, state, step)
                    after.setdefault(step.state, (*events, event))
            if not after:
                raise BadInputError(f"the model does not allow step {number} of the trace")
            readings, now = dict(list(after.items())[:_MOST_READINGS]), at_ms
        end_ms = _instant(self.violated_at_ms)
        for state, events in _waited(model, readings, end_ms - now):
            if not all(model.answers(state, claim.invariant)):
                return Trace(events, end_ms, None)
        raise BadInputError(f"the trace does not break {claim.id} in the model")


class SavedTraces(msgspec.Struct):
    format: Literal[1]
    counterexamples: Annotated[list[Counterexample], msgspec.Meta(max_length=2000)]


def traces_document(results: Sequence[Checked]) -> str | None:
    """None if nothing is violated."""
    found = []
    for source, finding in ((each.subject, f) for each in results for f in each.findings):
        if not isinstance(source, TimingSubject):  # a trace holds the timing, to be replayed with
            raise BadInputError("--save-trace is for a timing file; --format json has any trace")
        if not (trace := finding.search.counterexample):
            continue
        timing = {
            name: {k: as_written(f"{name}.{k}", v) for k, v in keys if v is not None}
            for name, keys in source.file
            if keys
        }
        steps = [
            SavedStep(str(e.at_ms), e.action, [*e.members], e.outcome, [*e.tags])
            for e in trace.events
        ]
        found.append(
            Counterexample(
                property=finding.claim.id,
                profile=source.profile,
                owners=finding.owners,
                timing=timing,
                steps=steps,
                violated_at_ms=str(trace.violated_at_ms),
            )
        )
    document = msgspec.to_builtins(SavedTraces(format=1, counterexamples=found))
    return json.dumps(document, indent=2) + "\n" if found else None


def load(path: Path) -> SavedTraces:
    try:
        with path.open("rb") as stream:
            content = stream.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise ValueError("it is larger than the limit of 16 MiB")
        document = json.loads(content)
        if isinstance(document, dict) and document.get("format") not in (None, FORMAT_VERSION):
            raise ValueError(f"it has format {document['format']!r:.20}; upgrade leaseproof")
        return msgspec.convert(document, SavedTraces)
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInputError(
            f"{path} is not a trace from `leaseproof check --save-trace`: {error!s:.200}"
        ) from None


def _instant(text: str) -> Instant:
    exact = Fraction(text)
    return int(exact) if exact.denominator == 1 else exact


def _waited(
    model: Concrete, readings: dict[State, tuple[Event, ...]], delay_ms: Any
) -> Iterator[tuple[State, tuple[Event, ...]]]:
    for state, events in readings.items():
        if 0 <= delay_ms <= model.longest_delay(state):
            yield model.delayed(state, delay_ms), events
