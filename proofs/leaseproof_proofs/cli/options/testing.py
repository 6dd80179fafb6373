"""The commands that test running code against the models."""

from leaseproof_proofs.cli.options.common import (
    FILE_HELP,
    PROFILE_HELP,
    Commands,
    between,
    command,
)


def add_commands(commands: Commands) -> None:
    conform = command(
        commands, "conform", "test the real runtime against the model, on virtual time"
    )
    conform.add_argument("--runs", type=between(1, 10**9), default=200, metavar="N")
    conform.add_argument("--seed", type=between(0, 2**62), default=0, metavar="N")
    conform.add_argument(
        "--flaw", metavar="NAME", help="put a flaw into the runtime, to see the test fail"
    )
    conform.add_argument(
        "--store", metavar="URL", help="test this store instead, touching only keys of its own"
    )
    summary = "list the flaws that a design can have, or show how one goes wrong"
    flaws = command(commands, "flaws", summary, reads_file=False)
    flaws.add_argument("name", nargs="?", metavar="NAME")
    summary = "check event logs against the model and the assumed bounds"
    audit = command(commands, "audit", summary, reads_file=False)
    audit.add_argument("logs", nargs="+", metavar="LOG", help="JSON Lines; - is standard input")
    audit.add_argument("--file", metavar="FILE", help=FILE_HELP)
    audit.add_argument("--profile", metavar="NAME", help=PROFILE_HELP)
    summary = "inject real faults into real processes and a server of their own, and audit them"
    torture = command(commands, "torture", summary, reads_file=False)
    torture.add_argument(
        "--store",
        type=str.lower,
        choices=["sqlite", "postgresql", "redis", "etcd"],
        default="sqlite",
        help="the kind of server to start (default: %(default)s)",
    )
    torture.add_argument("--faults", type=between(1, 10**6), default=30, metavar="N")
    torture.add_argument("--seed", type=between(0, 2**62), default=0, metavar="N")
    torture.add_argument("--flaw", metavar="NAME", help="break the runtime, to see it caught")
    torture.add_argument("--keep", metavar="FOLDER", help="keep the logs there")
