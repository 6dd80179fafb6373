"""A user's model at one choice of settings, and the claims that follow from its marks."""

import functools
import inspect
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from leaseproof_model import Claim, Count, Duration, Model, Premises, Theorem
from leaseproof_model.language import Role
from leaseproof_model.layout import Layout, methods
from leaseproof_proofs.own_models.premises import premises_of
from leaseproof_proofs.own_models.settings import Setting
from leaseproof_proofs.own_models.symbolic import symbolic
from leaseproof_proofs.own_models.vetting import records_in
from leaseproof_proofs.smt.obligations import Obligations


class _OnlyForCounting(int):
    """`range` takes it, but nothing can be decided or worked out from it."""

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("the model depends on its number of members")

    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __floordiv__ = __rfloordiv__ = __truediv__ = __rtruediv__ = __mod__ = __rmod__ = _refuse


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

    @property
    def families(self) -> Mapping[str, Collection[object]]:
        return self._layout.families

    def claims(self) -> list[Claim]:
        return [self._claim(name) for name in self.marked("invariant")]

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
        theorem, families = self._theorem, self._layout.families
        close_calls, invariants = self.marked("close_call"), self.marked("invariant")
        summary = " ".join(
            (inspect.getdoc(getattr(self.kind, name)) or "").split("\n\n")[0].split()
        )
        return Claim(
            id=f"{self.kind.__name__}.{name}",
            statement=summary.removesuffix(".") or f"{name} is true in every reachable state",
            model=lambda _: self.build(),
            invariant=name,
            witnesses=self.marked("witness"),
            assumptions=[f"{k} = {text}" for k, text in self.written().items()] or ["no settings"],
            conditions=[
                each for each in theorem.premises_here.conditions if each.left or each.right
            ],
            close_call=close_calls[0] if len(close_calls) == len(invariants) == 1 else None,
            theorem=theorem,
            scope=_census(families),
            as_built=self._counted is None,
        )

    @functools.cached_property
    def _free(self) -> list[str]:
        """With no condition, the theorem is about these very timings."""
        durations = self.of_type(Duration) if self.marked("condition") else []
        return [name for name in durations if self.values[name] < math.inf]

    @functools.cached_property
    def _theorem(self) -> Theorem:
        count = self._counted
        scope = _census(self._layout.families)
        return Theorem(
            model=lambda members: self._symbolic({count: members} if count else {}),
            lemmas=self.marked("lemma"),
            premises=self._premises[0],
            premises_here=self._premises[1],
            expected=False,
            scope=f"{self.fewest_members} or more {count}" if count else scope,
        )

    @functools.cached_property
    def _premises(self) -> tuple[Premises, Premises]:
        return premises_of(symbolic(self.kind, self.values, self._free))

    def _symbolic(self, changes: Mapping[str, int]) -> Model:
        return symbolic(self.kind, {**self.values, **changes}, self._free).model

    @functools.cached_property
    def _counted(self) -> str | None:
        """The setting that a proof can leave open: it only sizes families of like members."""
        counts, premises = self.of_type(Count), self._premises[0]
        if len(counts) != 1 or self.values[counts[0]] < self.fewest_members:
            return None

        def build(members: int) -> Model:
            return self._symbolic({counts[0]: _OnlyForCounting(members)})

        try:
            goals = [*self.marked("invariant"), *self.marked("lemma")]
            cut_off = Obligations(build, goals, premises).owners
            sizes = {*range(self.fewest_members, cut_off + 3), self.values[counts[0]]}
            shapes = [_shape(build(size)) for size in sizes]
        except Exception:  # it counts, lists or singles out its members
            return None
        for name in {name for shape in shapes for name in shape}:
            parts = [shape.get(name) for shape in shapes]
            kind = parts[0][0] if isinstance(parts[0], list) else None
            grown = parts == [[kind] * size for size in sizes]
            if None in parts or not (grown or parts == parts[:1] * len(parts)):
                return None
        return counts[0] if shapes[0] != shapes[1] else None


def _shape(model: Model) -> dict[str, list[type] | str | None]:
    """Each family's types, and each other attribute; None where members can be told apart."""
    shape: dict[str, list[type] | str | None] = {}
    for name, value in vars(model).items():
        if members := list(records_in(value)):
            alike = isinstance(value, tuple) and all(vars(m).keys() == {"_name"} for m in members)
            shape[name] = list(map(type, value)) if alike and list(value) == members else None
        else:
            shape[name] = repr(value)
    return shape


def _census(families: Mapping[str, Collection[object]]) -> str:
    return " and ".join(f"{len(each)} {name}" for name, each in families.items()) or "this model"
