"""`leaseproof prepare`: sets up a store, and can declare it new."""

from argparse import ArgumentParser, Namespace

from leaseproof.ops.cli.options import add_format
from leaseproof.ops.cli.output import Output
from leaseproof.ops.shared_store import add_store, open_shared
from leaseproof.stores.remote.store import RemoteStore
from leaseproof.text import seconds


def add_options(parser: ArgumentParser) -> None:
    add_store(parser)
    parser.add_argument(
        "--new",
        action="store_true",
        help="it has never been used, so grants need not wait; run this once, by hand",
    )
    add_format(parser)


def run(options: Namespace) -> Output:
    with open_shared(options.store, create=True, lazy=True) as store:
        if not isinstance(store, RemoteStore):
            return Output(["ready"], {"max_lease_ms": None, "wait_ms": 0})
        store.prepare(is_new=options.new)
        longest_ms, wait_ms = store.limits()
    text = f"ready for leases of up to {seconds(longest_ms)}"
    if wait_ms:
        text += f"; grants begin in {seconds(wait_ms)}, or at once with --new if it was never used"
    return Output([text], {"max_lease_ms": longest_ms, "wait_ms": wait_ms})
