"""What the kernel is called with: one record of counts and addresses, and the rows behind them."""

import numpy as np

STEP, WATCH, HALT = range(3)
"""Kinds of move: an action's, one to note as enabled, and one to stop at."""

KIND, TOKEN_TESTS, CLOCK_TESTS, MOVES_TOKENS, MOVE_ROW = range(5)
"""A move's row. Its tests run from these places to those of the next row."""

SHAPE, ZONE, ANY, ALL, NODE_ROW = 0, 2, 3, 5, 10
"""A timed node's row. Sketches have two words. ZONE is -1 once a larger zone has covered it."""

STATE, NEWEST, SAME, SPLIT, CHILDREN = range(14, 19)
"""The rest of that row, in half words."""

DEEPEST_TREE = 128 + 4
RECENT_BITS = 15
"""The size of a thread's cache of the untimed states that it has met."""

FROM, MOVE, SIZE, HASH, ORDER, CANDIDATE_ROW = range(3, 9)
"""A candidate's row, which starts as a node's does and is followed by its state. Its SIZE is the
number of its clocks, 0 included, or else 0 if it only notes that its move is possible."""

_TABLES = """words finite_bytes move_blocks limit_blocks clocks tokens counters widest_gap
    weight_count records infinity allowed idle moves keep put token_tests token_moves clock_tests
    clock_source running limits weights weight_places clock_rows lower_upper"""
_SYMMETRY = """members own_count own_clock_count shared_count own_fields own_clocks shared_fields
    key_count key_places keys names_members"""
_GRAPH = """node_count state_count zone_end cursor visited covered slot_bits indexed
    states slots heads nodes steps orders enabled_at seen"""
_BATCH = """first last round_began count sifted candidate_end candidate_room zone_room most
    candidates candidate_zones scratch scratch_zone stack recent"""
FRAME = np.dtype([(name, np.int64) for name in f"{_TABLES} {_SYMMETRY} {_GRAPH} {_BATCH}".split()])
