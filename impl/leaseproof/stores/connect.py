"""From a URL to a store."""

import re
from pathlib import Path
from urllib.parse import unquote

from leaseproof.errors import StoreError
from leaseproof.stores.base import LeaseStore
from leaseproof.stores.memory import MemoryStore

_FORMS = "use sqlite:///relative/path.db, sqlite:////absolute/path.db or memory://"


def connect(url: str = "sqlite:///leases.db", *, create: bool = True) -> LeaseStore:
    """Open a store, and make it if it is not there and `create` is true.

    Each `memory://` is a new, empty one.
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
    if scheme != "sqlite":
        raise ValueError(f"there is no store for {scheme}://; {_FORMS}")
    if not rest.startswith("/") or rest in ("/", "/:memory:") or "?" in rest:
        raise ValueError(f"a SQLite URL has three slashes, a file and no options; {_FORMS}")
    from leaseproof.stores.sqlite import SqliteStore  # drivers load only when they are used

    path = Path(unquote(rest[1:])).expanduser()
    if not (create or path.exists()):
        raise StoreError(f"there is no lease store at {path}")
    return SqliteStore(path)
