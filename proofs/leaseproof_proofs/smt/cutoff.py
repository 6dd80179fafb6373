"""Why a proof about a few owners is a proof about any number.

Suppose that a step breaks a lemma among very many owners. Keep the owners that take the step, the
ones that the broken lemma mentions, and the ones that shared fields point to. Drop the rest. Every
lemma and deadline still holds of those that are kept, since each speaks of all choices of owners,
and the step is still possible and still breaks the lemma. So it can be found among that many.

This needs methods that touch only shared state and their own parameters, and owners that are all
alike and do not point to each other. Those conditions are checked here, not assumed.
"""

from collections.abc import Callable, Iterable
from typing import NoReturn

from leaseproof_model import Model, ModelError, Record
from leaseproof_model.semantics.layout import Call, Layout, Slot, methods
from leaseproof_model.semantics.terms import Linear
from leaseproof_model.semantics.tracing import Guard

_WHY = "a proof for any number of owners needs"


class _Hidden:
    def _refuse(self, *_: object) -> NoReturn:
        raise ModelError(f"{_WHY} methods that do not list, count or pick the members")

    __iter__ = __len__ = __getitem__ = __contains__ = _refuse


def _points_to_members(slot: Slot) -> bool:
    return any(isinstance(value, Record) for value in slot.domain)


def cut_off(build: Callable[[int], Model]) -> tuple[int, Layout]:
    """How many owners are enough, and the model with that many, who cannot be told apart."""
    widest = max(len(kinds) for _, _, kinds in methods(type(build(3))))
    sample = Layout(build(max(3, widest)))  # a method with too few members would not be bound
    pointers = [slot for slot in sample.slots if _points_to_members(slot)]
    if any(slot.record is not sample.model for slot in pointers):
        raise ModelError(f"{_WHY} members that do not point to each other")
    widest_step = max(len(call.members) for call in sample.calls("action"))
    claims = [*sample.calls("invariant"), *sample.calls("lemma"), *sample.calls("deadline")]
    owners = widest_step + max((len(call.members) for call in claims), default=0) + len(pointers)
    layout = Layout(build(max(owners, 1)))
    if any(isinstance(v, Record) and v is not layout.model for v in vars(layout.model).values()):
        raise ModelError(f"{_WHY} a model that singles out no member")
    vars(layout.model).update(dict.fromkeys(layout.families, _Hidden()))
    return owners, layout


def one_of_each(calls: Iterable[Call]) -> list[Call]:
    """Members are alike, so one choice of them stands for all."""
    kinds: dict[object, Call] = {}
    for call in calls:
        kinds.setdefault((call.name, *map(type, call.members)), call)
    return list(kinds.values())


def require_local(
    layout: Layout, call: Call, guard: Guard, updates: dict[int, int | Linear] | None = None
) -> None:
    updates = updates or {}
    sums = [atom.difference for atom in guard.atoms]
    sums += [value for value in updates.values() if isinstance(value, Linear)]
    named = (layout.slot_numbers.get(name) for each in sums for name, _ in each.terms)
    touched = {*updates, *(slot for slot, _ in guard.tests), *named}
    # A member that a shared field points to is among those kept, so it may be touched too.
    allowed: set[object] = {layout.model, *call.members}
    for slot, indexes in guard.tests:
        if len(indexes) == 1:
            allowed.update(layout.slots[slot].domain[index] for index in indexes)
    for number in touched - {None}:
        assert number is not None
        if layout.slots[number].record not in allowed:
            raise ModelError(f"{_WHY} {call.name} not to touch {layout.slots[number].name}")
