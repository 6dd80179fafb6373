"""Ways to break the runtime on any store, to show that a run can fail."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any
from unittest import mock

from leaseproof import LeaseStore
from leaseproof.stores.remote import decisions
from leaseproof.stores.requests import Acquire, Renew, Request, Write
from leaseproof_proofs.conformance.flawed_runtime import RUNTIME_FLAWS, flawed_runtime

_Rewrite = Callable[[Request[Any], dict[str, Future[Any]]], Request[Any]]


def _short_lease(request: Request[Any], _: dict[str, Future[Any]]) -> Request[Any]:
    """The store is asked for less time than the holder counts on."""
    if isinstance(request, Acquire | Renew):
        return dataclasses.replace(request, lease_ms=request.lease_ms // 3)
    return request


def _unfenced_write(request: Request[Any], acquires: dict[str, Future[Any]]) -> Request[Any]:
    """A write goes out with the process's newest token, whichever it was given."""
    acquire = acquires.get(request.name)
    if isinstance(request, Write) and acquire and acquire.done():
        with contextlib.suppress(Exception):
            return dataclasses.replace(request, token=acquire.result())
    return request


def _patient_renewal(request: Request[Any], _: dict[str, Future[Any]]) -> Request[Any]:
    """The store's own timeout would otherwise stand in for the missing watchdog."""
    if isinstance(request, Renew):
        return dataclasses.replace(request, timeout_ms=request.lease_ms * 2)
    return request


_REWRITES: dict[str, _Rewrite] = {
    "no-watchdog": _patient_renewal,
    "short-lease": _short_lease,
    "unfenced-write": _unfenced_write,
}


def flaws_for(store: str) -> list[str]:
    on_any_store = [*_REWRITES, "silent-renewer", "release-before-stop"]
    return on_any_store if store == "sqlite" else [*on_any_store, "store-forgets"]


@contextlib.contextmanager
def flawed(flaw: str | None, store: LeaseStore) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if flaw == "store-forgets":  # it grants at once after losing its data
            stack.enter_context(mock.patch.object(decisions, "wait_ms", lambda *_: 0))
        elif flaw in RUNTIME_FLAWS:
            stack.enter_context(flawed_runtime(flaw))
        if flaw in _REWRITES:
            stack.enter_context(_rewriting(store, _REWRITES[flaw]))
        yield


def _rewriting(store: LeaseStore, rewrite: _Rewrite) -> contextlib.AbstractContextManager[object]:
    submit = store.submit
    acquires: dict[str, Future[Any]] = {}

    def submit_rewritten(request: Request[Any]) -> Future[Any]:
        reply = submit(rewrite(request, acquires))
        if isinstance(request, Acquire):
            acquires[request.name] = reply
        return reply

    return mock.patch.object(store, "submit", submit_rewritten)
