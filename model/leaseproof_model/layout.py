"""A model instance taken apart: its fields as numbered slots, its methods as bound calls."""

import enum
import functools
import inspect
import itertools
import types
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from leaseproof_model.language import (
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
        self.families = {
            name: value
            for name, value in vars(model).items()
            if isinstance(value, tuple) and value and isinstance(value[0], Record)
        }
        self.members: list[Record] = [each for family in self.families.values() for each in family]
        self.slots: list[Slot] = []
        for record in (model, *self.members):
            numbers = {}
            for name, field, hint in _fields(type(record)):
                numbers[name] = len(self.slots)
                label = name if record is model else f"{record!r}.{name}"
                try:
                    self.slots.append(self._slot(label, record, field.initial, hint))
                except ModelError as error:
                    raise ModelError(str(error), type(record), name) from None
            vars(record).update(_model=model, _slots=numbers)
        self.slot_numbers = {slot.name: number for number, slot in enumerate(self.slots)}
        if len(self.slot_numbers) < len(self.slots):
            raise ModelError("two members have the same name", type(model), "__init__")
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
        domain = tuple(dict.fromkeys(self._domain(name, hint)))
        if initial not in domain:
            raise ModelError(f"{name} starts as {initial!r}, which its type does not allow")
        return Slot(name, record, "finite", initial, domain)

    def _domain(self, name: str, hint: object) -> Iterator[object]:
        origin = typing.get_origin(hint)
        if origin in (typing.Union, types.UnionType):
            for part in typing.get_args(hint):
                yield from self._domain(name, part)
        elif origin is Literal:
            yield from typing.get_args(hint)
        elif hint is bool:
            yield from (False, True)
        elif hint is types.NoneType:
            yield None
        elif isinstance(hint, enum.EnumType):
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
            choices = [[m for m in self.members if isinstance(m, kind)] for kind in kinds]
            for members in itertools.product(*choices):
                if len(set(members)) == len(members):
                    run = functools.partial(getattr(self.model, name), *members)
                    yield Call(name, members, marking, run)


def type_hints(kind: type, name: str | None = None, method: object = None) -> dict[str, Any]:
    try:
        return typing.get_type_hints(method or kind, include_extras=True)
    except (NameError, TypeError, SyntaxError, AttributeError) as error:
        raise ModelError(f"a type cannot be read: {error}", kind, name) from None


def _fields(kind: type) -> list[tuple[str, Field, object]]:
    hints = type_hints(kind)
    found = {name: getattr(kind, name, None) for name in hints}
    return [(name, field, hints[name]) for name, field in found.items() if isinstance(field, Field)]


def methods(kind: type) -> Iterator[tuple[str, Marking, list[type]]]:
    """In the order of definition, a subclass's first. An override keeps its method's marking."""
    marked: dict[str, Any] = {}
    for base in kind.__mro__:
        for name, method in vars(base).items():
            if inspect.isfunction(method) and "marking" in vars(method):
                marked.setdefault(name, method)
    for name, method in marked.items():
        hints = type_hints(kind, name, method)
        kinds = [hints.get(each) for each in list(inspect.signature(method).parameters)[1:]]
        records = [each for each in kinds if isinstance(each, type) and issubclass(each, Record)]
        if len(records) < len(kinds):
            raise ModelError(
                f"each parameter of {name} needs a Record class as its type", kind, name
            )
        yield name, vars(method)["marking"], list(records)
