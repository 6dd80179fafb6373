"""`leaseproof import`: another system's configuration as a timing file."""

import sys
from argparse import Namespace
from pathlib import Path

from leaseproof_proofs.commands.output import BadInputError, Output, printable
from leaseproof_proofs.importing.documents import read_text
from leaseproof_proofs.importing.found import UnimportableError
from leaseproof_proofs.importing.importers import imported


def run(options: Namespace) -> Output:
    source = "standard input" if options.file == "-" else Path(options.file).name
    try:
        lines, result = imported(source, read_text(options.file))
    except UnimportableError as error:
        raise BadInputError(f"{printable(options.file)}: {printable(str(error))}") from None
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
