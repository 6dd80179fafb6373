"""`leaseproof flaws`: the flaws that a lease design can have, and how each goes wrong."""

import difflib
import json
from argparse import ArgumentParser, Namespace

from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import add_format
from leaseproof.ops.cli.output import EXIT_CODES, Output
from leaseproof_proofs.conformance import replayed
from leaseproof_proofs.reports.findings import finding_json, finding_text
from leaseproof_proofs.reports.lines import wrapped
from leaseproof_proofs.sources.flaws import KnownFlaw, known_flaws
from leaseproof_proofs.verify.checker import Checker


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME")
    add_format(parser)


def run(options: Namespace) -> Output:
    flaws = known_flaws()
    if options.name is None:
        text = [line for flaw in flaws.values() for line in _summary(flaw)]
        text += ["", "`leaseproof flaws NAME` shows the timeline."]
        return Output(text, {"flaws": [_json(flaw) for flaw in flaws.values()]})
    name = options.name.strip().lower().replace("_", "-")
    if name not in flaws:
        close = difflib.get_close_matches(name, flaws, n=1)
        hint = f"did you mean {close[0]}?" if close else "`leaseproof flaws` lists them"
        raise BadInputError(f"there is no flaw {options.name!r}; {hint}")
    flaw = flaws[name]
    checker = Checker(replays=replayed)
    [finding] = map(checker.measured, checker.judge([flaw.case()]))
    settings = [
        f"{section}.{key} = {json.dumps(value)}"
        for section, keys in flaw.changes().items()
        for key, value in keys.items()
    ]
    text = [*_summary(flaw), *wrapped("shown at", f"examples/safe.toml with {', '.join(settings)}")]
    # The violation is what was asked for, so it is no failure.
    return Output(
        [*text, "", *finding_text(finding)],
        {**_json(flaw), "verdict": finding.verdict, "properties": [finding_json(finding)]},
        0 if finding.verdict == "violated" else EXIT_CODES["unknown"],
    )


def _summary(flaw: KnownFlaw) -> list[str]:
    switch = "" if flaw.switch else " (needs no switch)"
    return [f"{flaw.name}{switch}: breaks {flaw.breaks}", *wrapped("", flaw.story)]


def _json(flaw: KnownFlaw) -> dict[str, object]:
    keys = ("name", "section", "breaks", "story", "switch")
    return {key: getattr(flaw, key) for key in keys}
