"""The options of `leaseproof export`."""

from leaseproof_proofs.cli.options.common import (
    Commands,
    add_owners,
    add_set,
    command,
    milliseconds,
)


def add_commands(commands: Commands) -> None:
    summary = "write the models as TLA+ and the proof obligations as SMT-LIB"
    parser = command(commands, "export", summary, budgeted=True, searches=False)
    parser.add_argument("--to", choices=["tla", "smt-lib"], help="default: both")
    parser.add_argument(
        "-o", "--output", default="leaseproof-export", metavar="FOLDER", help="default: %(default)s"
    )
    parser.add_argument(
        "--property",
        action="append",
        default=[],
        metavar="ID",
        help="export only this property; may be repeated",
    )
    add_owners(parser)
    parser.add_argument(
        "--tick",
        type=milliseconds,
        metavar="DURATION",
        help="the unit of time in TLA+ (default: one that divides every timing)",
    )
    parser.add_argument(
        "--symmetry", dest="permute", action="store_true", help="have TLC permute like members"
    )
    add_set(parser)
