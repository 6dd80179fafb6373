"""examples/fischer.py for IMITATOR, with both delays as parameters."""

from collections.abc import Iterator

PROPERTY = "property := #synth AGnot(loc[p1] = critical & loc[p2] = critical);\n"


def fischer(count: int) -> Iterator[str]:
    numbers = range(1, count + 1)
    yield f"var {', '.join(f'x{n}' for n in numbers)} : clock; lock : int; put, pause : parameter;"
    for n in numbers:
        begin = f"when lock = 0 do {{x{n} := 0}} goto writing;"
        yield f"automaton p{n}"
        yield f"loc idle: invariant True {begin}"
        yield f"loc writing: invariant x{n} <= put"
        yield f"  when True do {{x{n} := 0, lock := {n}}} goto waiting;"
        yield f"loc waiting: invariant True {begin} when x{n} > pause & lock = {n} goto critical;"
        yield "loc critical: invariant True when True do {lock := 0} goto idle;"
        yield "end"
    places = ", ".join(f"loc[p{n}] := idle" for n in numbers)
    clocks = " & ".join(f"x{n} = 0" for n in numbers)
    yield f"init := {{ discrete = {places}, lock := 0;"
    yield f"continuous = {clocks} & put >= 0 & pause >= 0; }} end"
