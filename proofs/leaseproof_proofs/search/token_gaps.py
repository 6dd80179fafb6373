"""How much the search remembers of the distances between tokens, and whether that was enough.

With only their order, a raised token may or may not catch up with the next. The search takes both
cases, so it misses no run, but it can find one that real numbers do not allow. It then starts
again with gaps that are exact up to a width, which stands for any wider gap too.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from leaseproof_model.semantics.terms import Linear, sign
from leaseproof_proofs.search.constraints import token_source
from leaseproof_proofs.search.tables import Encoding

_LARGEST_BYTE = 255


def widest_gaps(encoding: Encoding) -> Iterator[int]:
    """1, which keeps only the order, and then wider while a byte holds the highest token."""
    width, most = 1, _LARGEST_BYTE // max(1, len(encoding.packing.tokens)) - 1
    while width < most:
        yield width
        width *= 2
    yield most


def fits_real_tokens(encoding: Encoding, run: Iterable[int]) -> bool:
    """Whether whole numbers pass every test of tokens along these moves."""
    values = defaultdict[int | None, int](int)
    for move in (encoding.moves[number] for number in run):
        for test in move.token_tests:
            if not test.signs & sign(values[test.left] + bool(test.left_step) - values[test.right]):
                return False
        sources = {
            slot: token_source(encoding.layout, value)
            for slot, value in move.updates.items()
            if isinstance(value, Linear) and slot in encoding.packing.tokens
        }
        values.update({slot: values[source] + step for slot, (source, step) in sources.items()})
    return True
