"""`leaseproof suggest`: safe timings with the least store traffic, as TOML."""

import math
import textwrap
from argparse import ArgumentParser, Namespace

from leaseproof.ops.cli.options import add_format, add_timing_file
from leaseproof.ops.cli.output import Output
from leaseproof.timing.file.schema import TimingFile
from leaseproof_model.claims import seconds
from leaseproof_proofs.cli.shared_options import add_budget, refuse_models
from leaseproof_proofs.reports.findings import finding_json, finding_text, headline
from leaseproof_proofs.reports.notes import time_label
from leaseproof_proofs.sources.designs import design_of
from leaseproof_proofs.sources.protocol import Margins
from leaseproof_proofs.sources.sections import protocol_of
from leaseproof_proofs.sources.timing_file import NOTHING, counterpart, earlier_profiles, one_source
from leaseproof_proofs.tuning.diff import with_old_assumptions
from leaseproof_proofs.tuning.limits import worst_times
from leaseproof_proofs.tuning.nearest import meets_all
from leaseproof_proofs.tuning.settings import (
    as_tables,
    as_written,
    changed,
    values,
    with_consequences,
)
from leaseproof_proofs.tuning.suggest import (
    ConflictError,
    margins_of,
    suggest,
    todays_bounds,
)
from leaseproof_proofs.verify.checker import checker_for
from leaseproof_proofs.verify.judging import overall

_HOUR_MS = 3_600_000
_FINE = "it meets its conditions. `leaseproof limits` shows its room."
_STUCK = "no one setting is enough, and for this section only one is moved."
_NO_HEADROOM = (
    "It has only the slack that rounding leaves, so build your headroom into [assume], or keep "
    "the committed file's safety margins with --base HEAD."
)


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_format(parser)
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--base", metavar="GIT_REF", help="keep this revision's safety margins")
    earlier.add_argument("--old", metavar="FILE", help="keep this file's safety margins")
    add_budget(parser)


def run(options: Namespace) -> Output:
    refuse_models(options.file)
    source = one_source(options.file, options.profile)
    old = NOTHING
    if options.base is not None or options.old is not None:
        old = counterpart(earlier_profiles(source.path, options.base, options.old), source.profile)
    before = todays_bounds(old)
    bounds = {key: max(ms, before.get(key, 0)) for key, ms in todays_bounds(source.file).items()}
    required = changed(source.file, bounds)
    margins = _margins_to_keep(old, source.file)
    ours = [name for name in required.protocols() if protocol_of(name).has_runtime]
    others = [name for name in required.protocols() if name not in ours]
    try:
        # Today's bounds are those of the runtime's sections, so they bind no other.
        changes = suggest(required, ours, margins) | suggest(source.file, others, margins)
    except ConflictError as conflict:
        implied = [name for name in conflict.requirements if name in bounds]
        text = [f"no safe timing: {conflict}"]
        text += [f"({name} is not in the file, so it is today's bound)" for name in implied]
        found = {"requirements": list(conflict.requirements), "explanation": str(conflict)}
        return Output.of_verdict("violated", _comments(*text), settings=None, conflict=found)
    changes = with_consequences(source.file, changes)
    file = changed(required, changes)
    touched = {setting.partition(".")[0] for setting in changes}
    left_alone = [name for name in others if name not in touched]
    stuck = [name for name in left_alone if not meets_all(source.file, [name], margins)]
    asides = [
        f"[{name}] is left as it is: {_STUCK if name in stuck else _FINE}" for name in left_alone
    ]
    with checker_for(options) as checker:
        bounded = dict.fromkeys(ours, file) | dict.fromkeys(others, changed(source.file, changes))
        findings = checker.verify(design_of(each, name) for name, each in bounded.items())
    verdict = overall(finding.verdict for finding in findings)
    properties = [finding_json(finding, source.profile) for finding in findings]
    if verdict != "safe" or (
        stuck and margins
    ):  # timings that were not shown to be safe are not offered
        doubts = (f for f in findings if f.verdict not in ("proved", "holds"))
        text = ["no timing was shown to be safe", *(x for f in doubts for x in finding_text(f))]
        lines = [*(f"# {line}" for line in text), *_comments(*asides)]
        return Output.of_verdict(
            "unknown",
            lines,
            settings=None,
            conflict=None,
            properties=properties,
            left_alone=left_alone,
        )
    whole = {**_stated(source.file), **changes}
    text = _comments(
        "Checked safe." + " Put this in place of the same sections." * bool(changes),
        "It keeps the earlier file's safety margins."
        if old.protocols()
        else _NO_HEADROOM * bool(changes),
        *asides,
        *(f"{f.claim.id}: {headline(f)}" for f in findings if f.slack_ms),
        *(
            f"{time_label(n)}: {seconds(ms)}"
            for n, ms in worst_times(file).items()
            if ms < math.inf
        ),
        *_traffic(source.file, file),
    )
    text += ["", *as_tables(whole, source.table_for)]
    settings = {setting: as_written(setting, value) for setting, value in whole.items()}
    return Output.of_verdict(
        "safe", text, settings=settings, conflict=None, properties=properties, left_alone=left_alone
    )


def _margins_to_keep(old: TimingFile, new: TimingFile) -> Margins:
    """As `diff` will judge them: a weakened assumption buys no margin."""
    kept, stated, unmasked = (
        margins_of(old),
        margins_of(new),
        margins_of(with_old_assumptions(old, new)),
    )
    bought = {name: stated[name] - ms for name, ms in unmasked.items() if ms > -math.inf}
    return {name: max(0, ms + max(0, bought.get(name, 0))) for name, ms in kept.items()}


def _stated(file: TimingFile) -> dict[str, object]:
    """So that pasting loses nothing that the sections say today."""
    return {
        f"{name}.{key}": value
        for name, section in file.protocols().items()
        for key, value in section
        if key in section.stated
    }


def _traffic(old: TimingFile, new: TimingFile) -> list[str]:
    kinds = {"heartbeat.interval": "renewals", "supervisor.interval": "beats"}
    return [
        f"{kind} an hour: {_HOUR_MS / values(new)[setting]:,.0f}, "
        f"against {_HOUR_MS / values(old)[setting]:,.0f} today"
        for setting, kind in kinds.items()
        if setting in values(new)
    ]


def _comments(*paragraphs: str) -> list[str]:
    return [f"# {line}" for each in paragraphs for line in textwrap.wrap(each, 96)]
