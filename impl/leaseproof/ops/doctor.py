"""`leaseproof doctor`: do a store and this host bear out the timing file?"""

import statistics
import threading
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from leaseproof import ExecutionOwnershipError, LeaseStore, UnsafeStoreError, now_ms
from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import add_format, add_timing_file, milliseconds
from leaseproof.ops.cli.output import Output
from leaseproof.ops.shared_store import add_store, open_shared
from leaseproof.stores.remote.connect import scratch_namespace
from leaseproof.stores.remote.store import RemoteStore
from leaseproof.stores.requests import new_lease_id
from leaseproof.stores.sqlite import SqliteStore
from leaseproof.system.timers import TIMERS
from leaseproof.text import seconds, table
from leaseproof.timing.file.reader import optional_file
from leaseproof.timing.file.schema import TimingFile

_SHARED_FILE_SYSTEMS = ("nfs", "cifs", "smb", "fuse.sshfs", "fuse.glusterfs", "ceph", "lustre")
_TIMER_MS = 5
_REST_S = 0.01
_LEASE_MS = 60_000
_OWN_NAME = "leaseproof doctor"


class Check(NamedTuple):
    subject: str
    found: str
    status: Literal["ok", "note", "failed"]
    meaning: str


def add_options(parser: ArgumentParser) -> None:
    add_store(parser)
    add_timing_file(parser)
    parser.add_argument(
        "--duration",
        type=milliseconds,
        default=2000,
        metavar="DURATION",
        help="how long to measure (default: 2s)",
    )
    add_format(parser)


def run(options: Namespace) -> Output:
    file = optional_file(options.file, options.profile)
    with open_shared(options.store, create=True, lazy=True) as store:
        found = list(_settings(store, file))
        if all(each.status != "failed" for each in found):
            try:
                found += _measured(store, options.duration, file)
            except ExecutionOwnershipError as error:
                raise BadInputError(f"cannot measure the store: {error}") from None
    failed = [each.subject for each in found if each.status == "failed"]
    text = table([(each.status, each.subject, each.found, each.meaning) for each in found])
    if failed:
        text.append(f"failed: {', '.join(failed)}")
    else:
        text.append(
            "nothing failed. A short sample can break a bound but cannot prove one, and stop, "
            "clock_drift, clock_skew, store_outage and store_clock_step are not measured"
        )
    return Output(text, {"checks": [each._asdict() for each in found]}, 1 if failed else 0)


def _settings(store: LeaseStore, file: TimingFile | None) -> Iterator[Check]:
    if isinstance(store, SqliteStore):
        kind = _file_system(store.path)
        meaning = "SQLite's locks and the boot clock need a local disk"
        yield Check("file system", kind, _unless(kind.startswith(_SHARED_FILE_SYSTEMS)), meaning)
    if not isinstance(store, RemoteStore):
        return
    remarks = store.remarks()
    for setting, value, meaning, is_unsafe in remarks:
        yield Check(setting, value, _unless(is_unsafe), meaning)
    if not any(remark.is_unsafe for remark in remarks):
        yield from _limits(store, file)


def _limits(store: RemoteStore, file: TimingFile | None) -> Iterator[Check]:
    try:
        longest_ms, wait_ms = store.limits()
    except UnsafeStoreError as error:
        yield Check("max_lease", seconds(store.address.max_lease_ms), "failed", str(error))
        return
    lease_ms = _longest_lease_ms(file)
    meaning = "no lease may be longer, and grants wait this long after a restart"
    meaning += f"; the file's longest is {seconds(lease_ms)}" * bool(lease_ms)
    yield Check("max_lease", seconds(longest_ms), _unless(lease_ms > longest_ms), meaning)
    if wait_ms:
        meaning = "the store is new, or has restarted or lost data; see `leaseproof prepare --help`"
        yield Check("grants wait", f"up to {seconds(wait_ms)}", "note", meaning)
    if file and (file.heartbeat or file.turn_lock) and store.slack_ms:
        meaning = (
            "this store can be that late in ending a lease, so the takeover and recovery bounds "
            f'need store_slack = "{store.slack_ms:g}ms" or more in [assume]'
        )
        slack_ms = file.assume.store_slack
        yield Check("store_slack", seconds(slack_ms), _unless(slack_ms < store.slack_ms), meaning)


def _measured(store: LeaseStore, duration_ms: int, file: TimingFile | None) -> Iterator[Check]:
    if isinstance(store, RemoteStore):
        with scratch_namespace(store.address, "doctor", _LEASE_MS) as scratch:
            requests_ms, pauses_ms = _sample(scratch, duration_ms)
    else:
        requests_ms, pauses_ms = _sample(store, duration_ms)
    assume = file.assume if file else None
    yield _against("store_latency", requests_ms, assume.store_latency if assume else None)
    yield _against("pause", pauses_ms, assume.pause if assume else None)


def _against(name: str, times_ms: Sequence[float], assumed_ms: float | None) -> Check:
    found = f"worst {max(times_ms):.1f} ms"
    spread = f"the median of {len(times_ms)} is {statistics.median(times_ms):.1f} ms"
    if assumed_ms is None:
        return Check(name, found, "note", f"{spread}; no timing file gives a bound")
    meaning = f"{spread}; [assume] allows {seconds(assumed_ms)}"
    return Check(name, found, _unless(max(times_ms) > assumed_ms), meaning)


def _unless(failed: bool) -> Literal["ok", "failed"]:
    return "failed" if failed else "ok"


def _longest_lease_ms(file: TimingFile | None) -> int:
    leases = [file.heartbeat.lease] if file and file.heartbeat else []
    if file and file.supervisor:
        leases.append(file.supervisor.in_force()["lease"])
    return max(leases, default=0)


def _file_system(path: Path) -> str:
    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next((mounts[folder] for folder in path.parents if folder in mounts), "unknown")


def _sample(store: LeaseStore, duration_ms: int) -> tuple[list[float], list[float]]:
    """How long each request took and, side by side, how late each of this host's timers was."""
    requests_ms: list[float] = []
    pauses_ms: list[float] = []
    ended, end_ms = threading.Event(), now_ms() + duration_ms

    def set_timer() -> None:
        due_ms = now_ms() + _TIMER_MS

        def ring() -> None:
            pauses_ms.append(max(0, now_ms() - due_ms))
            set_timer() if now_ms() < end_ms else ended.set()

        TIMERS.schedule(ring, _TIMER_MS)

    def timed(request: Callable[..., object], *arguments: object) -> object:
        sent_ms = now_ms()
        reply = request(_OWN_NAME, *arguments)
        requests_ms.append(now_ms() - sent_ms)
        return reply

    set_timer()
    while not (ended.is_set() and requests_ms):
        lease_id = new_lease_id()
        token = timed(store.acquire, lease_id, _LEASE_MS)
        try:
            timed(store.renew, lease_id, token, _LEASE_MS)
        finally:
            timed(store.release, lease_id)
        time.sleep(_REST_S)
    return requests_ms, pauses_ms
