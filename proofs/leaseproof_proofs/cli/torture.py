"""`leaseproof torture`: do real processes and a real server keep the promises under faults?"""

import contextlib
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import add_format, between
from leaseproof.ops.cli.output import Output
from leaseproof.text import table
from leaseproof_proofs.cli import progress
from leaseproof_proofs.servers import MissingProgramError
from leaseproof_proofs.torture.audited import add_audit
from leaseproof_proofs.torture.flaws import flaws_for
from leaseproof_proofs.torture.judge import Findings, judge
from leaseproof_proofs.torture.run import torture

_MOST_SHOWN = 10


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--store",
        type=str.lower,
        choices=["sqlite", "postgresql", "redis", "etcd"],
        default="sqlite",
        help="the kind of server to start (default: %(default)s)",
    )
    parser.add_argument("--faults", type=between(1, 10**6), default=30, metavar="N")
    parser.add_argument("--seed", type=between(0, 2**62), default=0, metavar="N")
    parser.add_argument("--flaw", metavar="NAME", help="break the runtime, to see it caught")
    parser.add_argument("--keep", metavar="FOLDER", help="keep the logs there")
    add_format(parser)


def run(options: Namespace) -> Output:
    if options.flaw is not None and options.flaw not in (flaws := flaws_for(options.store)):
        raise BadInputError(f"--flaw must be one of {', '.join(flaws)} for {options.store}")
    started = time.monotonic()
    bar = progress.bar(total=options.faults, unit="fault")
    with _folder(options.keep) as folder, bar:
        try:
            history = torture(
                options.store, options.faults, options.seed, options.flaw, folder, bar.update
            )
        except MissingProgramError as error:
            raise BadInputError(str(error)) from None
        found = judge(history, options.faults)
        add_audit(found, folder)
    if options.flaw and not found.violations:
        found.doubts.append(f"the flaw {options.flaw} was not caught; raise --faults")
    seconds = round(time.monotonic() - started, 1)
    flaw = f", with the flaw {options.flaw}" if options.flaw else ""
    title = f"{options.store}, seed {options.seed}{flaw}: {found.holds:,} holds in {seconds:.0f} s"
    return Output.of_verdict(
        found.verdict,
        [title, "", *_counts(found), "", *_conclusion(found, options.keep)],
        store=options.store,
        seed=options.seed,
        flaw=options.flaw,
        seconds=seconds,
        **asdict(found),
    )


@contextlib.contextmanager
def _folder(keep: str | None) -> Iterator[Path]:
    if keep is None:
        with tempfile.TemporaryDirectory(prefix="leaseproof-") as made:
            yield Path(made)
        return
    folder = Path(keep).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise BadInputError(f"{keep} is not empty; give --keep a new folder")
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise BadInputError(f"cannot write in {keep}: {error.strerror}") from None
    yield folder


def _counts(found: Findings) -> list[str]:
    faults = [
        (k, f"{n.injected:,}", f"{n.hit_a_holder:,}") for k, n in sorted(found.faults.items())
    ]
    frozen = found.frozen_told_in_time + found.frozen_told_late
    results = {
        "overlaps within the assumptions": f"{found.overlaps_within:,}",
        "work past its lease within them": f"{found.overruns_within:,}",
        "overlaps beyond them": f"{found.overlaps_beyond:,}",
        "early takeovers after a kill": f"{found.early_takeovers:,}",
        "tokens out of order": f"{found.tokens_out_of_order:,}",
        "stale writes accepted": f"{found.stale_writes_accepted:,} of {found.stale_writes_tried:,}",
        "told before expiry, store frozen": f"{found.frozen_told_in_time:,} of {frozen:,}",
        "violations in the audit": f"{found.audit_violations:,} in {found.events_audited:,} events",
    }
    return [
        *table([("fault", "injected", "hit a holder"), *faults]),
        "",
        *table([*results.items()]),
    ]


def _conclusion(found: Findings, keep: str | None) -> list[str]:
    if found.verdict == "safe":
        return ["safe: no promise was broken in this run"]
    reasons = found.violations or found.doubts
    lines = [f"{found.verdict}: {reason}" for reason in reasons[:_MOST_SHOWN]]
    if len(reasons) > _MOST_SHOWN:
        lines.append(f"and {len(reasons) - _MOST_SHOWN:,} more")
    return [*lines, f"the logs are in {keep}" if keep else "--keep FOLDER keeps the logs"]
