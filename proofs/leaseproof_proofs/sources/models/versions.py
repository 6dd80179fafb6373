"""Reads a model as it is, or as it was at a git revision."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from leaseproof.errors import BadInputError
from leaseproof.timing.file.problems import TimingFileError
from leaseproof_model import ModelError
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.sources.models import MistakeError
from leaseproof_proofs.sources.models.instrumenting import is_users
from leaseproof_proofs.sources.models.loader import load_model
from leaseproof_proofs.sources.models.mistakes import located
from leaseproof_proofs.sources.models.subject import ModelSubject
from leaseproof_proofs.verify.goals import ProvedAndViolatedError
lazy from leaseproof_proofs.sources.history import check_out_folder, committed

_DISAGREE = (
    "is violated at these settings, yet its theorem goes through, so the proof saw another model "
    "than the search did. Look for code that tells a symbol from a number, as isinstance does; "
    "if there is none, this is a bug in leaseproof"
)


@contextlib.contextmanager
def read_model(
    path: Path, assignments: Sequence[str], budget: Budget, is_earlier: bool = False
) -> Iterator[ModelSubject]:
    with budget.enforced():
        own = load_model(path, assignments, is_earlier)
    with located(path):
        try:
            yield ModelSubject(own)
        except ProvedAndViolatedError as error:
            name = error.args[0].partition(".")[2]
            raise ModelError(f"{name} {_DISAGREE}", own.kind, name) from None


@contextlib.contextmanager
def committed_model(
    path: Path, ref: str, assignments: Sequence[str], budget: Budget
) -> Iterator[ModelSubject | None]:
    """With the modules beside it as they were then. None if the file is new."""
    if (content := committed(path, ref)) is None:
        yield None
        return
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, search_path, known = Path(name).resolve(), sys.path[:], set(sys.modules)
        check_out_folder(path, ref, folder)
        (folder / path.name).write_bytes(content)
        # Else it would import today's modules, where Python was started beside them.
        sys.path[:] = [x for x in search_path if Path(x).resolve() != path.resolve().parent]
        try:
            model = stack.enter_context(read_model(folder / path.name, assignments, budget, True))
        except MistakeError as error:
            where = f"{error.path.relative_to(folder, walk_up=True)}:{error.line}"
            raise BadInputError(f"at {ref}, {where}: {error.problem}") from None
        finally:
            sys.path[:] = search_path
        for module in filter(is_users, sys.modules.keys() - known):
            _require_unchanged(Path(sys.modules[module].__file__ or ""), ref)
        yield model


def _require_unchanged(file: Path, ref: str) -> None:
    """Else the old model would run on today's code, and no change to that could be seen."""
    with contextlib.suppress(TimingFileError):  # it is in no repository with that revision
        if committed(file, ref) not in (None, file.read_bytes()):
            raise BadInputError(
                f"the model imports {file}, which has changed since {ref}. Only modules in the "
                "model's folder are read as they were, so move the model or that module"
            )
