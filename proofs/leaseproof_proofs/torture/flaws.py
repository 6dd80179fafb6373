"""Ways to break the runtime on any store, to show that a run can fail."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import Any
from unittest import mock

from leaseproof import LeaseStore
from leaseproof.stores.remote import decisions
from leaseproof.stores.requests import Acquire, Renew, Request, Write
from leaseproof_proofs.conformance.flawed_runtime import RUNTIME_FLAWS, flawed_runtime

_OF_REQUESTS = ("no-watchdog", "short-lease", "unfenced-write")


def flaws_for(store: str) -> list[str]:
    on_any_store = [*_OF_REQUESTS, "silent-renewer", "release-before-stop"]
    return on_any_store if store == "sqlite" else [*on_any_store, "store-forgets"]


@contextlib.contextmanager
def flawed(flaw: str | None, store: LeaseStore) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if flaw == "store-forgets":  # it grants at once after losing its data
            stack.enter_context(mock.patch.object(decisions, "wait_ms", lambda *_: 0))
        elif flaw in RUNTIME_FLAWS:
            stack.enter_context(flawed_runtime(flaw))
        if flaw in _OF_REQUESTS:
            stack.enter_context(_rewriting(store, flaw))
        yield


def _rewriting(store: LeaseStore, flaw: str) -> contextlib.AbstractContextManager[object]:
    submit = store.submit
    acquires: dict[str, Future[Any]] = {}

    def submit_rewritten(request: Request[Any]) -> Future[Any]:
        match flaw, request:
            case "no-watchdog", Renew() as renew:
                # The store's own timeout would otherwise stand in for the missing watchdog.
                request = replace(renew, timeout_ms=renew.lease_ms * 2)
            case "short-lease", (Acquire() | Renew()) as asked:
                # The store is asked for less time than the holder counts on.
                request = replace(asked, lease_ms=asked.lease_ms // 3)
            case "unfenced-write", Write() as write:
                # It goes out with the process's newest token, if that has been granted.
                with contextlib.suppress(Exception):
                    request = replace(write, token=acquires[write.name].result(timeout=0))
        reply = submit(request)
        if isinstance(request, Acquire):
            acquires[request.name] = reply
        return reply

    return mock.patch.object(store, "submit", submit_rewritten)
