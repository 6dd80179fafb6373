"""`leaseproof break`: ends one grant of a lease, without letting a rival in early."""

from argparse import ArgumentParser, Namespace

from leaseproof.ops.cli.options import add_format, between
from leaseproof.ops.cli.output import Output
from leaseproof.ops.shared_store import add_store, open_shared
from leaseproof.text import seconds


def add_options(parser: ArgumentParser) -> None:
    add_store(parser)
    parser.add_argument("--lease", required=True, metavar="NAME")
    parser.add_argument("--token", type=between(1, 2**63 - 1), required=True, metavar="N")
    add_format(parser)


def run(options: Namespace) -> Output:
    with open_shared(options.store, options.lease) as store:
        broken = store.revoke(options.lease, options.token)
        left_ms = store.read(options.lease).expires_in_ms
    text = f"token {options.token} does not hold {options.lease!r}, so nothing was changed"
    if broken:
        text = (
            f"token {options.token} can no longer renew or write. Its holder stops at its next "
            f"renewal, and the lease expires in {seconds(left_ms)}"
        )
    return Output([text], {"broken": broken, "expires_in_ms": left_ms}, 0 if broken else 1)
