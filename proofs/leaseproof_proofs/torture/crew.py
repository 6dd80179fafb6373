"""A process that keeps a worker in every seat. It forks them, since imports cost more than work."""

import contextlib
import importlib
import itertools
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import leaseproof
from leaseproof_proofs.servers.process import Process
from leaseproof_proofs.torture.flaws import flawed
from leaseproof_proofs.torture.journal import Journal, Trouble
from leaseproof_proofs.torture.timing import TIMING_FILE
from leaseproof_proofs.torture.worker import Seat, Worker

_DRIVERS = {"postgresql": "psycopg", "redis": "redis"}
_RECONNECT_S = 0.2


@contextlib.contextmanager
def crew(folder: Path, seats: list[Seat], seed: int, flaw: str | None) -> Iterator[Process]:
    (folder / "leaseproof.toml").write_text(TIMING_FILE)
    (folder / "events").mkdir()
    orders = json.dumps({"seats": seats, "seed": seed, "flaw": flaw})
    # Workers must run the code that we run, wherever it was imported from.
    env = os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(p).absolute()) for p in sys.path)}
    process = Process([sys.executable, "-m", __name__, orders], folder / "workers.log", env)
    try:
        yield process
    finally:
        process.kill()


def _keep_seats_filled(seats: list[Seat], seed: int, flaw: str | None) -> NoReturn:
    journal = Journal(Path())
    timing = leaseproof.load_timing("leaseproof.toml")
    if driver := _DRIVERS.get(seats[0].url.partition(":")[0]):
        importlib.import_module(driver)
    lives = {seat: itertools.count() for seat in seats}
    sitting: dict[int, Seat] = {}

    def fill(seat: Seat) -> None:
        worker_id = f"{seat.number}.{next(lives[seat])}"
        if pid := os.fork():
            sitting[pid] = seat
            return
        try:
            # Linux shares the CPU out by session, and starves a crowded one.
            if sys.platform == "linux":
                os.setsid()
            leaseproof.log_events(f"events/{worker_id}.jsonl")
            store = _connect(seat.url)
            with flawed(flaw, store):
                Worker(worker_id, seat, store, timing, journal, seed).run()
        except BaseException:
            traceback.print_exc()
            journal.add(Trouble(f"a worker failed: {traceback.format_exc().splitlines()[-1]}"))
        finally:
            os._exit(1)

    for seat in seats:
        fill(seat)
    while True:
        pid, status = os.wait()
        if (code := os.waitstatus_to_exitcode(status)) == -signal.SIGKILL:
            fill(sitting.pop(pid))
        else:
            journal.add(Trouble(f"a worker exited with code {code}"))


def _connect(url: str) -> leaseproof.LeaseStore:
    while True:
        with contextlib.suppress(leaseproof.StoreError):  # a worker may be born during an outage
            return leaseproof.connect(url)
        time.sleep(_RECONNECT_S)


if __name__ == "__main__":
    _orders = json.loads(sys.argv[1])
    _keep_seats_filled([Seat(*each) for each in _orders["seats"]], _orders["seed"], _orders["flaw"])
