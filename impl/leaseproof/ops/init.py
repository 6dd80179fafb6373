"""`leaseproof init`: writes a commented timing file."""

from argparse import ArgumentParser, Namespace
from importlib import resources
from pathlib import Path

from leaseproof.ops.cli.options import add_format
from leaseproof.ops.cli.output import Output
from leaseproof.timing.file.problems import fault
from leaseproof.timing.file.reader import DEFAULT_PATH, PYPROJECT, pyproject_has_settings


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help=f"default: {DEFAULT_PATH}")
    add_format(parser)


def run(options: Namespace) -> Output:
    path = Path(options.file or DEFAULT_PATH)
    if options.file is None and pyproject_has_settings():
        raise fault(PYPROJECT, "it has [tool.leaseproof] already", "use that, or give a path")
    template = resources.read_text("leaseproof.ops", "starter.toml")
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.write(template)
    except FileExistsError:
        raise fault(path, "it already exists, and is unchanged", "give another path") from None
    except OSError as error:
        raise fault(path, f"it cannot be written: {error.strerror}", "give another path") from None
    text = [f"wrote {path}", "Put your own figures under [assume], then run `leaseproof check`."]
    return Output(text, {"file": str(path)})
