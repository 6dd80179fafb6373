"""Where `loops` and `supervise` find the loops: a folder, and perhaps a shared store."""

import contextlib
import os
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

from leaseproof import LeaseStore
from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import add_format, add_timing_file
from leaseproof.ops.shared_store import open_shared
from leaseproof.stores.requests import Read


def add_loop_options(parser: ArgumentParser, file_option: str) -> None:
    root = parser.argument_default or os.environ.get("LEASEPROOF_ROOT") or ".leaseproof"
    where = "where the loops and leases are kept (default: $LEASEPROOF_ROOT, else .leaseproof)"
    parser.add_argument("--root", default=root, metavar="FOLDER", help=where)
    parser.add_argument(
        "--store",
        nargs="?",
        const=os.environ.get("LEASEPROOF_STORE", ""),
        metavar="URL",
        help="keep leases and stamps there, for several hosts; with no URL, in $LEASEPROOF_STORE",
    )
    add_timing_file(parser, file_option)
    add_format(parser)


def require_root(root: str) -> None:
    """A mistyped root must not look like one where all is well."""
    if not Path(root).is_dir():
        raise BadInputError(
            f"there is no folder {root}; give --root, or run `leaseproof loops add`"
        )


@contextlib.contextmanager
def open_if_given(
    url: str | None, timeout_ms: float, *, create: bool = False
) -> Iterator[LeaseStore | None]:
    if url == "":
        raise BadInputError("give --store a URL, or set LEASEPROOF_STORE")
    if url is None:
        yield None
        return
    with open_shared(url, create=create, lazy=True) as store:
        # A store that cannot be used is an error now, and a slow one gets the caller's timeout.
        store.host.drive(lambda: store.submit(Read("loop:", timeout_ms=timeout_ms)))
        yield store
