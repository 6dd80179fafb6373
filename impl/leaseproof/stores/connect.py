"""From a URL to a store."""

import re
from pathlib import Path
from urllib.parse import unquote
lazy from importlib.metadata import entry_points

from leaseproof.errors import StoreError
from leaseproof.passwords import refuse_password
from leaseproof.stores.base import LeaseStore
from leaseproof.stores.memory import MemoryStore
from leaseproof.system.threads import beyond_signals
lazy from leaseproof.stores.remote.connect import open_remote
lazy from leaseproof.stores.sqlite import SqliteStore

_FORMS = "use sqlite:///path.db, postgresql://host/db, redis://host, etcd://host or memory://"
_REMOTE = re.compile(r"postgres(ql)?(\+\w+)?|(redis|valkey)(s|\+unix)?|etcds?")


def connect(
    url: str = "sqlite:///leases.db", *, create: bool = True, lazy: bool = False
) -> LeaseStore:
    """Open the store at a URL. If it is not there and `create` is true, make it.

    The schemes are `sqlite`, `postgresql`, `redis`, `etcd` and `memory`. Each `memory://` is a new,
    empty store.

    A server is reached now or, if `lazy`, on first use. One that cannot be used raises
    `StoreError`, and one that cannot promise one owner at a time raises `UnsafeStoreError`.
    """
    # Errors never repeat the URL: it may hold a password.
    parts = re.fullmatch(r"([a-z][a-z0-9+.-]*)://(.*)", url.strip(), re.IGNORECASE | re.DOTALL)
    if not parts:
        raise ValueError(f"a store's URL needs a scheme; {_FORMS}")
    scheme, rest = parts[1].lower(), parts[2]
    if scheme == "memory":
        if rest.strip("/"):
            raise ValueError("memory:// takes no name; share the store object instead")
        return MemoryStore()
    if scheme == "sqlite":
        return beyond_signals(lambda: _sqlite(rest, create))
    if not _REMOTE.fullmatch(scheme):
        return _third_party(scheme, url.strip())
    store = beyond_signals(lambda: open_remote(url, create=create))
    if not lazy:
        store.open()
    return store


def _sqlite(rest: str, create: bool) -> LeaseStore:
    if not rest.startswith("/") or rest in ("/", "/:memory:") or "?" in rest:
        raise ValueError(
            "a SQLite URL has three slashes, a file and no options; "
            "use sqlite:///relative/path.db or sqlite:////absolute/path.db"
        )
    path = Path(refuse_password("a SQLite file's path", unquote(rest[1:]))).expanduser()
    if not (create or path.exists()):
        raise StoreError(f"there is no lease store at {path}")
    return SqliteStore(path)


def _third_party(scheme: str, url: str) -> LeaseStore:
    for entry in entry_points(group="leaseproof.stores", name=scheme):
        store: LeaseStore = entry.load()(url)
        return store
    raise ValueError(f"there is no store for {scheme}://; {_FORMS}")
