"""Opens a remote store, or a scratch namespace on its server. The driver loads only then."""

import contextlib
import secrets
from collections.abc import Iterator
from dataclasses import replace

from leaseproof.errors import StoreError
from leaseproof.stores.remote.address import Address
from leaseproof.stores.remote.store import Clock, RemoteStore
from leaseproof.system.timers import log


def open_remote(
    url: str | Address, *, create: bool = True, clock: Clock | None = None
) -> RemoteStore:
    """The store connects on its first use."""
    address = Address.parse(url) if isinstance(url, str) else url
    extra = "redis"
    try:
        if address.scheme.startswith("postgres"):
            extra = "postgres"
            from leaseproof.stores.remote.postgres import PostgresServer, PostgresStore

            return PostgresStore(PostgresServer, address, create=create, clock=clock)
        if address.scheme.startswith("etcd"):
            from leaseproof.stores.remote.etcd import EtcdServer

            return RemoteStore(EtcdServer, address, create=create, clock=clock)
        from leaseproof.stores.remote.redis import RedisServer

        return RemoteStore(RedisServer, address, create=create, clock=clock)
    except ImportError as error:
        raise StoreError(
            f"{address.scheme}:// needs its driver; install leaseproof with the extra [{extra}]"
        ) from error


@contextlib.contextmanager
def scratch_namespace(server: Address, purpose: str, max_lease_ms: int) -> Iterator[RemoteStore]:
    """To try a server out in. It is new, so its grants need not wait, and is erased afterwards.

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
