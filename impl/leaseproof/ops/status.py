"""`leaseproof status`: the leases that are taken."""

from argparse import ArgumentParser, Namespace

from leaseproof import LeaseStatus
from leaseproof.ops.cli.options import add_format
from leaseproof.ops.cli.output import Output
from leaseproof.ops.shared_store import add_store, open_shared
from leaseproof.text import seconds, table


def add_options(parser: ArgumentParser) -> None:
    add_store(parser)
    add_format(parser)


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
