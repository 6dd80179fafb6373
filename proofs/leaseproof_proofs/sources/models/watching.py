"""Watches a user's code while it is traced, and lets through only what is read as Python would."""

import ast
import builtins
import contextlib
import datetime
import functools
import inspect
import operator
import sys
import typing
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from types import CodeType, FrameType, MethodType, ModuleType
from typing import Any

from leaseproof_model import ModelError, Record, require, tag
from leaseproof_model.language import Disabled
from leaseproof_model.semantics.layout import Layout
from leaseproof_model.semantics.terms import ON_TEXT, Symbol
from leaseproof_proofs.sources.models import MistakeError
from leaseproof_proofs.sources.models.comparisons import Comparisons, is_number_class
from leaseproof_proofs.sources.models.effects import require_effects
from leaseproof_proofs.sources.models.instrumenting import Sources, is_users, pattern_names
from leaseproof_proofs.sources.models.mistakes import SYMBOLS
from leaseproof_proofs.sources.models.surroundings import Surroundings

_STATEMENTS = (
    *(ast.FunctionDef, ast.Return, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.TypeAlias),
    *(ast.For, ast.While, ast.If, ast.Match, ast.Break, ast.Continue, ast.Pass, ast.Expr),
    *(ast.Try, ast.Raise, ast.Assert, ast.Nonlocal, ast.Delete),
)
_PURE_MODULES = {
    *("bisect", "builtins", "collections", "dataclasses", "decimal", "enum", "fractions"),
    *("functools", "heapq", "itertools", "logging", "math", "numbers", "operator", "re"),
    *("statistics", "textwrap", "types", "typing", "abc", "leaseproof_model"),
}
_PURE_BUILTINS = {
    *("abs", "all", "any", "callable", "chr", "divmod", "format", "getattr", "hasattr", "id"),
    *("isinstance", "issubclass", "iter", "len", "max", "min", "next", "ord", "pow", "print"),
    *("repr", "round", "setattr", "sorted", "sum"),
}
_SEE_THE_SYMBOL = (type, id, isinstance, hasattr, getattr, operator.is_, operator.is_not)
"""These look at an object without asking it, so they tell a symbol from a number."""
_TAKE_A_CLASS = (isinstance, issubclass, typing.cast)
_LOOKUPS = ("get", "count", "index")
type _Followed = set[tuple[ast.AST, str]]
_PRINTS = ("print", "debug", "info", "warning", "error", "critical", "exception", "log")
_JOINS = ("str", "repr", "format", "join", "map")


