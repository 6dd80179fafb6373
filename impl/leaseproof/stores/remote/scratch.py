"""A namespace to try a server out in, apart from its other users."""

import contextlib
import secrets
from collections.abc import Iterator
from dataclasses import replace

from leaseproof.errors import StoreError
from leaseproof.stores.remote.address import Address
from leaseproof.stores.remote.connect import open_remote
from leaseproof.stores.remote.store import RemoteStore
from leaseproof.system.timers import log


@contextlib.contextmanager
def scratch_namespace(server: Address, purpose: str, max_lease_ms: int) -> Iterator[RemoteStore]:
    """It is new, so its grants need not wait, and it is erased afterwards.

    More clients can join it through the store's `address`.
    """
    namespace = f"{purpose}-{secrets.token_hex(8)}"
    with open_remote(replace(server, namespace=namespace, max_lease_ms=max_lease_ms)) as store:
        store.declare_new()
        try:
            yield store
        finally:
            try:
                store.erase()
            except StoreError as error:
                log.warning("could not remove the namespace %s: %s", namespace, error)
