"""Whether a proof about a few members of a user's model speaks for any number of them.

The traced rules show whether members are alike at one size, and the search's symmetry uses just
that. They cannot show it for a size that was not traced: a model may single out "client 50". So the
count must reach nothing but `Record.named`, and no code may look at a family or at a name.
"""

import ast
import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from types import CodeType, FrameType
from typing import Any

from leaseproof_model import Model, Premises, Record
from leaseproof_model.semantics import tracing
from leaseproof_model.semantics.layout import methods
from leaseproof_proofs.smt.obligations import Obligations
from leaseproof_proofs.sources.models.instrumenting import Sources

_ENGINE = ("leaseproof_model", "leaseproof_proofs")


def size_is_free(
    kind: type[Model],
    count: str,
    families: Collection[str],
    build: Callable[[type[Model], int], Model],
    premises: Premises,
) -> bool:
    """`build` makes a model of the given class, with the given value for `count`."""
    inits = [vars(base)["__init__"] for base in kind.__mro__[:-1] if "__init__" in vars(base)]
    watch = _Watch()
    watched = watch.model_class(kind, families)
    goals = [name for name, mark, _ in methods(kind) if mark.role in ("invariant", "lemma")]
    try:
        made = dict(_families_made(inits, count))
        if made.keys() != set(families) or not any(made.values()):
            return False
        layout = Obligations(
            lambda size: watch.members(build(watched, size), families), goals, premises
        ).layout
        for call in layout.calls("condition"):
            tracing.cases(layout, call, True)
        return not watch.tripped
    except Exception:  # whatever cannot be followed gets no theorem beyond its own size
        return False


class _UnalikeError(Exception):
    """Something other than the size of a family may depend on the count."""


def _families_made(inits: list[Any], count: str | None) -> Iterator[tuple[str, bool]]:
    """Each family that the first `__init__` makes, and whether `count` is its size."""
    init = _definition(inits[0].__code__)
    uses = {n for n in ast.walk(init) if isinstance(n, ast.Name) and n.id == count}
    for node in ast.walk(init):
        match node:
            case ast.Assign(
                [ast.Attribute(attr=family)], ast.Call(function, [names])
            ) | ast.AnnAssign(ast.Attribute(attr=family), _, ast.Call(function, [names])) if (
                isinstance(function, ast.Attribute) and function.attr == "named"
            ):
                size = _size_of(names)
                yield family, size in uses
                uses -= {size}
            case ast.Call(func=ast.Attribute(ast.Call(ast.Name("super")), "__init__")) if inits[1:]:
                keywords = {each.arg or "": each.value for each in node.keywords}
                bound = inspect.signature(inits[1]).bind(None, *node.args, **keywords).arguments
                passed = next(
                    (k for k, v in bound.items() if isinstance(v, ast.Name) and v in uses), None
                )
                uses -= {bound[passed]} if passed else set()
                yield from _families_made(inits[1:], passed)
    if uses:
        raise _UnalikeError


def _size_of(names: ast.expr) -> ast.expr | None:
    """The `x` of `NAME for n in range(x)`, if working out a name can do nothing else."""
    if not isinstance(names, ast.GeneratorExp | ast.ListComp):
        return None
    for node in ast.walk(names.elt):
        is_call = isinstance(node, ast.Call) and ast.unparse(node.func) not in ("str", "chr")
        if is_call or isinstance(node, ast.NamedExpr):
            return None
    match names.generators:
        case [ast.comprehension(ast.Name(), ast.Call(ast.Name("range"), arguments), [])]:
            match arguments:
                case [size] | [ast.Constant(1), ast.BinOp(size, ast.Add(), ast.Constant(1))]:
                    return size
    return None


def _definition(code: CodeType) -> ast.FunctionDef:
    definition = Sources([code.co_filename]).definition(code)
    if definition is None or definition.name != code.co_name:  # as for a lambda on its line
        raise _UnalikeError
    return definition


class _Watch:
    """Notes a look at a family or at a name. An exception would not do: a model could catch it."""

    def __init__(self) -> None:
        self._saw_family = False
        self._name_readers: set[tuple[CodeType, int, bool]] = set()
        self._kinds: dict[type, type] = {}

    @property
    def tripped(self) -> bool:
        return self._saw_family or not all(
            is_outermost and _returns_phrase(code, line)
            for code, line, is_outermost in self._name_readers
        )

    def model_class(self, kind: type[Model], families: Collection[str]) -> type[Model]:
        def watched(name: str) -> property:
            def read(model: Model) -> object:
                self._saw_family = True
                return vars(model)[name]

            return property(read, lambda model, family: vars(model).update({name: family}))

        return _subclass(kind, {name: watched(name) for name in families})

    def members(self, model: Model, families: Collection[str]) -> Model:
        def name(member: Record) -> object:
            self._note_reader(sys._getframe(1))
            return vars(member)["_name"]

        for member in (each for family in families for each in vars(model)[family]):
            kind = type(member)
            is_made_by_them = any(
                not vars(base).keys().isdisjoint({"__init__", "__new__", "named", "__eq__"})
                for base in kind.__mro__[:-1]
                if base is not Record
            )
            if is_made_by_them or vars(member).keys() != {"_name"}:
                raise _UnalikeError
            if kind not in self._kinds:
                spies = {"_name": property(name), "__repr__": name, "__str__": name}
                self._kinds[kind] = _subclass(kind, spies)
            object.__setattr__(member, "__class__", self._kinds[kind])
        return model

    def _note_reader(self, frame: FrameType) -> None:
        if not _is_engine(frame):
            is_outermost = frame.f_back is not None and _is_engine(frame.f_back)
            self._name_readers.add((frame.f_code, frame.f_lineno, is_outermost))


def _subclass[R: Record](kind: type[R], attributes: dict[str, Any]) -> type[R]:
    return type(kind.__name__, (kind,), {"__module__": kind.__module__, **attributes})


def _is_engine(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in _ENGINE


def _returns_phrase(code: CodeType, line: int) -> bool:
    """A name in the phrase that an action returns goes only to timelines."""
    nodes = ast.walk(_definition(code))
    here = [n for n in nodes if isinstance(n, ast.stmt) and n.lineno <= line <= (n.end_lineno or 0)]
    last = here[-1]
    is_alone = all(each is last or each.lineno < last.lineno for each in here)
    return is_alone and isinstance(last, ast.Return) and _is_phrase(last.value)


def _is_phrase(node: ast.expr | None) -> bool:
    if isinstance(node, ast.IfExp):  # the choice of a phrase changes no field, unless it calls
        calls = any(isinstance(each, ast.Call) for each in ast.walk(node.test))
        return not calls and _is_phrase(node.body) and _is_phrase(node.orelse)
    is_text = isinstance(node, ast.JoinedStr | ast.Constant)
    return node is not None and is_text and not any(isinstance(n, ast.Call) for n in ast.walk(node))
