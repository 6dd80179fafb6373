"""Each reply of a store to random requests, at the edges of every span and across reboots."""

import contextlib
import dataclasses
from dataclasses import dataclass
from typing import Any

from leaseproof import ExecutionOwnershipError, LeaseStatus, LeaseStore
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.requests import (
    Acquire,
    Break,
    Read,
    Release,
    Renew,
    Request,
    Revoke,
    Transact,
    WhileLocked,
    Write,
)
from leaseproof_proofs.conformance.trial import Trial

_REQUESTS = 25
_MEMORY_RUNS_A_SQLITE_RUN = 20


@dataclass
class _Span:
    began_ms: float
    length_ms: int

    def covers(self, now: float) -> bool:
        return 0 <= now - self.began_ms < self.length_ms

    def may_last(self, now: float) -> bool:
        """A span from an earlier boot has run for at least the uptime."""
        return self.covers(now) or now < min(self.began_ms, self.length_ms)


@dataclass
class _Grant:
    request: Acquire
    at_ms: float
    lease: _Span


class _Promise:
    """What a store must say. A refusal is its code."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.grant: _Grant | None = None
        self.reservation: tuple[str | None, _Span] | None = None
        self.token = 0
        self.value: str | None = None
        self.last_acts = 0

    def holder(self) -> str | None:
        grant = self.grant
        return grant.request.lease_id if grant and grant.lease.covers(self._trial.now) else None

    def is_kept(self) -> bool:
        grant = self.grant
        keep = grant and _Span(grant.lease.began_ms, grant.request.keep_ms)
        return bool(keep and keep.may_last(self._trial.now))

    def status(self) -> LeaseStatus:
        grant, now = self.grant, self._trial.now
        if not (grant and (self.holder() or self.is_kept())):
            return LeaseStatus(None, self.token, 0, self.value, None)
        left_ms = grant.lease.began_ms + grant.lease.length_ms - now if self.holder() else 0
        age_ms = now if now < grant.at_ms else now - grant.at_ms
        return LeaseStatus(self.holder(), self.token, left_ms, self.value, age_ms)

    def reply(self, request: Request[Any]) -> object:
        match request:
            case Acquire():
                return self._acquire(request)
            case Release():
                return self._release(request)
            case Renew() if (request.lease_id, request.token) == (self.holder(), self.token):
                assert self.grant
                self.grant.lease = _Span(self._trial.now, request.lease_ms)
                return None
            case Write() if self.holder() and request.token == self.token:
                self.value = request.value
                return None
            case Transact() if self.holder() and request.token == self.token:
                return None
            case Renew() | Write() | Transact():
                if self.holder() or request.token < self.token:
                    return "STALE_EXECUTION_OWNER"
                return "LEASE_EXPIRED" if self.grant else "LEASE_NOT_FOUND"
            case Break() if self.grant and request.token == self.token:
                freed = self.grant.request.breakable if self.holder() else self.is_kept()
                self.grant = None if freed else self.grant
                return freed
            case Revoke() if request.token == self.token and self.holder() in ("a", "b"):
                assert self.grant
                self.grant.request = dataclasses.replace(self.grant.request, lease_id="(revoked)")
                self.token += 1
                return True
            case Break() | Revoke():
                return False
            case WhileLocked() if request.act is _fail:
                return "the act failed"
        return self.status()

    def _acquire(self, request: Acquire) -> object:
        now = self._trial.now
        if self.grant and self.holder() == request.lease_id:
            self.grant.lease = _Span(now, request.lease_ms)
            return self.token
        party, reserved = self.reservation or (None, _Span(0, 0))
        if self.holder() or self.is_kept() or (reserved.may_last(now) and party != request.party):
            return "MISSION_OWNED"
        self.grant, self.reservation = _Grant(request, now, _Span(now, request.lease_ms)), None
        self.token += 1
        return self.token

    def _release(self, request: Release) -> bool:
        if not (self.grant and self.grant.request.lease_id == request.lease_id):
            return False
        freed = bool(self.holder()) or self.is_kept()
        if self.holder():
            self.last_acts += request.last_act is not None
            self.reservation = request.reserve_for, _Span(self._trial.now, request.reserve_ms)
        self.grant = None
        return freed


def run(trial: Trial) -> None:
    on_disk = trial.one_in(_MEMORY_RUNS_A_SQLITE_RUN)
    store = trial.place.open_store(trial.clock) if on_disk else MemoryStore(trial.clock)
    promise, last_acts = _Promise(trial), list[None]()
    trial.now = trial.pick(0, 20)
    with contextlib.closing(store):
        for _ in range(_REQUESTS):
            request = _any_request(trial, promise.token, last_acts)
            trial.note(repr(request))
            trial.expect("the reply", _ask(store, request), promise.reply(request))
            trial.expect("the status", store.read(trial.seed), promise.status())
            trial.expect("last acts", len(last_acts), promise.last_acts)
            trial.now = trial.pick(0, 1, 3) if trial.one_in(12) else trial.now + trial.pick(0, 1, 2)


def _any_request(trial: Trial, token: int, last_acts: list[None]) -> Request[Any]:
    pick, name = trial.pick, trial.seed
    lease_id, lease_ms, token = pick("a", "b"), pick(1, 3, 5), token + pick(-1, 0, 0, 0, 1)
    party = pick(None, "p", "q")
    acquire = Acquire(name, lease_id, lease_ms, pick(0, 0, 2, 7), pick(False, True), party)
    release = Release(name, lease_id, pick(None, lambda: last_acts.append(None)), party, pick(0, 4))
    requests: list[Request[Any]] = [
        *[acquire] * 3,
        *[release] * 2,
        Renew(name, lease_id, token, lease_ms),
        pick(*[Write(name, token, f"value {len(trial.story)}")] * 2, Transact(name, token, ())),
        pick(Break(name, token), Break(name, token), Revoke(name, token)),
        pick(Read(name), WhileLocked(name, lambda status: status), WhileLocked(name, _fail)),
    ]
    return pick(*requests)


def _fail(_: LeaseStatus) -> LeaseStatus:
    raise LookupError("the act failed")


def _ask(store: LeaseStore, request: Request[Any]) -> object:
    reply = store.submit(request)
    error = reply.exception()
    if isinstance(error, ExecutionOwnershipError):
        return error.code
    return str(error) if error else reply.result()
