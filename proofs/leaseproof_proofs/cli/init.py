"""`leaseproof init`: writes a commented timing file."""

from argparse import Namespace
from pathlib import Path

from leaseproof.timing.file.problems import Problem, TimingFileError
from leaseproof.timing.file.reader import DEFAULT_PATH, PYPROJECT, pyproject_has_settings
from leaseproof_proofs.cli.output import Output
from leaseproof_proofs.sources.designs import packaged


def run(options: Namespace) -> Output:
    path = Path(options.file or DEFAULT_PATH)
    if options.file is None and pyproject_has_settings():
        problem = Problem("", "it has [tool.leaseproof] already", "use that, or give a path")
        raise TimingFileError(PYPROJECT, [problem])
    template = packaged("starter.toml").read_text("utf-8")
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.write(template)
    except FileExistsError:
        problem = Problem("", "it already exists, and is unchanged", "give another path")
        raise TimingFileError(path, [problem]) from None
    except OSError as error:
        problem = Problem("", f"it cannot be written: {error.strerror}", "give another path")
        raise TimingFileError(path, [problem]) from None
    text = [f"wrote {path}", "Put your own figures under [assume], then run `leaseproof check`."]
    return Output(text, {"file": str(path)})
