"""The store that a command's `--store` names."""

import leaseproof
from leaseproof.stores.memory import MemoryStore
from leaseproof.stores.requests import valid_name
from leaseproof_proofs.commands.output import BadInputError


def open_shared(
    url: str, lease: str | None = None, *, create: bool = False
) -> leaseproof.LeaseStore:
    try:
        if lease is not None:
            valid_name(lease)
        store = leaseproof.connect(url, create=create)
    except ValueError as error:
        raise BadInputError(str(error)) from None
    if isinstance(store, MemoryStore):
        raise BadInputError("memory:// is shared with no other process, so it would exclude nobody")
    return store
