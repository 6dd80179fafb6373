"""The store that a command's `--store` names."""

import contextlib

import leaseproof
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.requests import valid_name
from leaseproof_proofs.commands.output import BadInputError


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


def open_if_given(
    url: str | None, *, create: bool = False
) -> contextlib.AbstractContextManager[leaseproof.LeaseStore | None]:
    if url == "":
        raise BadInputError("give --store a URL, or set LEASEPROOF_STORE")
    return contextlib.nullcontext() if url is None else open_shared(url, create=create)
