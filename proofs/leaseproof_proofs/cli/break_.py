"""`leaseproof break`: ends one grant of a lease, without letting a rival in early."""

from argparse import Namespace

from leaseproof_model.claims import seconds
from leaseproof_proofs.cli.output import Output
from leaseproof_proofs.cli.shared_store import open_shared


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