class Watcher:
    """Its public methods are the reports of `instrumenting`. Each takes a node's number."""

    def __init__(self, surroundings: Surroundings, layout: Layout) -> None:
        self.sources = Sources({each.__code__.co_filename for each in surroundings.functions})
        self.ran: set[ast.AST] = set()
        self.changes = 0
        """How often something other than a field may have been changed."""
        self._surroundings = surroundings
        self._comparisons = Comparisons(self.sources, layout)
        self._nodes: list[Any] = self.sources.nodes
        self._fields = layout.fields
        self._cached = set(map(self.sources.definition, surroundings.cached))
        # The user's own function of such a name may give the text back.
        self._prints = set(_PRINTS) - {each.name for each in self.sources.definitions.values()}
        self._in_steps = False
        self._vetted: set[int] = set()
        self._vetted_calls: set[tuple[int, CodeType]] = set()
        self._operands: dict[tuple[int, int], object] = {}
        self._effects = 0
        self._idle_calls: dict[int, bool] = {}

    @contextlib.contextmanager
    def watching(self, *, steps: bool) -> Iterator[None]:
        """Outside steps, code may do as it likes with all but symbols."""
        self._in_steps, functions = steps, self._surroundings.functions
        with ON_TEXT.set(self._making_text), self.sources.reporting_to(self, functions):
            yield

    def require_no_idle_call(self) -> None:
        for number, is_idle in self._idle_calls.items():
            if is_idle:
                problem = "this call changes nothing, and its result is dropped"
                repair = "use the result; a guard is written require(...)"
                raise self.sources.mistake(self._nodes[number], f"{problem}; {repair}")

    def entered(self, number: int) -> None:
        if number in self._vetted:
            return
        self.ran.add(function := self._nodes[number])
        require_effects(self.sources, function)
        if not self._in_steps:
            return
        self._vetted.add(number)
        if function in self._cached:
            _require_no_record(function.name, tuple(sys._getframe(1).f_locals.values()))
        for node in chain.from_iterable(map(ast.walk, function.body)):
            if problem := self._unreadable(node):
                raise self.sources.mistake(node, problem)

    def _unreadable(self, node: ast.AST) -> str | None:
        opaque = self._surroundings.opaque
        match node:
            case ast.Attribute(attr=name) if name in self._fields:
                pass
            case ast.Name(name) | ast.Attribute(attr=name) if name in opaque:
                if isinstance(opaque[name], Iterator):
                    return f"{name} is an iterator, which one loop uses up; store a tuple"
                kind = type(opaque[name]).__name__
                return f"{name} holds a {kind}, but only fields can hold state; use fields"
            case ast.Attribute(attr="__class__" | "__dict__" as name):
                return f"{name} cannot be traced; use isinstance(), or name the field"
            case ast.Import() | ast.ImportFrom():
                return "an import in a step cannot be traced; move it to the top of the file"
            case ast.Global():
                return "only fields can hold state; make this variable a field"
            case ast.Try(finalbody=[_, *_]):
                return "`finally` also runs when require() fails; put its code after the `try`"
            case ast.stmt() if not isinstance(node, _STATEMENTS):
                return "this kind of statement cannot be traced; use if, match, for and assignments"
        return None

    def caught(self, number: int) -> None:
        error = sys.exception()
        if isinstance(error, Disabled):
            problem = "this catches a failed require(); name the exception that is meant"
            raise self.sources.mistake(self._nodes[number], problem)
        is_about_none = isinstance(error, AttributeError) and error.name and error.obj is None
        is_mistake = isinstance(error, ModelError | TypeError | NameError | AttributeError)
        is_ours = isinstance(error, ModelError | MistakeError) or "Symbol" in str(error)
        if error and (is_ours or (self._in_steps and is_mistake and not is_about_none)):
            raise error  # it must not be swallowed

    def calling(self, number: int, callee: Any) -> Any:
        if callee is require or callee is tag:
            self._effects += 1
            return callee
        node = self._nodes[number]
        if not callable(callee):
            return callee
        if _is_users_code(callee):
            if self._in_steps and (number, callee.__code__) not in self._vetted_calls:
                self._vetted_calls.add((number, callee.__code__))
                self._require_result(node, callee)
            return callee
        if self._in_steps:
            _require_pure(callee)
            self._effects += (acts := _acts(callee))
            self.changes += acts
        if callee is super or not (node.args or node.keywords or hasattr(callee, "cache_info")):
            return callee

        def checked(*arguments: object, **keywords: object) -> object:
            self._require_fit_arguments(callee, (*arguments, *keywords.values()))
            if self._in_steps and arguments and getattr(callee, "__name__", "") in _LOOKUPS:
                table = getattr(callee, "__self__", None)
                self._comparisons.looked_up(node.args[0], arguments[0], table)
            return callee(*arguments, **keywords)

        return checked

    def _require_result(self, call: ast.Call, callee: Any) -> None:
        code = callee.__code__
        if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise ModelError(f"{code.co_name} is async, so this does not run it; delete `async`")
        definition = self.sources.definition(code) if call in self.sources.tested else None
        if definition and not any(map(_gives_a_value, ast.walk(definition))):
            raise ModelError(f"{code.co_name} returns nothing, which counts as false; add `return`")

    def _require_fit_arguments(self, callee: Any, arguments: tuple[Any, ...]) -> None:
        name = getattr(callee, "__name__", "this call")
        if hasattr(callee, "cache_info"):
            if self._in_steps:
                _require_no_record(name, (getattr(callee, "__self__", None), arguments))
        elif callee is isinstance:
            if isinstance(arguments[0], Symbol) and is_number_class(arguments[-1]):
                raise ModelError(f"{SYMBOLS}; do not test its type")
        elif callee is getattr or callee is hasattr:
            if isinstance(arguments[0], Symbol):
                raise ModelError(f"{SYMBOLS}; do not look at its attributes")
            if self._in_steps and isinstance(arguments[0], Record):
                self._comparisons.require_known_attribute(*arguments[:2])
        elif any(isinstance(each, Symbol) for each in _leaves(arguments)):
            is_direct = any(isinstance(each, Symbol) for each in arguments)
            if (is_direct and _sees_the_symbol(callee)) or not _is_pure(callee):
                raise ModelError(f"{SYMBOLS}; do not pass it to {name}()")
        if self._in_steps and not any(callee is each for each in _TAKE_A_CLASS):
            for each in filter(callable, arguments):
                _require_pure(each)
                if _sees_the_symbol(each) or hasattr(each, "cache_info"):
                    raise ModelError(f"{each.__name__} cannot be traced here; call it in a loop")

    def first_operand(self, number: int, value: object) -> object:
        self._operands[number, id(sys._getframe(1))] = value
        return value

    def next_operand(self, number: int, place: int, value: object) -> object:
        key = number, id(sys._getframe(1))  # a recursive call may reach the same comparison
        left, self._operands[key] = self._operands[key], value
        self._comparisons.compared(self._nodes[number], place, left, value, self._in_steps)
        return value

    def matching(self, number: int, named: tuple[object, ...], subject: object) -> object:
        node = self._nodes[number]
        values = dict(zip(pattern_names(node), named, strict=True))
        self._comparisons.matched(node, values, subject, self._in_steps)
        return subject

    def testing(self, number: int, value: object) -> object:
        if value.__class__ is not bool and (self._in_steps or isinstance(value, MethodType)):
            self._comparisons.tested(self._nodes[number], value)
        return value

    def assigning(self, _: int, target: object) -> object:
        self._effects += 1
        self.changes += not isinstance(target, Record)
        return target

    def began(self, _: int) -> int:
        return self._effects

    def dropped(self, number: int, effects_before: int, result: object) -> None:
        if self._in_steps:
            is_idle = result is not None and self._effects == effects_before
            self._idle_calls[number] = is_idle and self._idle_calls.get(number, True)

    def _making_text(self) -> None:
        """A symbol's text may only be shown: in an action's phrase, a log or an error."""
        frame: FrameType | None = sys._getframe(2)
        while frame and not frame.f_globals.get("__name__", "").startswith("leaseproof_model"):
            if tree := self.sources.trees.get(frame.f_code.co_filename):
                running = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
                ends = self._ends_of_text(_innermost(tree, running), set())
                if "used" in ends:
                    raise ModelError(f"{SYMBOLS}; compare the number itself, not its text")
                if "returned" not in ends:
                    return
            frame = frame.f_back

    def _ends_of_variable(self, name: str, scope: ast.AST, followed: _Followed) -> set[str]:
        if (scope, name) in followed:
            return set()
        names = (x for x in ast.walk(scope) if isinstance(x, ast.Name) and x.id == name)
        uses = (x for x in names if isinstance(x.ctx, ast.Load))
        return set().union(*(self._ends_of_text(x, followed | {(scope, name)}) for x in uses))

    def _ends_of_text(self, node: ast.AST, followed: _Followed) -> set[str]:
        """What becomes of the text that `node` gives: it is shown, returned or used."""
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if name in self._prints:
                return {"shown"}
        parent = self.sources.parents.get(node)
        match parent:
            case ast.Raise() | ast.Expr():
                return {"shown"}
            case ast.Assert(msg=message) if message is node:
                return {"shown"}
            case ast.Return() | ast.Lambda():
                return {"returned"}
            case ast.Attribute(attr="append"):
                return set()
            case (
                ast.Assign([ast.Name(name)])
                | ast.AugAssign(ast.Name(name))
                | ast.Call(ast.Attribute(ast.Name(name), "append"))
            ):
                return self._ends_of_variable(
                    name, self.sources.function_of(node) or parent, followed
                )
            case ast.IfExp(test) if test is not node:
                pass
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if (
                name in _PRINTS + _JOINS or isinstance(self.sources.parents[parent], ast.Raise)
            ):
                own = (x for x in self.sources.definitions.values() if x.name == name)
                for function in own:  # the user's own log() might do more than show it
                    taken = {x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)}
                    ends = (self._ends_of_variable(x, function, followed) for x in taken - {"self"})
                    if "used" in set().union(*ends):
                        return {"used"}
            case ast.JoinedStr() | ast.FormattedValue() | ast.BinOp() | ast.keyword():
                pass
            case ast.GeneratorExp() | ast.ListComp() | ast.List():
                pass
            case _:
                return {"used"}
        return self._ends_of_text(parent, followed)


