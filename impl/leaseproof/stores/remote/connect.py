"""From a remote store's URL to its driver, which loads only now."""

from collections.abc import Callable

from leaseproof.errors import StoreError
from leaseproof.stores.remote.address import Address
from leaseproof.stores.remote.store import RemoteStore


def open_remote(
    url: str | Address, *, create: bool = True, clock: Callable[[], float] | None = None
) -> RemoteStore:
    """The store connects on its first use."""
    address = Address.parse(url) if isinstance(url, str) else url
    extra = "redis"
    try:
        if address.scheme.startswith("postgres"):
            extra = "postgres"
            from leaseproof.stores.remote.postgres import PostgresStore

            return PostgresStore(address, create=create, clock=clock)
        if address.scheme.startswith("etcd"):
            from leaseproof.stores.remote.etcd import EtcdServer

            return RemoteStore(EtcdServer, address, create=create, clock=clock)
        from leaseproof.stores.remote.redis import RedisServer

        return RemoteStore(RedisServer, address, create=create, clock=clock)
    except ImportError as error:
        raise StoreError(
            f"{address.scheme}:// needs its driver; install leaseproof with the extra [{extra}]"
        ) from error
