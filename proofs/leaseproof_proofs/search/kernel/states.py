"""Discrete states, as rows of words."""

from leaseproof_proofs.search.frame import RECENT_BITS
from leaseproof_proofs.search.kernel.pointers import Pointer, part, past

_ODD = 0x2545F4914F6CDD1D


@part
def byte_of(state: Pointer, place: int) -> int:
    value: int = state[place >> 3] >> ((place & 7) << 3) & 255
    return value


@part
def hash_of(state: Pointer, words: int) -> int:
    mixed = 0
    for word in range(words):
        mixed = (mixed ^ state[word]) * _ODD
        mixed ^= mixed >> 32 & 0xFFFFFFFF
    mixed *= _ODD
    return mixed ^ mixed >> 32 & 0xFFFFFFFF


@part
def is_recent(recent: Pointer, state: Pointer, words: int) -> bool:
    """Whether this thread has lately passed the state on. Most repeats end here, in the cache."""
    hashed = hash_of(state, words)
    line = past(recent, (hashed >> 64 - RECENT_BITS & (1 << RECENT_BITS) - 1) * (words + 1))
    difference, line[0] = line[0] ^ 1, 1
    for word in range(words):
        difference |= line[word + 1] ^ state[word]
        line[word + 1] = state[word]
    return not difference