@functools.lru_cache(256)
def _innermost(tree: ast.Module, position: tuple[Any, ...]) -> ast.AST:
    line, end_line, column, end_column = (each or 0 for each in position)
    found: ast.AST = tree
    for node in ast.walk(tree):
        if isinstance(node, ast.expr) and (node.lineno, node.col_offset) <= (line, column):
            is_inside = (end_line, end_column) <= (node.end_lineno or 0, node.end_col_offset or 0)
            found = node if is_inside else found
    return found


def _gives_a_value(node: ast.AST) -> bool:
    is_return = isinstance(node, ast.Return) and node.value is not None
    return is_return or isinstance(node, ast.Yield | ast.YieldFrom)


def _require_no_record(name: str, inputs: object) -> None:
    if any(isinstance(each, Record) for each in _leaves(inputs)):
        raise ModelError(f"{name} is cached, so it would not see fields change; remove the cache")


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, tuple | list | frozenset):
        for each in value:
            yield from _leaves(each)
    else:
        yield value


_is_users = functools.cache(is_users)


def _is_users_code(callee: Any) -> bool:
    scope = getattr(callee, "__globals__", None)
    return scope is not None and _is_users(scope.get("__name__"))


def _sees_the_symbol(callee: object) -> bool:
    return any(callee is each for each in _SEE_THE_SYMBOL) or hasattr(callee, "dispatch")


