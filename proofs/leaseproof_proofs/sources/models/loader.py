"""Loads a user's model from its file."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from leaseproof.errors import BadInputError
from leaseproof_model import Model, ModelError
from leaseproof_proofs.sources.models import MistakeError
from leaseproof_proofs.sources.models.design import OwnModel
from leaseproof_proofs.sources.models.mistakes import located
from leaseproof_proofs.sources.models.settings import chosen_values, settings_of
from leaseproof_proofs.sources.models.vetting import vet_file

_serial = itertools.count(1)
_neighbours: dict[Path, list[str]] = {}
"""By folder, the modules in it that a model has imported."""


def load_model(
    path: str | os.PathLike[str], assignments: Sequence[str] = (), is_earlier: bool = False
) -> OwnModel:
    """Runs the file, and takes its model with each `NAME=VALUE` set.

    Raises `MistakeError` for a mistake in the model, and `BadInputError` for one in a setting.
    """
    file = Path(path)
    for folder in _neighbours.keys() - {file.resolve().parent}:
        _set_aside(_neighbours.pop(folder))
    with located(file), _importing_beside(file):
        kind = _model_class(_run(file))
        settings = settings_of(kind)
        values = chosen_values(settings, assignments, is_earlier)
    return vetted(OwnModel(file, kind, settings, values))


def vetted(own: OwnModel) -> OwnModel:
    with located(own.path), _importing_beside(own.path):
        vet_file(own)
        own.claims()
    return own


def _run(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}") from None
    if b"\0" in source:
        raise MistakeError(path, 1, "it is not Python source in UTF-8")
    # A name of its own, so that a model in redis.py does not replace the library.
    module = ModuleType(f"{path.stem.replace('.', '_')}_model_{next(_serial)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    if "MODEL" in vars(module):
        module.MODEL  # noqa: B018  # resolves a lazy import
    return module


@contextlib.contextmanager
def _importing_beside(path: Path) -> Iterator[None]:
    """It must last through the vetting, which is when a lazy import takes place."""
    known, folder = set(sys.modules), path.resolve().parent
    sys.path.append(str(folder))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            del sys.path[-1 - sys.path[::-1].index(str(folder))]
        for name in sys.modules.keys() - known:
            top = folder / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or top)
            if file == top.with_suffix(".py") or (top.is_dir() and file.is_relative_to(top)):
                _neighbours.setdefault(folder, []).append(name)


def _set_aside(names: Sequence[str]) -> None:
    """Renames modules, so that a model elsewhere imports its own of the same names."""

    def rename_classes(owner: object, old: str, new: str) -> None:
        for each in list(vars(owner).values()):
            if isinstance(each, type) and each.__module__ == old:
                each.__module__ = new
                rename_classes(each, old, new)

    for name in names:
        if module := sys.modules.pop(name, None):
            module.__name__ = f"{name}_earlier_{next(_serial)}"
            sys.modules[module.__name__] = module
            rename_classes(module, name, module.__name__)


def _model_class(module: ModuleType) -> type[Model]:
    kinds = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Model)
    }
    if "MODEL" in vars(module):
        if "MODEL" not in kinds:
            raise ModelError("MODEL must be a subclass of Model, not an instance")
        return kinds["MODEL"]
    own = list(dict.fromkeys(k for k in kinds.values() if k.__module__ == module.__name__))
    leaves = [kind for kind in own if not any(kind in other.__mro__[1:] for other in own)]
    if not leaves:
        raise ModelError("it defines no subclass of leaseproof_model.Model")
    if len(leaves) > 1:
        names = " and ".join(kind.__name__ for kind in leaves)
        problem = f"it defines {names}; choose with a line such as MODEL = {leaves[0].__name__}"
        raise ModelError(problem, leaves[1])
    return leaves[0]
