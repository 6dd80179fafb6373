"""The options of `leaseproof import`."""

from leaseproof_proofs.cli.options.common import (
    Commands,
    command,
)


def add_commands(commands: Commands) -> None:
    summary = "print a timing file for a Kubernetes manifest or a Patroni configuration"
    parser = command(commands, "import", summary, reads_file=False)
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="YAML or JSON, read together; - is standard input"
    )
