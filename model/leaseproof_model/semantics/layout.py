"""A model instance taken apart: its fields as numbered slots, its methods as bound calls."""

import enum
import functools
import inspect
import itertools
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from leaseproof_model.language import (
    Assumed,
    Clock,
    Count,
    Duration,
    Field,
    Frame,
    Marking,
    Model,
    ModelError,
    Rate,
    Record,
    Role,
    Token,
)


@dataclass(frozen=True)
class Slot:
    name: str
    record: Record
    kind: Literal["finite", "clock", "token"]
    initial: object
    domain: tuple[object, ...] = ()

    @property
    def field(self) -> str:
        """Its name without its member's."""
        return self.name.rpartition(".")[2]

    @property
    def start(self) -> int:
        """The index of its initial value, or 0 for a clock or token."""
        return self.domain.index(self.initial) if self.domain else 0

    def index_of(self, value: object) -> int:
        """Equal is not enough: `is` tells 1 from True, and a string from a `StrEnum` member."""
        for index, each in enumerate(self.domain):
            if each is value or (type(each) is type(value) and each == value):
                return index
        raise ModelError(f"the type of {self.name} does not allow {value!r}")


@dataclass(frozen=True, eq=False)
class Call:
    """A marked method with members for its parameters."""

    name: str
    members: tuple[Record, ...]
    marking: Marking
    run: Callable[[], Any]

    @property
    def actor(self) -> str:
        return self.marking.actor or (repr(self.members[0]) if self.members else "system")

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.members))})"


class Layout:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.families: dict[str, tuple[Record, ...]] = {}
        self.members: list[Record] = []
        for name, value in vars(model).items():
            is_records = isinstance(value, tuple) and all(isinstance(x, Record) for x in value)
            # A tuple of members that are known already only gives them another name.
            if is_records and not set(map(id, value)) <= set(map(id, self.members)):
                self.families[name] = value
                self.members += value
        self.slots: list[Slot] = []
        for record in (model, *self.members):
            numbers = {}
            for name, field, hint in _fields(type(record)):
                if name in vars(record):
                    problem = f"an attribute hides the field {name}; rename one"
                    raise ModelError(problem, type(record), name)
                numbers[name] = len(self.slots)
                label = name if record is model else f"{record!r}.{name}"
                try:
                    self.slots.append(self._slot(label, record, field.initial, hint))
                except ModelError as error:
                    raise ModelError(str(error), type(record), name) from None
            vars(record).update(_model=model, _slots=numbers)
        self.slot_numbers = {slot.name: number for number, slot in enumerate(self.slots)}
        self.fields = {slot.field for slot in self.slots}
        if len(self.slot_numbers) < len(self.slots):
            problem = "two members have the same name, or one member is in two families"
            raise ModelError(problem, type(model), "__init__")
        self._calls = list(self._bind())

    def use(self, frame: Frame) -> None:
        vars(self.model)["_frame"] = frame

    def calls(self, role: Role) -> list[Call]:
        return [call for call in self._calls if call.marking.role == role]

    def named(self, name: str) -> list[Call]:
        calls = [call for call in self._calls if call.name == name]
        if not calls:
            kind = type(self.model)
            raise ModelError(f"{kind.__name__} has no {name!r}, or no members for it", kind, name)
        return calls

    def _slot(self, name: str, record: Record, initial: object, hint: object) -> Slot:
        if hint in (Clock, Token):
            if initial != 0:
                raise ModelError(f"{name} must start at 0")
            return Slot(name, record, "clock" if hint == Clock else "token", 0)
        typed = dict.fromkeys((type(each), each) for each in self._domain(name, hint, record))
        domain = tuple(each for _, each in typed)
        if len(set(domain)) < len(domain):
            raise ModelError(f"the type of {name} has two values that are equal; use an Enum")
        if not any(each == (type(initial), initial) for each in typed):
            raise ModelError(f"{name} starts as {initial!r}, which its type does not allow")
        return Slot(name, record, "finite", initial, domain)

    def _domain(self, name: str, hint: object, record: Record) -> Iterator[object]:
        origin = typing.get_origin(hint)
        if origin in (typing.Union, types.UnionType):
            for part in typing.get_args(hint):
                yield from self._domain(name, _resolved(part), record)
        elif origin is Literal:
            for value in typing.get_args(hint):
                is_alias = isinstance(value, typing.TypeAliasType)
                yield from self._domain(name, _resolved(value), record) if is_alias else [value]
        elif hint is typing.Self:
            yield from self._domain(name, type(record), record)
        elif hint is bool:
            yield from (False, True)
        elif hint is types.NoneType:
            yield None
        elif isinstance(hint, enum.EnumType):
            members: Mapping[str, enum.Enum] = hint.__members__
            for alias, member in members.items():
                if alias != member.name:
                    raise ModelError(
                        f"{alias} has the value of {member.name}, so they are one state; use auto()"
                    )
            yield from hint
        elif isinstance(hint, type) and issubclass(hint, Record):
            yield from (member for member in self.members if isinstance(member, hint))
        else:
            kind = (
                "a setting's type"
                if hint in (Duration, Count, Rate)
                else f"type {getattr(hint, '__name__', hint)}"
            )
            raise ModelError(
                f"{name} has {kind}; use Clock, Token or a finite type (bool, Enum, Literal, a "
                "Record, None), or make it a parameter of __init__"
            )

    def _bind(self) -> Iterator[Call]:
        for name, marking, kinds in methods(type(self.model)):
            if marking.when and not marking.when(self.model):
                continue
            if not callable(getattr(self.model, name)):
                problem = f"__init__ sets self.{name}, which hides this method; rename one"
                raise ModelError(problem, type(self.model), name)
            choices = [[m for m in self.members if isinstance(m, kind)] for kind in kinds]
            for members in itertools.product(*choices):
                if len(set(members)) == len(members):
                    run = functools.partial(getattr(self.model, name), *members)
                    yield Call(name, members, marking, run)


