"""A user's model at one choice of settings, and the claims that follow from its marks."""

import functools
import inspect
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from leaseproof_model import Claim, Count, Duration, Model, Premises, Theorem
from leaseproof_model.language import Role
from leaseproof_model.semantics.layout import Layout, methods
from leaseproof_proofs.sources.models.any_size import size_is_free
from leaseproof_proofs.sources.models.premises import premises_of
from leaseproof_proofs.sources.models.settings import Setting
from leaseproof_proofs.sources.models.symbolic import symbolic


@dataclass(frozen=True, eq=False)
class OwnModel:
    path: Path
    kind: type[Model]
    settings: Mapping[str, Setting]
    values: Mapping[str, Any]

    left_out = "Whatever its author left out. Nothing here compares the model with any code."

    def build(self, **changes: object) -> Model:
        return self.kind(**{**self.values, **changes})

    def written(self) -> dict[str, str]:
        return {name: each.written(self.values[name]) for name, each in self.settings.items()}

    def of_type(self, kind: object) -> list[str]:
        return [name for name, setting in self.settings.items() if setting.kind == kind]

    def marked(self, role: Role) -> list[str]:
        return list(dict.fromkeys(call.name for call in self._layout.calls(role)))

    def claims(self) -> list[Claim]:
        helpers = [*self.marked("lemma"), *self.marked("invariant")]
        return [
            replace(
                each,
                theorem=self._theorem,
                as_built=self.counted is None,
                progress_lemmas=helpers if self.marked("deadline") else (),
            )
            for each in self.bare_claims()
        ]

    def bare_claims(self) -> list[Claim]:
        """Without what only a proof needs, which is slow to find."""
        return [self._claim(name) for name in self.marked("invariant")]

    @property
    def held_fixed(self) -> dict[str, str]:
        """The settings for whose other values the theorem says nothing."""
        left_open = {*self.free, self.counted}
        return {name: text for name, text in self.written().items() if name not in left_open}

    @property
    def durations_covered(self) -> str:
        if not self.free:
            return "these durations"
        other = "other " * (len(self.free) < len(self.of_type(Duration)))
        # Each free duration gives one fact, and any more are about a rounded one.
        rounds = len(self._premises[0].facts) > len(self.free)
        return f"all {other}durations above 0" + ", before and after rounding" * rounds

    @functools.cached_property
    def fewest_members(self) -> int:
        """With fewer, some invariant or lemma would have nobody to speak of."""
        claims = (
            kinds for _, mark, kinds in methods(self.kind) if mark.role in ("invariant", "lemma")
        )
        return max([1, *(kinds.count(each) for kinds in claims for each in kinds)])

    @functools.cached_property
    def _layout(self) -> Layout:
        return Layout(self.build())

    def _claim(self, name: str) -> Claim:
        conditions, families = self._premises[1].conditions, self._layout.families
        close_calls, invariants = self.marked("close_call"), self.marked("invariant")
        summary = " ".join(
            (inspect.getdoc(getattr(self.kind, name)) or "").split("\n\n")[0].split()
        )
        return Claim(
            id=f"{self.kind.__name__}.{name}",
            statement=summary.removesuffix(".") or f"{name} is true in every reachable state",
            model=self._model,
            invariant=name,
            witnesses=self.marked("witness"),
            assumptions=[f"{k} = {text}" for k, text in self.written().items()] or ["no settings"],
            conditions=[each for each in conditions if each.left or each.right],
            close_call=close_calls[0] if len(close_calls) == len(invariants) == 1 else None,
            scope=_census(families),
            owners=max(map(len, families.values()), default=0),
            built_from=self,
        )

    def _model(self, _owners: int) -> Model:
        return self.build()

    @functools.cached_property
    def free(self) -> list[str]:
        """With no condition, the theorem is about these very timings."""
        durations = self.of_type(Duration) if self.marked("condition") else []
        return [name for name in durations if self.values[name] < math.inf]

    @functools.cached_property
    def _theorem(self) -> Theorem:
        count, census = self.counted, _census(self._layout.families)
        return Theorem(
            model=functools.partial(self._symbolic, count, self.kind),
            lemmas=self.marked("lemma"),
            premises=self._premises[0],
            premises_here=self._premises[1],
            expected=False,
            scope=f"{self.fewest_members} or more {count}" if count else census,
            fewest_members=self.fewest_members if count else None,
        )

    @functools.cached_property
    def _premises(self) -> tuple[Premises, Premises]:
        return premises_of(symbolic(self.kind, self.values, self.free))

    def _symbolic(self, count: str | None, kind: type[Model], members: int) -> Model:
        changes = {count: members} if count else {}
        return symbolic(kind, {**self.values, **changes}, self.free).model

    @functools.cached_property
    def counted(self) -> str | None:
        """The setting that a proof can leave open: it only sizes families of like members."""
        counts, premises = self.of_type(Count), self._premises[0]
        if len(counts) != 1 or self.values[counts[0]] < self.fewest_members:
            return None
        build = functools.partial(self._symbolic, counts[0])
        is_free = size_is_free(self.kind, counts[0], self._layout.families, build, premises)
        return counts[0] if is_free else None


def _census(families: Mapping[str, Collection[object]]) -> str:
    return " and ".join(f"{len(each)} {name}" for name, each in families.items()) or "this model"
