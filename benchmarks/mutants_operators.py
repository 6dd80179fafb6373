"""Every small change to a module's logic, one at a time. The wording of messages is left alone."""

import ast
import copy
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

_SWAPS: dict[type[ast.AST], tuple[type[ast.AST], ...]] = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.FloorDiv,),
    ast.FloorDiv: (ast.Mult,),
}
_DELETABLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return, ast.Raise, ast.Assert)
_LONGEST_QUOTE = 100


class Mutant(NamedTuple):
    file: str
    line: int
    name: str
    """It has no line number, so that it outlasts edits elsewhere in the file."""
    source: str


class _Site(NamedTuple):
    node: ast.AST
    parents: tuple[ast.AST, ...]
    field: str
    position: int | None

    def put(self, node: ast.AST) -> None:
        if self.position is None:
            setattr(self.parents[-1], self.field, node)
        else:
            getattr(self.parents[-1], self.field)[self.position] = node


def mutants_of(file: str, source: str) -> Iterator[Mutant]:
    tree, names = ast.parse(source), Counter[str]()
    for site in list(_sites(tree, ())):
        scopes = [p.name for p in site.parents if isinstance(p, ast.ClassDef | ast.FunctionDef)]
        # A constant alone does not say which one it is.
        quoted = site.parents[-1] if isinstance(site.node, ast.Constant) else None
        for replacement in _replacements(site):
            before = _quote(quoted or site.node)
            site.put(replacement)
            after, mutated = _quote(quoted or replacement), ast.unparse(tree)
            site.put(site.node)
            name = f"{' '.join([file, '.'.join(scopes)]).strip()}: {before} => {after}"
            names[name] += 1
            name += f" ({names[name]})" if names[name] > 1 else ""
            yield Mutant(file, getattr(site.node, "lineno", 0), name, mutated)


def _quote(node: ast.AST) -> str:
    text = ast.unparse(node)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def _sites(parent: ast.AST, above: tuple[ast.AST, ...]) -> Iterator[_Site]:
    parents = (*above, parent)
    for field, value in ast.iter_fields(parent):
        children = enumerate(value) if isinstance(value, list) else [(None, value)]
        for position, child in children:
            if isinstance(child, ast.AST) and field not in ("annotation", "returns"):
                yield _Site(child, parents, field, position)
                if not isinstance(child, ast.JoinedStr):
                    yield from _sites(child, parents)


def _replacements(site: _Site) -> Iterator[ast.AST]:
    node = site.node
    if site.field in ("test", "ifs", "guard") and not isinstance(site.parents[-1], ast.Assert):
        yield from (ast.Constant(True), ast.Constant(False))
    in_function = any(isinstance(parent, ast.FunctionDef) for parent in site.parents)
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if in_function and isinstance(node, _DELETABLE) and not is_docstring:
        yield ast.Pass()
    match node:
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                for swap in _SWAPS[type(op)]:
                    yield _changed(node, ops=[*ops[:index], swap(), *ops[index + 1 :]])
        case ast.BoolOp(op=operator) | ast.BinOp(op=operator) | ast.AugAssign(op=operator):
            yield from (_changed(node, op=swap()) for swap in _SWAPS.get(type(operator), ()))
        case ast.UnaryOp(op=ast.Not() | ast.USub(), operand=operand):
            yield operand
        case ast.Call(func=ast.Name(id="min" | "max" as name)):
            yield _changed(node, func=ast.Name("max" if name == "min" else "min", ast.Load()))
        case ast.Constant(value=bool(flag)) | ast.MatchSingleton(value=bool(flag)):
            yield _changed(node, value=not flag)
        case ast.Constant(value=int(number)):
            yield from (_changed(node, value=number + step) for step in (1, -1))


def _changed(node: ast.AST, **fields: Any) -> ast.AST:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed
