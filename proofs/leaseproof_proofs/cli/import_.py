"""`leaseproof import`: another system's configuration as a timing file."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from leaseproof.ops.cli.options import add_format
from leaseproof.ops.cli.output import Output
from leaseproof.text import printable
from leaseproof_proofs.sources.importing.documents import read
from leaseproof_proofs.sources.importing.found import blaming
from leaseproof_proofs.sources.importing.importers import imported


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="YAML or JSON, read together; - is standard input"
    )
    add_format(parser)


def run(options: Namespace) -> Output:
    files: list[str] = options.files
    source = ", ".join("standard input" if file == "-" else Path(file).name for file in files)
    inputs = []
    for file in files:
        with blaming(file):
            inputs.append(read(file))
    with blaming(", ".join(files)):
        lines, result = imported(source, inputs)
    # Standard output is usually a file that nobody is watching.
    for each in [*(f"skipped {each}" for each in result.skipped), *result.warnings]:
        print(f"leaseproof import: {printable(each)}", file=sys.stderr)
    programs = [
        {
            "name": each.name,
            "section": each.section,
            "settings": [setting._asdict() for setting in each.settings],
            "notes": list(each.notes),
        }
        for each in result.found
    ]
    toml = "".join(f"{line}\n" for line in lines)
    asides = {"skipped": list(result.skipped), "warnings": list(result.warnings)}
    return Output(lines, {"toml": toml, "programs": programs, **asides})
