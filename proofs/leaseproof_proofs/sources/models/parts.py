"""A model's methods as text, so that two versions can be compared."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, ModuleType

from leaseproof_model import Model
from leaseproof_proofs.sources.models.instrumenting import is_users
from leaseproof_proofs.sources.models.mistakes import definitions

type _Scope = list[tuple[str, ast.stmt]]


def written_parts(kind: type[Model]) -> dict[str, str]:
    """Each method, with the helpers and constants that it names, and those that they name.

    Docstrings and defaults are left out: a default is a setting.
    """
    own = [each for each in kind.__mro__[::-1] if is_users(each.__module__)]
    bodies = (found[1].body for each in own if (found := definitions(each)))
    methods = {x.name: x for body in bodies for x in body if isinstance(x, ast.FunctionDef)}
    modules: dict[str, ModuleType] = {}
    for each in own:
        _add_with_imports(each.__module__, modules)
    scope = [named for module in modules.values() for named in _named_in(module)]
    return {name: "\n".join(sorted(_reached(node, scope, set()))) for name, node in methods.items()}


def _add_with_imports(name: str, modules: dict[str, ModuleType]) -> None:
    if name in modules or name not in sys.modules or not is_users(name):
        return
    modules[name] = sys.modules[name]
    for value in list(vars(modules[name]).values()):
        _add_with_imports(_home(value), modules)


def _home(value: object) -> str:
    """An earlier version's modules are renamed, which a function's `__module__` does not follow."""
    match value:
        case ModuleType():
            return value.__name__
        case FunctionType():
            return str(value.__globals__.get("__name__"))
    return (value if isinstance(value, type) else type(value)).__module__


def _named_in(module: ModuleType) -> Iterator[tuple[str, ast.stmt]]:
    """Its functions and methods, the assignments at its top level, and its plain constants."""
    for name, value in list(vars(module).items()):
        if type(value) in (bool, int, float, str) and not name.startswith("__"):
            yield name, ast.Expr(ast.Constant(value))
    file = Path(getattr(module, "__file__", None) or "")
    tree = ast.parse(file.read_bytes() if file.suffix == ".py" else "")
    yield from ((x.name, x) for x in ast.walk(tree) if isinstance(x, ast.FunctionDef))
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            names = (x for x in ast.walk(node) if isinstance(x, ast.Name))
            yield from ((x.id, node) for x in names if isinstance(x.ctx, ast.Store))


def _reached(node: ast.stmt, scope: _Scope, seen: set[str]) -> Iterator[str]:
    parts: list[ast.AST] = [node]
    if isinstance(node, ast.FunctionDef):
        parts = [*node.decorator_list, *node.body[ast.get_docstring(node) is not None :]]
    yield "\n".join(map(ast.unparse, parts))
    inside = [each for part in parts for each in ast.walk(part)]
    used = {x.id for x in inside if isinstance(x, ast.Name)}
    used |= {x.attr for x in inside if isinstance(x, ast.Attribute)}
    new = used - seen
    seen |= used
    for name, helper in scope:
        if name in new:
            yield from _reached(helper, scope, seen)
