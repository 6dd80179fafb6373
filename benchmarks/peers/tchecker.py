"""Timed automata for TChecker. Each generator gives a system's lines; "bad" labels break it."""

from collections.abc import Iterator, Mapping, Sequence

from models import bidding, csma_cd, token_ring

Edge = tuple[str, str, str, str]
"""Source, target (with ":EVENT" if it is shared), guard and assignments. X is its own clock."""


def _process(
    name: str, limits: Mapping[str, str], edges: Sequence[Edge], bad: str = ""
) -> Iterator[str]:
    yield from (f"process:{name}", f"clock:1:x{name}")
    ends = (end.partition(":")[0] for edge in edges for end in edge[:2])
    for number, place in enumerate(dict.fromkeys(ends)):
        facts = ["initial:"] * (number == 0) + [f"labels:bad{name}"] * (place.rstrip("01") == bad)
        facts += [f"invariant:{limits[place].replace('X', f'x{name}')}"] if place in limits else []
        yield f"location:{name}:{place}{{{' : '.join(facts)}}}"
    for source, target, guard, effect in edges:
        facts = [f"provided:{guard}"] * bool(guard) + [f"do:{effect}"] * bool(effect)
        target, text = target if ":" in target else f"{target}:own", " : ".join(facts)
        yield f"edge:{name}:{source}:{target}{{{text.replace('X', f'x{name}')}}}"


def fischer(count: int) -> Iterator[str]:
    yield from ("system:fischer", "event:own", f"int:1:0:{count}:0:lock")
    for n in range(1, count + 1):
        edges = [
            ("idle", "writing", "lock==0", "X=0"),
            ("waiting", "writing", "lock==0", "X=0"),
            ("writing", "waiting", "", f"X=0;lock={n}"),
            ("waiting", "critical", f"lock=={n}&&X>10", ""),
            ("critical", "idle", "", "lock=0"),
        ]
        yield from _process(f"p{n}", {"writing": "X<=10"}, edges, "critical")


def csma(count: int) -> Iterator[str]:
    """With a broadcast and strict deadlines, which is the smaller model. It has no labels."""
    frame, soon, backoff = csma_cd.FRAME, f"<{csma_cd.PROPAGATION}", f"<{2 * csma_cd.PROPAGATION}"
    yield from ("system:csma", *(f"event:{each}" for each in ("send", "finish", "busy", "jam")))
    bus = [
        ("free", "used:send", "", "X=0"),
        ("used", "clash:send", f"X{soon}", "X=0"),
        ("used", "used:busy", f"X>={csma_cd.PROPAGATION}", ""),
        ("used", "free:finish", "", "X=0"),
        ("clash", "free:jam", f"X{soon}", "X=0"),
    ]
    yield from _process("bus", {"clash": f"X{soon}"}, bus)
    tries = ("sending:send", "waiting:busy", "waiting:jam")
    station = [
        *(("quiet", target, "", "X=0") for target in (*tries, "quiet:jam")),
        *(("waiting", target, f"X{backoff}", "X=0") for target in tries),
        ("sending", "quiet:finish", f"X=={frame}", "X=0"),
        ("sending", "waiting:jam", f"X{soon}", "X=0"),
    ]
    names = [f"p{n}" for n in range(1, count + 1)]
    for name in names:
        yield from _process(name, {"sending": f"X<={frame}", "waiting": f"X{backoff}"}, station)
        yield from (f"sync:bus@{each}:{name}@{each}" for each in ("send", "finish", "busy"))
    yield "sync:" + ":".join(f"{name}@jam" for name in ("bus", *names))


def crossing(count: int) -> Iterator[str]:
    yield from ("system:crossing", "event:own", "int:1:0:1:0:taken")
    edges = [
        ("far", "near", "", "X=0"),
        ("near", "stopped", "taken==1&&X>=4", ""),
        ("near", "cleared", "taken==0", "taken=1"),
        ("stopped", "cleared", "taken==0", "taken=1;X=0"),
        ("cleared", "bridge", "X>=12", "X=0"),
        ("bridge", "far", "X>=3", "taken=0"),
    ]
    for n in range(1, count + 1):
        limits = {"near": "X<=10", "cleared": "X<=20", "bridge": "X<=5"}
        yield from _process(f"p{n}", limits, edges, "bridge")


def bids(count: int) -> Iterator[str]:
    yield from ("system:bidding", "event:own", f"int:1:0:{count}:0:lock", "int:1:0:1:0:flag")
    limits = dict.fromkeys(("write", "test", "set", "check", "reset"), f"X<={bidding.STEP}")
    for n in range(1, count + 1):
        edges = [
            ("idle", "write", "lock==0", "X=0"),
            ("write", "wait", "", f"X=0;lock={n}"),
            ("wait", "test", f"lock=={n}&&X>{bidding.STEP}", "X=0"),
            ("wait", "idle", f"lock!={n}&&X>{bidding.STEP}", "X=0"),
            ("test", "set", "flag==0", "X=0"),
            ("test", "idle", "flag==1", "X=0"),
            ("set", "check", "", "X=0;flag=1"),
            ("check", "critical", f"lock=={n}", "X=0"),
            ("check", "idle", f"lock!={n}", "X=0"),
            ("critical", "reset", "", "X=0;flag=0"),
            ("reset", "idle", "", "X=0;lock=0"),
        ]
        yield from _process(f"p{n}", limits, edges, "critical")


def ring(count: int) -> Iterator[str]:
    slot, rotation = token_ring.SLOT, token_ring.rotation(count)
    yield from ("system:ring", *(f"event:{e}{n}" for e in ("take", "give") for n in range(count)))
    yield "event:own"
    passes = [(f"to{n}", f"at{n}:take{n}", "", "") for n in range(count)]
    passes += [(f"at{n}", f"to{(n + 1) % count}:give{n}", "", "X=0") for n in range(count)]
    yield from _process("ring", {f"to{n}": "X<=0" for n in range(count)}, passes)
    for n in range(count):
        edges, limits = list[Edge](), dict[str, str]()
        for odd in (0, 1):
            own, late, done = f"c{n}_{odd}", f"c{n}_{1 - odd}", f"idle{1 - odd}:give{n}"
            yield f"clock:1:{own}"
            edges += [
                (f"idle{odd}", f"timely{odd}:take{n}", "", f"X=0;{own}=0"),
                (f"timely{odd}", f"extra{odd}", f"X>={slot}&&{late}<{rotation}", ""),
                (f"timely{odd}", done, f"X>={slot}&&{late}>={rotation}", ""),
                (f"extra{odd}", done, "", ""),
            ]
            limits |= {f"timely{odd}": f"X<={slot}", f"extra{odd}": f"{late}<={rotation}"}
        yield from _process(f"p{n + 1}", limits, edges, "extra")
        yield from (f"sync:ring@{each}{n}:p{n + 1}@{each}{n}" for each in ("take", "give"))


SYSTEMS = {
    "fischer": fischer,
    "csma-cd": csma,
    "crossing": crossing,
    "bidding": bids,
    "token-ring": ring,
}
