"""`leaseproof limits`: how far each setting and assumption can move before a property fails."""

import math
from argparse import ArgumentParser, Namespace

from leaseproof.ops.cli.options import add_format, add_timing_file
from leaseproof.ops.cli.output import Output
from leaseproof_model.claims import seconds
from leaseproof_proofs.cli.shared_options import add_budget, add_set, is_model
from leaseproof_proofs.reports.limits import limit_json, limit_line, matters
from leaseproof_proofs.reports.notes import figures_json, notes_json, notes_text
from leaseproof_proofs.sources.designs import designs, figures
from leaseproof_proofs.sources.timing_file import one_source
from leaseproof_proofs.tuning.limits import Limit, contains, limits, worst_times
from leaseproof_proofs.verify.checker import checker_for
lazy from leaseproof_proofs.cli import own_model


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_set(parser)
    add_format(parser)
    add_budget(parser)


def run(options: Namespace) -> Output:
    if is_model(options):
        return own_model.limits(options)
    source = one_source(options.file, options.profile)
    with checker_for(options) as checker:
        found = limits(source.file, checker)
    text, verdicts = [], set()
    for claim in (claim for design in designs(source.file).values() for claim in design.claims()):
        own = [limit for limit in found if limit.property == claim.id]
        holds = all(contains(limit) for limit in own if limit.unit == "ms")
        guesswork = claim.guesswork(violated=not holds)
        known = all(limit.confirmed for limit in own) and not (claim.vacuous or guesswork)
        verdicts.add("unknown" if not known else "safe" if holds else "violated")
        lines = [limit_line(limit) for limit in own if matters(limit)]
        doubt = claim.vacuous or (guesswork and f"unknown: {guesswork}")
        text += [f"{claim.id}: {_heading(holds, bool(lines), doubt)}", *lines, ""]
    times = worst_times(source.file)
    text += notes_text(source.file, with_figures=False)
    text += [f"{each.meaning}: {seconds(each.ms)}" for each in figures(source.file)]
    verdict = min(verdicts, key=["violated", "unknown", "safe"].index)
    confirmed = all(limit.confirmed for limit in found)
    text.append(
        f"{source.label}: {verdict}. Each range moves one setting, as an edit of the file would. "
        + ("The search has been to each edge and just past it." if confirmed else _SPENT)
    )
    return Output.of_verdict(
        verdict,
        text,
        file=str(source.path),
        profile=source.profile,
        limits=_json(found, durations=True),
        other_limits=_json(found, durations=False),
        no_value_helps=[
            {"property": x.property, "setting": x.setting} for x in found if not x.range
        ],
        worst_ms={name: ms if math.isfinite(ms) else None for name, ms in times.items()},
        figures=figures_json(source.file, source.profile),
        notes=notes_json(source.file, source.profile),
    )


_SPENT = "Not every edge was confirmed; a longer --timeout may help."


def _heading(holds: bool, has_limits: bool, doubt: str | None) -> str:
    if doubt:
        return doubt
    if holds:
        return "holds while" if has_limits else "holds at every valid timing"
    return "is violated, and would hold with" if has_limits else "is violated; no one setting helps"


def _json(found: list[Limit], *, durations: bool) -> list[dict[str, object]]:
    return [limit_json(x) for x in found if x.range and (x.unit == "ms") == durations]
