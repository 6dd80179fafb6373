"""`leaseproof doctor`: do a store and this host bear out the timing file?"""

from argparse import Namespace

from leaseproof import ExecutionOwnershipError
from leaseproof_proofs.cli.output import BadInputError, Output, table
from leaseproof_proofs.cli.shared_store import open_shared
from leaseproof_proofs.doctor import checks
from leaseproof_proofs.doctor.measure import measure, place_to_measure
from leaseproof_proofs.sources.designs import optional_file


def run(options: Namespace) -> Output:
    file = optional_file(options.file, options.profile)
    with open_shared(options.store, create=True, lazy=True) as store:
        found = list(checks.settings(store, file))
        if all(each.status != "failed" for each in found):
            with place_to_measure(store) as place:
                try:
                    found += checks.measured(measure(place, options.duration), file)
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
