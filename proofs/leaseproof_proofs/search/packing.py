"""Where each field lies in a discrete state: a row of words, read as bytes.

No finite field crosses a byte, so a guard is one table look-up a byte. After them, each token has
a byte for its rank. Ranks are even, so that a token raised by 1 can fall between two others.
"""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from leaseproof_model import ModelError
from leaseproof_model.semantics.layout import Layout
from leaseproof_proofs.search.constraints import Tests

Ints = NDArray[np.int64]

_MOST_TOKENS = 30
_MOST_VALUES = 256
_BYTES = np.arange(256)


class TooManyTokensError(ModelError):
    """The model is sound, and a proof may still cover it."""


class Packing:
    def __init__(self, layout: Layout) -> None:
        self.sizes = {n: len(slot.domain) for n, slot in enumerate(layout.slots) if slot.domain}
        self.first_bit: dict[int | None, int] = {}
        self.mask: dict[int | None, int] = {}
        used_bits: list[int] = []
        for number, size in self.sizes.items():
            if size > _MOST_VALUES:
                name = layout.slots[number].name
                raise ModelError(f"{name} has {size} values; the search takes {_MOST_VALUES}")
            bits = max(1, (size - 1).bit_length())
            if all(used + bits > 8 for used in used_bits):
                used_bits.append(0)
            byte = next(place for place, used in enumerate(used_bits) if used + bits <= 8)
            self.first_bit[number], self.mask[number] = 8 * byte + used_bits[byte], 2**bits - 1
            used_bits[byte] += bits
        self.finite_bytes = max(1, len(used_bits))
        tokens = [number for number, slot in enumerate(layout.slots) if slot.kind == "token"]
        if len(tokens) > _MOST_TOKENS:
            raise TooManyTokensError(f"the search can hold at most {_MOST_TOKENS} tokens")
        self.tokens: list[int | None] = [None, *tokens] if tokens else []
        """None is the constant 0."""
        for byte, token in enumerate(self.tokens, self.finite_bytes):
            self.first_bit[token], self.mask[token] = 8 * byte, 255
        self.words = -(-(self.finite_bytes + len(self.tokens)) // 8)

    def byte(self, slot: int | None) -> int:
        return self.first_bit[slot] // 8

    def in_each_byte(self, slot: int) -> Ints:
        """The field's value, for each value of its byte."""
        return _BYTES >> self.first_bit[slot] % 8 & self.mask[slot]

    def packed(self, rows: Iterable[Iterable[tuple[int, int]]]) -> Ints:
        """A state for each row of (slot, value)."""
        first_bit, size = self.first_bit, 8 * self.words
        numbers = (sum([value << first_bit[slot] for slot, value in row]) for row in rows)
        content = b"".join([number.to_bytes(size, "little") for number in numbers])
        return np.frombuffer(content, "<i8").reshape(-1, self.words).astype(np.int64)

    def values(self, states: Ints, slot: int) -> Ints:
        word, shift = divmod(self.first_bit[slot], 64)
        return states[:, word] >> shift & self.mask[slot]

    def passes(self, states: Ints, tests: Tests) -> NDArray[np.bool_]:
        passing = np.ones(len(states), bool)
        for slot, allowed in tests:
            passing &= _among(allowed)[self.values(states, slot)]
        return passing

    def index(self, guards: Sequence[Tests | None]) -> Ints:
        """For each byte and each value of it, a bit for each guard that it allows."""
        users: dict[tuple[int, frozenset[int]], list[int]] = {}
        for number, tests in enumerate(guards):
            for test in tests or ():
                users.setdefault(test, []).append(number)
        blocks = len(guards) // 64 + 1

        def bits(numbers: Iterable[int]) -> Ints:
            content = sum(1 << number for number in numbers).to_bytes(8 * blocks, "little")
            return np.frombuffer(content, "<i8")

        possible = bits(number for number, tests in enumerate(guards) if tests is not None)
        index = np.tile(possible, (self.finite_bytes, 256, 1)).astype(np.int64)
        for (slot, allowed), numbers in users.items():
            index[self.byte(slot), ~_among(allowed)[self.in_each_byte(slot)]] &= ~bits(numbers)
        return index


@functools.lru_cache(maxsize=1024)
def _among(allowed: frozenset[int]) -> NDArray[np.bool_]:
    flags = np.zeros(256, bool)
    flags[list(allowed)] = True
    return flags
