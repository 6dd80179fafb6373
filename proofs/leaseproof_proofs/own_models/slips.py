"""Slips that Python accepts, and that turn a test into a constant and so can hide a violation."""

import ast
import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from leaseproof_model import Model, ModelError, Record
from leaseproof_model.layout import Layout
from leaseproof_proofs.own_models import MistakeError
from leaseproof_proofs.own_models.mistakes import definitions


class _MustBeCalled:
    def __init__(self, kind: type, name: str, method: Callable[..., object]) -> None:
        self._kind, self._name, self._method = kind, name, method

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return self._method(*arguments, **keywords)

    def __bool__(self) -> bool:
        problem = f"{self._name} is a method, so it always counts as true; call it: {self._name}()"
        raise ModelError(problem, self._kind, self._name)

    def __eq__(self, other: object) -> bool:
        return id(self) == id(other) if callable(other) else bool(self)

    __hash__ = object.__hash__


@contextlib.contextmanager
def uncalled_methods_refused(records: Sequence[Record]) -> Iterator[None]:
    """Within it, testing a method of these records fails at the line that does so."""
    shadows = [
        (record, name)
        for record in records
        for name in dir(type(record))
        if not name.startswith("__") and name not in vars(record)
        if inspect.isroutine(getattr(type(record), name)) and callable(getattr(type(record), name))
    ]
    for record, name in shadows:
        vars(record)[name] = _MustBeCalled(type(record), name, getattr(record, name))
    try:
        yield
    finally:
        for record, name in shadows:
            del vars(record)[name]


def require_possible_strings(layout: Layout) -> None:
    """Refuses to compare a field with a string that its type does not have."""
    records = (layout.model, *layout.members)
    allowed: dict[str, list[object]] = {}
    for slot in layout.slots:
        allowed.setdefault(slot.name.rpartition(".")[2], []).extend(slot.domain)
    plain = {name for record in records for name in vars(record)}
    kinds = dict.fromkeys(base for record in records for base in type(record).__mro__[:-1])
    for found in (definitions(kind) for kind in kinds if kind not in (Model, Record)):
        for one, other in _compared(found[1]) if found else ():
            match one, other:
                case ast.Attribute(value=home, attr=field), ast.Constant(value=str(text)):
                    is_field = isinstance(home, ast.Name) or getattr(home, "attr", "") in allowed
                    values = allowed.get(field) if is_field and field not in plain else None
                    if found and values and text not in values:
                        known = ", ".join(dict.fromkeys(map(_spelt, values)))
                        problem = f"{field} is never {text!r}; its type allows {known}"
                        raise MistakeError(found[0], other.lineno, problem)


def _spelt(value: object) -> str:
    return repr(value) if type(value) is str else str(value)


def _compared(tree: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            sides = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
            for left, operator, right in sides:
                is_in = isinstance(operator, ast.In | ast.NotIn)
                for each in getattr(right, "elts", ()) if is_in else [right]:
                    yield from _paired(left, each)
                    yield from _paired(each, left)
        elif isinstance(node, ast.Match):
            for case in node.cases:
                yield from _paired(node.subject, case.pattern)


def _paired(one: ast.expr, other: Any) -> Iterator[tuple[ast.expr, ast.expr]]:
    match one, other:
        case ast.Tuple(parts), ast.Tuple(others) | ast.MatchSequence(others):
            for pair in zip(parts, others, strict=False) if len(parts) == len(others) else ():
                yield from _paired(*pair)
        case _, ast.MatchOr(patterns):
            for pattern in patterns:
                yield from _paired(one, pattern)
        case _, ast.MatchValue(value):
            yield one, value
        case _, ast.expr():
            yield one, other
