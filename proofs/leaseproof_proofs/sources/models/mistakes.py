"""Turns what goes wrong in a user's model into their file and line."""

import ast
import contextlib
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

from leaseproof.errors import BadInputError
from leaseproof_model import ModelError, Record
from leaseproof_model.language import Disabled
from leaseproof_proofs.sources.models import MistakeError

SYMBOLS = (
    "a clock, a token or a timing in a theorem is a symbol that stands for many numbers, so it can "
    "only be added, compared, and multiplied by a whole number"
)
_NOT_THEIRS = {"leaseproof", "leaseproof_model", "leaseproof_proofs", "site-packages"}


@contextlib.contextmanager
def located(path: str | Path) -> Iterator[None]:
    """An error that is not the model's doing passes through. What the model prints goes to
    standard error, and if it exits, that is a mistake and not a verdict."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except BadInputError:
        raise
    except (Exception, SystemExit, Disabled) as error:
        if (place := _place(error, Path(path))) is None:
            raise
        raise MistakeError(*place, _problem(error)) from None


def _problem(error: BaseException) -> str:
    match error:
        case ModelError():
            return str(error)
        case SyntaxError():
            return f"{type(error).__name__}: {error.msg}"
        case SystemExit():
            return 'the model exits; put a script under `if __name__ == "__main__":`'
        case Disabled():
            return "require() belongs in an action"
        case AttributeError(name="_frame" | "_model", obj=Record()):
            return "a field has no value yet in __init__ or `when`; test it with require()"
        case TypeError() | AttributeError() if "Symbol" in str(error):
            return f"{SYMBOLS} ({type(error).__name__}: {error})"
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _place(error: BaseException, path: Path) -> tuple[Path, int] | None:
    if isinstance(error, SyntaxError) and error.filename and _is_theirs(error.filename, path):
        return Path(error.filename), error.lineno or 1
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if _is_theirs(frame.f_code.co_filename, path):
            return Path(frame.f_code.co_filename), line
    if isinstance(error, ModelError):
        return (error.owner and place_of(error.owner, error.name)) or (path, 1)
    return None


def _is_theirs(name: str, path: Path) -> bool:
    """The model's file, and the modules beside it."""
    file, folder = Path(name).resolve(), path.resolve().parent
    if file == path.resolve():
        return True
    beside = file.is_file() and file.is_relative_to(folder)
    in_library = file.is_relative_to(Path(ast.__file__).resolve().parent)
    return beside and not in_library and _NOT_THEIRS.isdisjoint(file.relative_to(folder).parts)


def definitions(kind: type) -> tuple[Path, ast.ClassDef] | None:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        nodes = ast.walk(ast.parse(Path(file or "").read_bytes()))
        found = [n for n in nodes if isinstance(n, ast.ClassDef) and n.name == kind.__name__]
        return (Path(file or ""), found[-1]) if found else None
    return None


def place_of(
    kind: type, name: str | None = None, parameters: Iterable[str] = ()
) -> tuple[Path, int] | None:
    """Where one of a method's parameters is, or else that field or method, or else its class."""
    own = (base for base in kind.__mro__ if not base.__module__.startswith("leaseproof_model."))
    home = next((base for base in own if base is not object and name in vars(base)), kind)
    if (found := definitions(home)) is None:
        return None
    path, node = found
    own_node = [node, *(each for each in node.body if name and name == defined_name(each))][-1]
    lines = {x.arg: x.lineno for x in ast.walk(own_node) if isinstance(x, ast.arg)}
    return path, next((lines[each] for each in parameters if each in lines), own_node.lineno)


def defined_name(statement: ast.stmt) -> str | None:
    match statement:
        case ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None
