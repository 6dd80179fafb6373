"""`leaseproof diff`: what a change to the timing file does, and whether it is a regression."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import add_profile, milliseconds
from leaseproof.ops.cli.output import Output
from leaseproof.text import printable
from leaseproof.timing.file.schema import TimingFile
from leaseproof_proofs.cli.shared_options import add_budget, add_ci_formats, refuse_models
from leaseproof_proofs.reports.changes import diff_entries, diff_json
from leaseproof_proofs.reports.entries import Entry
from leaseproof_proofs.sources.timing_file import (
    NOTHING,
    Source,
    counterpart,
    earlier_profiles,
    every_source,
)
from leaseproof_proofs.tuning.diff import diff
from leaseproof_proofs.verify.checker import checker_for


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="OLD NEW, or one FILE with --base")
    parser.add_argument("--base", metavar="GIT_REF", help="compare with the file at this revision")
    add_profile(parser)
    add_ci_formats(parser)
    parser.add_argument(
        "--tolerance",
        type=milliseconds,
        default=0,
        metavar="DURATION",
        help="how much a safety margin may shrink (default: not at all)",
    )
    add_budget(parser)


def run(options: Namespace) -> Output:
    refuse_models(*options.files)
    pairs = list(_pairs(options))
    with checker_for(options) as checker:
        diffs = [(new, diff(old, new.file, checker, options.tolerance)) for old, new in pairs]
    entries = [entry for source, each in diffs for entry in diff_entries(each, source)]
    regressed = any(each.regressed for _, each in diffs)
    undecided = any(each.undecided for _, each in diffs)
    verdict = "violated" if regressed else "unknown" if undecided else "safe"
    summary = {"violated": "a regression", "unknown": "unknown", "safe": "no regression"}[verdict]
    findings = [p.new for _, each in diffs for p in each.properties if p.new]
    if verdict == "safe" and any(finding.verdict == "violated" for finding in findings):
        summary += ", but the file is still violated: see `leaseproof check`"
    if all(old is NOTHING for old, _ in pairs):
        summary += " (there was no earlier timing to compare with)"
    if any(finding.verdict == "violated" for _, each in diffs for _, finding in each.rollout):
        summary += ": old and new settings are not safe side by side"
    # `suggest` looks at the new timings alone, so it cannot repair a rollout.
    if any(p.regression for _, each in diffs for p in each.properties):
        words = ["--old", options.files[0]] if options.base is None else ["--base", options.base]
        command = shlex.join(["leaseproof", "suggest", str(pairs[0][1].path), *words])
        summary += f". For timings that keep the margins, run: {printable(command)}"
    parts: dict[str, list[Any]] = {}
    for source, each in diffs:
        for key, items in diff_json(each, source.profile).items():
            parts.setdefault(key, []).extend(items)
    path = str(pairs[0][1].path)
    text = [*_text(entries), f"{printable(path)}: {summary}"]
    output = Output.of_verdict(verdict, text, file=path, regression=regressed, **parts)
    return output._replace(entries=lambda: entries)


def _pairs(options: Namespace) -> Iterator[tuple[TimingFile, Source]]:
    if len(options.files) not in ((0, 1) if options.base is not None else (2,)):
        raise BadInputError("give either OLD NEW, or --base GIT_REF [FILE]")
    sources = every_source(options.files[-1] if options.files else None, options.profile)
    path = sources[0].path
    old = earlier_profiles(
        path, options.base, None if options.base is not None else options.files[0]
    )
    for source in sources:
        if source.profile is None and None not in old:  # it now stands for each old profile
            yield from ((each, Source(path, name, source.file)) for name, each in old.items())
        else:
            yield counterpart(old, source.profile), source
    names = {source.profile for source in sources}
    if options.profile is None and None not in names:
        gone = (name for name in old if name is not None and name not in names)
        yield from ((old[name], Source(path, name, NOTHING)) for name in gone)


def _text(entries: list[Entry]) -> Iterator[str]:
    for index, entry in enumerate(entries):
        if not index or entry.group != entries[index - 1].group:
            yield printable(entry.group)
        yield f"  {entry.name}: {entry.summary}"
        if entry.detail and entry.status in ("failed", "unknown"):
            yield from (f"  {line}".rstrip() for line in [*entry.detail[1:], ""])
