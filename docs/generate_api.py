"""Writes reference/api.md from the signatures and docstrings in the source."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

# A module's `__all__`, unless names are listed here.
PUBLIC: dict[str, list[str] | None] = {
    "leaseproof": None,
    "leaseproof_model": None,
    "leaseproof_proofs.testing": ["assert_safe", "assert_replays", "StoreConformance"],
    "leaseproof_proofs.binding": None,
    "leaseproof_proofs.audit": None,
    "leaseproof_proofs.export.tla": ["to_tla"],
}

# Members that only leaseproof uses, and classes that only it makes.
PLUMBING = {"add", "doubt", "host", "recorder", "statement", "transaction"}
MADE_FOR_YOU = {"Hold", "Lease", "Observer", "Report", "Turn"}

HEAD = """\
# Python API

<!-- Made by `python docs/generate_api.py`. To change an entry, edit its docstring. -->

Every public name, with its signature and docstring. Times are milliseconds. For examples, see the
[runtime guide](../guides/runtime.md) and the [modelling language](modelling.md).
"""

type Function = ast.FunctionDef | ast.AsyncFunctionDef
type Definition = tuple[ast.stmt, str]


@cache
def statements(module: str) -> list[ast.stmt]:
    spec = find_spec(module)
    assert spec and spec.origin
    return ast.parse(Path(spec.origin).read_text()).body


def definitions(body: list[ast.stmt]) -> dict[str, Definition]:
    """Each name that the statements define, with its docstring. An attribute's comes after it."""
    found: dict[str, Definition] = {}
    for node, following in pairwise([*body, ast.Pass()]):
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                found[name] = node, ast.get_docstring(node) or ""
            case ast.Assign([target]) | ast.AnnAssign(target) | ast.TypeAlias(target):
                match following:
                    case ast.Expr(ast.Constant(str(text))):
                        found[ast.unparse(target)] = node, inspect.cleandoc(text)
                    case _:
                        found[ast.unparse(target)] = node, ""
    return found


def lookup(module: str, name: str) -> tuple[str, Definition] | None:
    """Follows imports to the module of ours that defines the name."""
    if not module.startswith("leaseproof"):
        return None
    if found := definitions(statements(module)).get(name):
        return module, found
    for node in statements(module):
        if isinstance(node, ast.ImportFrom) and name in (each.name for each in node.names):
            return lookup(node.module or "", name)
    return None


def signature(name: str, function: Function) -> str:
    parameters = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(function.args)).replace("=", " = ")
    returns = ast.unparse(function.returns) if function.returns else "None"
    prefix = "async " if isinstance(function, ast.AsyncFunctionDef) else ""
    return f"{prefix}{name}({parameters})" + ("" if returns == "None" else f" -> {returns}")


def declaration(name: str, node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(decorator_list=[ast.Name("property")], returns=ast.expr() as kind):
            return f"{name}: {ast.unparse(kind)}"
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return signature(name, node)
        case ast.ClassDef(bases=bases):
            return f"class {name}({', '.join(map(ast.unparse, bases))})".removesuffix("()")
    return ast.unparse(node)


def members(module: str, cls: ast.ClassDef) -> dict[str, Definition]:
    """With those of its bases, and the documented attributes that `__init__` sets."""
    found: dict[str, Definition] = {}
    for base in cls.bases:
        match lookup(module, ast.unparse(base)):
            case origin, (ast.ClassDef() as parent, _):
                found |= members(origin, parent)
    for name, (node, text) in definitions(cls.body).items():
        if name == "__init__" and isinstance(node, ast.FunctionDef):
            found[name] = node, text
            for target, (_, meaning) in definitions(node.body).items():
                if meaning and (attribute := target.removeprefix("self.")).isidentifier():
                    found[attribute] = ast.Expr(ast.Name(attribute)), meaning
        else:
            found[name] = node, text
    return {name: found[name] for name in found if re.fullmatch(r"__init__|[A-Za-z]\w*", name)}


def entry(module: str, name: str) -> Iterator[str]:
    found = lookup(module, name)
    assert found, f"{module} does not define {name}"
    origin, (node, text) = found
    assert text, f"{origin}.{name} needs a docstring"
    yield from (f"### `{name}`", f"`{declaration(name, node)}`", prose(text))
    if isinstance(node, ast.ClassDef):
        items = []
        for member, (inner, meaning) in members(origin, node).items():
            if member in PLUMBING or (member == "__init__" and name in MADE_FOR_YOU):
                continue
            shown = declaration(name if member == "__init__" else member, inner)
            rest = textwrap.indent(prose(meaning), "  ").strip()
            items.append(f"- `{shown}`" + (f": {rest}" if rest else ""))
        yield "\n".join(items)


def prose(docstring: str) -> str:
    """An indented paragraph is code, which the tests of the manual must not take for an example."""
    return "\n\n".join(
        f"```text figure\n{textwrap.dedent(each)}\n```" if each.startswith("    ") else each
        for each in docstring.split("\n\n")
    )


def page() -> str:
    parts = [HEAD.rstrip()]
    for module, listed in PUBLIC.items():
        names = sorted(listed or import_module(module).__all__, key=str.casefold)
        parts.append(f"## Module `{module}`")
        parts += [part for name in names for part in entry(module, name) if part]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (Path(__file__).parent / "reference/api.md").write_text(page())
