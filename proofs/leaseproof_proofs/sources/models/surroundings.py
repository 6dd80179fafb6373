"""All that a model's code can reach besides its fields. None of it may change during a step."""

import collections
import contextlib
import enum
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeGuard

from leaseproof_model import Model, Record
from leaseproof_proofs.sources.models.instrumenting import is_users, nested_code

_SEQUENCES = (tuple, frozenset, list, set, bytearray, collections.deque)
_MAPPINGS = (dict, frozendict, MappingProxyType)
_CONSTANT_TYPES_FROM = {
    *("builtins", "datetime", "decimal", "enum", "fractions", "logging", "operator", "pathlib"),
    *("re", "typing", "leaseproof", "leaseproof_model"),
}
_ENGINE_ATTRIBUTES = ("_frame", "_slots", "_model")


def _attributes(home: object) -> dict[str, Any]:
    slots = (name for kind in type(home).__mro__ for name in vars(kind).get("__slots__", ()))
    found = {name: getattr(home, name, None) for name in slots} | {**getattr(home, "__dict__", {})}
    if isinstance(home, type):
        return {k: v for k, v in found.items() if not _is_pythons(k) or _is_code(v)}
    if isinstance(home, enum.Enum):
        return {k: v for k, v in found.items() if not _is_pythons(k)}
    return {name: value for name, value in found.items() if name not in _ENGINE_ATTRIBUTES}


def _is_pythons(name: str) -> bool:
    """Python and `enum` keep their own caches under such names."""
    return name.startswith("_") and name.endswith("_")


def _is_code(value: object) -> bool:
    return isinstance(value, FunctionType | classmethod | staticmethod)


def _names(function: FunctionType) -> Iterator[str]:
    for code in nested_code(function.__code__):
        yield from code.co_names
        yield from (each for each in code.co_consts if isinstance(each, str))  # for getattr


def is_marked(value: object) -> TypeGuard[FunctionType]:
    return isinstance(value, FunctionType) and "marking" in vars(value)


def _closed_over(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            found[name] = cell.cell_contents
    return found


class Surroundings:
    def __init__(self, model: Model) -> None:
        self.functions: list[FunctionType] = []
        self.opaque: dict[str, object] = {}
        """By the name that leads to it, each object whose changes could not be seen."""
        self.members: list[tuple[str, Record]] = []
        self.cached: list[CodeType] = []
        self._model = model
        self._seen: dict[int, object] = {}
        self._changeable: list[tuple[str, Callable[[], Iterable[object]]]] = []
        self._visit("the model", model)
        self._before = [[*contents()] for _, contents in self._changeable]

    def changed(self) -> str | None:
        for (name, contents), before in zip(self._changeable, self._before, strict=True):
            now = [*contents()]
            if len(now) != len(before) or not all(map(operator.is_, now, before, strict=True)):
                return name
        return None

    def _keep(self, name: str, contents: Callable[[], Iterable[object]]) -> None:
        self._changeable.append((name, contents))

    def _visit(self, name: str, value: Any) -> None:
        if id(value) in self._seen and not isinstance(value, Iterator):
            return
        self._seen[id(value)] = value
        parts: Iterable[object] = ()
        if isinstance(value, _SEQUENCES):
            parts = value
            if not isinstance(value, tuple | frozenset):
                self._keep(name, value.__iter__)
        elif isinstance(value, _MAPPINGS):
            parts = [*value, *value.values()]
            self._keep(name, lambda: (*value, *value.values()))
        elif isinstance(value, FunctionType):
            parts = self._function(value)
        elif isinstance(value, property):
            parts = value.fget, value.fset
        elif isinstance(value, classmethod | staticmethod):
            parts = [value.__func__]
        elif isinstance(value, MethodType):
            parts = value.__func__, value.__self__
        elif isinstance(value, functools.partial | functools.partialmethod):
            parts = value.func, value.args, value.keywords
        elif isinstance(value, functools.cached_property):
            parts = [value.func]
        elif isinstance(value, ModuleType):
            if is_users(value.__name__):
                self._keep("a global variable", lambda: _globals(value))
                parts = filter(is_marked, _globals(value))
        elif isinstance(value, type):
            if is_users(value.__module__):
                parts = *value.__bases__, sys.modules[value.__module__]
                self._namespace(value)
        elif isinstance(value, Iterator):
            self.opaque[name] = value
        elif isinstance(value, Record | SimpleNamespace) or is_users(type(value).__module__):
            if isinstance(value, Record) and not isinstance(value, Model):
                self.members.append((name, value))
            if value is self._model or not isinstance(value, Model):
                self._namespace(value)
        elif type(value).__module__.partition(".")[0] not in _CONSTANT_TYPES_FROM:
            if callable(value):  # a call of it is vetted when it is made
                inner: Any = getattr(value, "__wrapped__", None)
                parts = [inner]
                if hasattr(value, "cache_info") and hasattr(inner, "__code__"):
                    self.cached.append(inner.__code__)
            else:
                self.opaque[name] = value
        for part in (*parts, type(value)):
            self._visit(name, part)

    def _function(self, function: FunctionType) -> list[object]:
        module = function.__globals__.get("__name__", "")
        if not is_users(module):
            return [getattr(function, "__wrapped__", None)]
        self.functions.append(function)
        if closed_over := _closed_over(function):
            self._keep(
                f"a variable of {function.__name__}", lambda: _closed_over(function).values()
            )
        self._keep(f"an attribute of {function.__name__}", vars(function).values)
        for name, value in closed_over.items():
            self._visit(name, value)
        self._follow(sys.modules[module], set(_names(function)), set())
        when = getattr(vars(function).get("marking"), "when", None)
        return [when, function.__defaults__, function.__kwdefaults__]

    def _follow(self, module: ModuleType, names: set[str], followed: set[ModuleType]) -> None:
        """Only the globals that a function names: a test's module may import a whole program."""
        self._visit(module.__name__, module)
        for name in sorted(names & vars(module).keys()):
            with contextlib.suppress(ImportError):
                value = getattr(module, name)  # this resolves a lazy import
                if not isinstance(value, ModuleType):
                    self._visit(name, value)
                elif is_users(value.__name__) and value not in followed:
                    self._follow(value, names, followed | {value})

    def _namespace(self, home: object) -> None:
        label = getattr(home, "__name__", None) or type(home).__name__
        self._keep(f"an attribute of {label}", lambda: _attributes(home).values())
        for name, value in _attributes(home).items():
            self._visit(name, value)


def _globals(module: ModuleType) -> list[object]:
    return [value for name, value in vars(module).items() if not _is_pythons(name)]
