"""The protocols that a timing file can describe.

Each module here is named as its section, and has a subclass of `Protocol` as `PROTOCOL`. It is
imported only for a file that has the section.
"""

import functools
import importlib

lazy from leaseproof_proofs.sources.protocol import Protocol


@functools.cache
def protocol_of(section: str) -> type[Protocol]:
    found: type[Protocol] = importlib.import_module(f"{__name__}.{section}").PROTOCOL
    return found
