"""Several clients of the store at a URL, kept apart from its other users."""

import contextlib
import secrets
from collections.abc import Iterator
from urllib.parse import unquote

import leaseproof
from leaseproof import LeaseStore
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.remote.connect import open_remote
from leaseproof.stores.remote.store import RemoteStore
from leaseproof_proofs.conformance.store_suite.machine import CLIENTS
from leaseproof_proofs.conformance.store_suite.run import LONGEST_LEASE_MS


@contextlib.contextmanager
def clients_of(url: str) -> Iterator[list[LeaseStore]]:
    """A remote store gets a namespace of its own, which is erased afterwards."""
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(leaseproof.connect(url, lazy=True))
        if isinstance(first, RemoteStore):  # it has not reached the server yet
            url = in_new_namespace(url)
            first = stack.enter_context(open_remote(url))
            first.declare_new()
            stack.callback(first.erase)
        if isinstance(first, MemoryStore):  # another would be another store
            yield [first] * CLIENTS
        else:
            others = (stack.enter_context(leaseproof.connect(url)) for _ in range(CLIENTS - 1))
            yield [first, *others]


def in_new_namespace(url: str) -> str:
    base, _, query = url.strip().partition("?")
    ours = {
        "namespace": f"conform-{secrets.token_hex(8)}",
        "max_lease": f"{2 * LONGEST_LEASE_MS}ms",
    }
    kept = [each for each in query.split("&") if each and _key(each) not in ours]
    return f"{base}?{'&'.join([*kept, *map('='.join, ours.items())])}"


def _key(option: str) -> str:
    return unquote(option.partition("=")[0]).strip().lower().replace("-", "_")
