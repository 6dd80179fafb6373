"""`leaseproof doctor`: do a store and this host bear out the timing file?"""

from argparse import ArgumentParser, Namespace

from leaseproof import ExecutionOwnershipError
from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import add_format, add_timing_file, milliseconds
from leaseproof.ops.cli.output import Output
from leaseproof.ops.doctor import checks
from leaseproof.ops.doctor.measure import measure
from leaseproof.ops.shared_store import add_store, open_shared
from leaseproof.text import table
from leaseproof.timing.file.reader import optional_file


def add_options(parser: ArgumentParser) -> None:
    add_store(parser)
    add_timing_file(parser)
    parser.add_argument(
        "--duration",
        type=milliseconds,
        default=2000,
        metavar="DURATION",
        help="how long to measure (default: 2s)",
    )
    add_format(parser)


def run(options: Namespace) -> Output:
    file = optional_file(options.file, options.profile)
    with open_shared(options.store, create=True, lazy=True) as store:
        found = list(checks.settings(store, file))
        if all(each.status != "failed" for each in found):
            try:
                found += checks.measured(measure(store, options.duration), file)
            except ExecutionOwnershipError as error:
                raise BadInputError(f"cannot measure the store: {error}") from None
    failed = [each.subject for each in found if each.status == "failed"]
    text = table([(each.status, each.subject, each.found, each.meaning) for each in found])
    if failed:
        text.append(f"failed: {', '.join(failed)}")
    else:
        text.append(
            "nothing failed. A short sample can break a bound but cannot prove one, and stop, "
            "clock_drift, clock_skew, store_outage and store_clock_step are not measured"
        )
    return Output(text, {"checks": [each._asdict() for each in found]}, 1 if failed else 0)
