"""Holds a store's settings and what was measured against the timing file."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from leaseproof import LeaseStore, UnsafeStoreError
from leaseproof.ops.doctor.measure import Samples
from leaseproof.stores.remote.store import RemoteStore
from leaseproof.stores.sqlite import SqliteStore
from leaseproof.text import seconds
from leaseproof.timing.file.schema import TimingFile
from leaseproof.timing.supervisor import resolve_supervisor_timing

_SHARED_FILE_SYSTEMS = ("nfs", "cifs", "smb", "fuse.sshfs", "fuse.glusterfs", "ceph", "lustre")


class Check(NamedTuple):
    subject: str
    found: str
    status: Literal["ok", "note", "failed"]
    meaning: str


def settings(store: LeaseStore, file: TimingFile | None) -> Iterator[Check]:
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
        yield from _limits(store, _longest_lease_ms(file), file)


def _limits(store: RemoteStore, lease_ms: int, file: TimingFile | None) -> Iterator[Check]:
    try:
        longest_ms, wait_ms = store.limits()
    except UnsafeStoreError as error:
        yield Check("max_lease", seconds(store.address.max_lease_ms), "failed", str(error))
        return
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


def measured(samples: Samples, file: TimingFile | None) -> Iterator[Check]:
    assume = file.assume if file else None
    yield _against("store_latency", samples.requests_ms, assume.store_latency if assume else None)
    yield _against("pause", samples.pauses_ms, assume.pause if assume else None)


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
        leases.append(resolve_supervisor_timing(file.supervisor.timing()).lease_ms)
    return max(leases, default=0)


def _file_system(path: Path) -> str:
    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next((mounts[folder] for folder in path.parents if folder in mounts), "unknown")
