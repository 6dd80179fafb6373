"""The store that a command's `--store` names."""

import os
from argparse import ArgumentParser

import leaseproof
from leaseproof.errors import BadInputError
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.requests import valid_name


def add_store(parser: ArgumentParser) -> None:
    store = os.environ.get("LEASEPROOF_STORE") or None
    where = "postgresql://, redis://, etcd:// or sqlite:// (default: $LEASEPROOF_STORE)"
    parser.add_argument("--store", default=store, required=not store, metavar="URL", help=where)


def open_shared(
    url: str, lease: str | None = None, *, create: bool = False, lazy: bool = False
) -> leaseproof.LeaseStore:
    try:
        if lease is not None:
            valid_name(lease)
        store = leaseproof.connect(url, create=create, lazy=lazy)
    except ValueError as error:
        raise BadInputError(str(error)) from None
    if isinstance(store, MemoryStore):
        raise BadInputError("memory:// is shared with no other process, so it would exclude nobody")
    return store
