"""`leaseproof status`: the leases that are taken."""

from argparse import Namespace

from leaseproof import LeaseStatus
from leaseproof_model.claims import seconds
from leaseproof_proofs.cli.output import Output, table
from leaseproof_proofs.cli.shared_store import open_shared


def run(options: Namespace) -> Output:
    with open_shared(options.store) as store:
        holders = store.holders()
    rows = [("LEASE", "TOKEN", "HELD FOR", "EXPIRES IN", "HOLDER")]
    rows += [(name, *_cells(status)) for name, status in holders.items()]
    keys = ("token", "lease_id", "age_ms", "expires_in_ms")
    leases = [{"name": n, **{key: getattr(s, key) for key in keys}} for n, s in holders.items()]
    return Output(table(rows) if holders else ["no lease is taken"], {"leases": leases})


def _cells(status: LeaseStatus) -> tuple[str, str, str, str]:
    token, age = str(status.token), seconds(status.age_ms or 0)
    if status.lease_id is None:
        return token, age, "lapsed", "(a turn lock that awaits reconciling)"
    return token, age, seconds(status.expires_in_ms), status.lease_id