def type_hints(kind: type, name: str | None = None, method: object = None) -> dict[str, Any]:
    try:
        hints = typing.get_type_hints(method or kind, include_extras=True)
        return {each: _resolved(hint) for each, hint in hints.items()}
    except (NameError, TypeError, SyntaxError, AttributeError) as error:
        raise ModelError(f"a type cannot be read: {error}", kind, name) from None


def _resolved(hint: Any) -> Any:
    """What an alias, a type parameter or an annotated type stands for."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, typing.TypeAliasType):
        return _resolved(hint.__value__)
    if isinstance(origin, typing.TypeAliasType):
        given = dict(zip(origin.__type_params__, arguments, strict=False))
        value = origin.__value__
        wanted = tuple(given.get(each, each) for each in getattr(value, "__parameters__", ()))
        return _resolved(value[wanted] if wanted else given.get(value, value))
    if isinstance(hint, typing.TypeVar) and hint.__bound__:
        return _resolved(hint.__bound__)
    if origin is Annotated:
        ours = (x for x in (Clock, Token, Assumed, Duration, Count, Rate) if _starts(arguments, x))
        return next(ours, None) or _resolved(arguments[0])
    if isinstance(origin, type) and issubclass(origin, Record):
        return origin
    return types.NoneType if hint is None else hint


def _starts(arguments: tuple[object, ...], annotated: object) -> bool:
    marks = typing.get_args(annotated)
    return arguments[: len(marks)] == marks


def _fields(kind: type) -> list[tuple[str, Field, object]]:
    hints = type_hints(kind)
    found = {name: getattr(kind, name, None) for name in hints}
    return [(name, field, hints[name]) for name, field in found.items() if isinstance(field, Field)]


def _parameter_types(kind: type, name: str, method: Callable[..., object]) -> list[object]:
    hints = type_hints(kind, name, method)
    return [hints.get(each) for each in list(inspect.signature(method).parameters)[1:]]


def methods(kind: type) -> Iterator[tuple[str, Marking, list[type]]]:
    """In the order of definition, a subclass's first. An override keeps its method's marking."""
    marked: dict[str, Any] = {}
    for base in kind.__mro__:
        for name, method in vars(base).items():
            if inspect.isfunction(method) and "marking" in vars(method):
                role = vars(marked.setdefault(name, method))["marking"].role
                if role != (hidden := vars(method)["marking"].role):
                    problem = f"this @{role} hides the @{hidden} of the same name; rename one"
                    raise ModelError(problem, kind, name)
    for name, method in marked.items():
        override = inspect.getattr_static(kind, name)
        if not inspect.isfunction(override):
            raise ModelError(f"{name} hides a marked method; give it another name", kind, name)
        # An override's own types come first.
        inherited = dict(enumerate(_parameter_types(kind, name, method)))
        own = _parameter_types(kind, name, override)
        kinds = [each or inherited.get(place) for place, each in enumerate(own)]
        records = [each for each in kinds if isinstance(each, type) and issubclass(each, Record)]
        if len(records) < len(kinds):
            raise ModelError(
                f"each parameter of {name} needs a Record class as its type", kind, name
            )
        yield name, vars(method)["marking"], list(records)
