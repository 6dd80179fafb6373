"""`leaseproof audit` on a million events, of three shapes."""

import json
import tempfile
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from measure import LEASEPROOF, ROOT, show, warm

EVENTS = 1_000_000
HOSTS = 8
TIMING = {
    "lease_ms": 30_000,
    "margin_ms": 5000,
    "interval_ms": 10_000,
    "retry_ms": 1000,
    "attempt_ms": 2500,
    "pace": "sent",
}
Step = tuple[str, float, dict[str, object]]


def hold(token: int, at_ms: float, renewals: int) -> Iterator[Step]:
    held: dict[str, object] = {"token": token}
    yield "acquire", at_ms, {"timing": TIMING}
    yield "granted", at_ms + 1, held | {"sent_ms": at_ms}
    yield "start", at_ms + 2, held
    for _ in range(renewals):
        at_ms += 10_000.25
        yield "renew", at_ms, held | {"timing": TIMING}
        yield "renewed", at_ms + 1, held | {"sent_ms": at_ms}
        yield "write", at_ms + 3, held | {"sent_ms": at_ms + 2, "outcome": "accepted"}
    yield "stop", at_ms + 4, held
    yield "release", at_ms + 5, held
    yield "released", at_ms + 6, held | {"freed": True}


def lines(leases: int, renewals: int) -> Iterator[str]:
    """Hosts take turns, so that every handover crosses two clocks."""
    numbers = [count() for _ in range(HOSTS)]
    now_ms = 1e7 / 3
    for number in count():
        host, token = number % HOSTS, number // leases + 1
        for kind, at_ms, details in hold(token, now_ms + 1, renewals):
            event = {
                "v": 1,
                "source": f"4721-a45e5218d25{host}",
                "seq": next(numbers[host]),
                "event": kind,
                "lease": f"job-{number % leases}",
                "hold": f"4721-{number:024x}",
                "clock": f"web{host}/1672bc70",
                "at_ms": at_ms,
                "wall_ms": round(1.8e12 + at_ms, 3),
            }
            yield json.dumps(event | details, separators=(",", ":")) + "\n"
        now_ms = at_ms


def main() -> None:
    shapes = {
        "long holds of 101 leases": (101, 20),
        "short holds of one lease": (1, 0),
        "short holds, each of a new lease": (EVENTS, 0),
    }
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "events.jsonl")
        for shape, (leases, renewals) in shapes.items():
            with log.open("w") as file:
                # Whole holds only: six events each, and three for each renewal.
                file.writelines(
                    islice(lines(leases, renewals), EVENTS + -EVENTS % (6 + 3 * renewals))
                )
            run = warm([*LEASEPROOF, "audit", log, "--file", ROOT / "examples/safe.toml"], runs=3)
            show(f"audit, {shape}", run.seconds, 20, "s")
            show(f"audit, {shape}", run.peak_mb, 300, "MB")


if __name__ == "__main__":
    main()
