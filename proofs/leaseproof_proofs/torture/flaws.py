"""Ways to break the runtime on any store, to show that a run can fail."""

import contextlib
import dataclasses
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any
from unittest import mock

from leaseproof import LeaseStore
from leaseproof.stores.remote import judge
from leaseproof.stores.requests import Acquire, Renew, Request, Write
from leaseproof_proofs.conformance.flawed_runtime import flawed_runtime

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


_REWRITES: dict[str, _Rewrite] = {"short-lease": _short_lease, "unfenced-write": _unfenced_write}


def flaws_for(store: str) -> list[str]:
    on_any_store = ["no-watchdog", "silent-renewer", "release-before-stop", *_REWRITES]
    return on_any_store if store == "sqlite" else [*on_any_store, "store-forgets"]


def flawed(flaw: str | None, store: LeaseStore) -> contextlib.AbstractContextManager[object]:
    if flaw is None:
        return contextlib.nullcontext()
    if flaw == "store-forgets":  # it grants at once after losing its data
        return mock.patch.object(judge, "wait_ms", lambda *_: 0)
    if flaw not in _REWRITES:
        return flawed_runtime(flaw)
    submit, rewrite = store.submit, _REWRITES[flaw]
    acquires: dict[str, Future[Any]] = {}

    def submit_rewritten(request: Request[Any]) -> Future[Any]:
        reply = submit(rewrite(request, acquires))
        if isinstance(request, Acquire):
            acquires[request.name] = reply
        return reply

    return mock.patch.object(store, "submit", submit_rewritten)
