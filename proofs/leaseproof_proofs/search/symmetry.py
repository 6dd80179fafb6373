"""Finds members that are interchangeable, so that the search need keep only one of their orders.

Nothing is declared or assumed. A family counts only if exchanging its members maps the start, the
moves, the probes and the deadlines onto themselves.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from leaseproof_model import Record
from leaseproof_model.semantics.terms import Linear, mirrored
from leaseproof_model.semantics.tracing import Rule
from leaseproof_proofs.search.constraints import Tests
from leaseproof_proofs.search.tables import Encoding

_FEWEST, _MOST = 2, 15  # an order must fit in a word
_NO_MEMBER = -(2**20)
_LARGE_PRIME = 2**45 - 55
_Field = tuple[int, int, int]


class _Renaming:
    """Member `n` becomes member `to[n]`."""

    def __init__(self, encoding: Encoding, family: Sequence[Record], to: Sequence[int]) -> None:
        layout = self._layout = encoding.layout
        self._encoding = encoding
        self._members = {id(member): family[n] for member, n in zip(family, to, strict=True)}
        self._slots: dict[int | None, int] = {
            old: self._member(member)._slots[field]
            for member in family
            for field, old in member._slots.items()
        }
        self._values = [
            [slot.domain.index(self._member(value)) for value in slot.domain]
            for slot in layout.slots
        ]
        self._tests: dict[tuple[int, frozenset[int]], Hashable] = {}

    def keeps_the_start(self) -> bool:
        slots = self._layout.slots
        return all(
            slots[self._slot(number)].initial == self._member(slot.initial)
            for number, slot in enumerate(slots)
        )

    def limits(self) -> set[Hashable]:
        limits = self._encoding.limits
        return {(self._guard(x.guard.tests), self._slot(x.slot), x.bound) for x in limits}

    def move(self, number: int) -> Hashable:
        move, origin = self._encoding.moves[number], self._encoding.origins[number]
        slot = self._slot
        if isinstance(origin, Rule):
            owner: Hashable = origin.call.name, *(id(self._member(m)) for m in origin.call.members)
        else:
            owner = origin and (origin.kind, origin.name)
        return (
            owner,
            self._guard(move.tests),
            frozenset([(slot(test.slot), *test[1:]) for test in move.clock_tests]),
            frozenset([self._token_test(*test) for test in move.token_tests]),
            frozenset([(slot(n), self._update(n, value)) for n, value in move.updates.items()]),
            frozenset([(slot(n), step) for n, step in move.rank_steps.items()]),
        )

    def _member(self, value: Any) -> Any:
        return self._members.get(id(value), value)

    def _slot(self, slot: Any) -> Any:
        return self._slots.get(slot, slot)

    def _guard(self, tests: Tests) -> Hashable:
        for test in tests:
            if test not in self._tests:
                slot, allowed = test
                renamed = frozenset([self._values[slot][value] for value in allowed])
                self._tests[test] = self._slot(slot), renamed
        return frozenset([self._tests[test] for test in tests])

    def _token_test(self, left: Any, step: int, right: Any, other: int, signs: int) -> Hashable:
        """The same whichever token is written first."""
        sides = (self._slot(left), step), (self._slot(right), other)
        return frozenset([(*sides, signs), (*sides[::-1], mirrored(signs))])

    def _update(self, slot: int, value: int | Linear) -> Hashable:
        if isinstance(value, int):
            return self._values[slot][value]
        numbers = self._layout.slot_numbers
        terms = ((self._slot(numbers[name]), factor) for name, factor in value.terms)
        return *terms, value.constant


class Symmetry:
    def __init__(self, encoding: Encoding, family: Sequence[Record]) -> None:
        self._encoding = encoding
        self.family = family
        self._unchanged = _Renaming(encoding, family, range(len(family)))
        self._numbers = {self._unchanged.move(n): n for n in range(len(encoding.moves))}

    @classmethod
    def of(cls, encoding: Encoding) -> Symmetry | None:
        """That of the largest family that has one."""
        for family in sorted(encoding.layout.families.values(), key=len, reverse=True):
            if _FEWEST <= len(family) <= _MOST and len(set(map(type, family))) == 1:
                found = cls(encoding, family)
                if found._holds():
                    return found
        return None

    def _holds(self) -> bool:
        """An exchange and a rotation give every order."""
        count = len(self.family)
        for to in ([1, 0, *range(2, count)], [*range(1, count), 0]):
            renaming = _Renaming(self._encoding, self.family, to)
            if not (
                renaming.keeps_the_start()
                and renaming.limits() == self._unchanged.limits()
                and all(renaming.move(n) in self._numbers for n in self._numbers.values())
            ):
                return False
        return True

    def real_moves(self, moves: Sequence[int], orders: Sequence[int]) -> list[int]:
        """A run of the model, from moves after each of which the kernel put members in an order."""
        real, found = list(range(len(self.family))), []
        for move, order in zip(moves, orders, strict=True):
            found.append(self._numbers[_Renaming(self._encoding, self.family, real).move(move)])
            real = [real[order >> 4 * place & 15 ^ place] for place in range(len(real))]
        return found

    def tables(self) -> dict[str, Any]:
        encoding = self._encoding
        slots, packing, clocks = encoding.layout.slots, encoding.packing, encoding.clocks

        def field(number: int) -> _Field:
            domain = slots[number].domain
            named = domain.index(self.family[0]) if self.family[0] in domain else _NO_MEMBER
            return packing.first_bit[number], packing.mask[number], named

        owned = [list(member._slots.values()) for member in self.family]
        own = [[field(n) for n in each if n in packing.first_bit] for each in owned]
        own_clocks = [[clocks.index(n) for n in each if n in clocks] for each in owned]
        others = (field(n) for n in packing.sizes if slots[n].record not in self.family)
        shared = [each for each in others if each[2] != _NO_MEMBER]
        return {
            "members": len(self.family),
            "own_count": len(own[0]),
            "own_clock_count": len(own_clocks[0]),
            "shared_count": len(shared),
            "names_members": any(each[2] != _NO_MEMBER for each in own[0]),
            **_keys(own, shared, len(self.family)),
            "own_fields": np.array(own, np.int64),
            "own_clocks": np.array(own_clocks, np.int64),
            "shared_fields": np.array(shared, np.int64),
        }


def _keys(own: list[list[_Field]], shared: list[_Field], members: int) -> dict[str, Any]:
    """What each byte of a state adds to a member's key: its own values, and who names it."""
    keys: dict[tuple[int, int], Any] = {}
    for member, fields in enumerate(own):
        weight = 1
        for place, (first_bit, mask, named) in enumerate([*shared, *reversed(fields)]):
            values = np.arange(256) >> first_bit % 8 & mask
            if place < len(shared):
                values = values == named + member
            else:
                names_another = (named <= values) & (values < named + members)
                values = np.where(names_another, named + (values == named + member), values)
            byte = first_bit // 8, member
            keys[byte] = keys.get(byte, 0) + values.astype(np.int64) * weight
            weight = weight * (2 if place < len(shared) else mask + 1) % _LARGE_PRIME
    return {
        "key_count": len(keys),
        "key_places": np.array(list(keys), np.int64),
        "keys": np.array(list(keys.values()), np.int64),
    }
