"""Several clients of the store at a URL, kept apart from its other users."""

import contextlib
from collections.abc import Iterator

import leaseproof
from leaseproof import LeaseStore
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.remote.connect import open_remote, scratch_namespace
from leaseproof.stores.remote.store import RemoteStore
from leaseproof_proofs.conformance.store.dialogue import CLIENTS, LONGEST_LEASE_MS


@contextlib.contextmanager
def clients_of(url: str) -> Iterator[list[LeaseStore]]:
    """A remote store gets a namespace of its own, which is erased afterwards."""
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(leaseproof.connect(url, lazy=True))
        if isinstance(first, MemoryStore):  # another would be another store
            yield [first] * CLIENTS
        elif isinstance(first, RemoteStore):  # it has not reached the server yet
            scratch = scratch_namespace(first.address, "conform", 2 * LONGEST_LEASE_MS)
            address = stack.enter_context(scratch).address
            clients = [stack.enter_context(open_remote(address)) for _ in range(CLIENTS)]
            for client in clients:
                client.open()
            yield [*clients]
        else:
            others = (stack.enter_context(leaseproof.connect(url)) for _ in range(CLIENTS - 1))
            yield [first, *others]