def _acts(callee: Any) -> bool:
    """Whether it may be called for something other than its result."""
    home = getattr(callee, "__self__", None)
    return callee in (setattr, next, print) or isinstance(home, list | set | dict | deque)


def _is_pure(callee: Any) -> bool:
    """Whether it depends on nothing but its arguments."""
    if isinstance(callee, functools.partial):
        return _is_pure(callee.func) and not _sees_the_symbol(callee.func)
    if _is_users_code(callee) or callee is datetime.timedelta:
        return True
    if hasattr(callee, "cache_info"):
        return _is_pure(callee.__wrapped__)
    home = getattr(callee, "__self__", None)
    if home is builtins:
        return callee.__name__ in _PURE_BUILTINS
    if isinstance(home, ModuleType):
        return _is_pure_module(home.__name__)
    if home is None and hasattr(callee, "__globals__"):
        return _is_pure_module(callee.__globals__.get("__name__", ""))
    home = getattr(callee, "__objclass__", callee) if home is None else home
    kinds = (home if isinstance(home, type) else type(home)).__mro__
    return all(x is datetime.timedelta or _is_pure_module(x.__module__) for x in kinds)


def _is_pure_module(name: str) -> bool:
    return name.partition(".")[0].lstrip("_") in _PURE_MODULES or _is_users(name)


def _require_pure(callee: Any) -> None:
    kind = getattr(callee, "__self__", callee)
    if isinstance(kind, type) and issubclass(kind, Record):
        raise ModelError(
            f"a {kind.__name__} that a step creates is no part of the model; create each member "
            "in __init__, and take it as a parameter"
        )
    if not _is_pure(callee):
        name = getattr(callee, "__qualname__", type(callee).__name__)
        raise ModelError(
            f"{name}() cannot be traced, since it may depend on more than its arguments; use a "
            "field for state, a Clock for time, self.either() for a choice, or call it in __init__"
        )
