"""The modelling language: state as typed fields, and everything else as ordinary methods.

A field is a class attribute with a type and an initial value. Its type is `Clock`, `Token`, or a
finite one: `bool`, an `Enum`, a `Literal`, a `Record` class, `None`, or a union of these. A method
runs once for each choice of distinct members for its parameters. Timings are plain attributes.
"""

import annotationlib
import inspect
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Protocol, Self, overload

Clock = Annotated[float, "clock"]
"""Real milliseconds since it was set to 0. It can be compared with a timing, reset, or copied."""

Token = Annotated[int, "token"]
"""A number of which only the order matters. It can be compared, copied, raised by 1, or be 0."""

Duration = Annotated[float, "duration"]
"""A setting in whole milliseconds, or infinity for "unbounded"."""

Assumed = Annotated[Duration, "assumed"]
"""A duration that describes the world, such as the longest pause. No repair changes it."""

Count = Annotated[int, "count"]
"""A setting that says how many members a family has."""

Rate = Annotated[Fraction, "rate"]
"""A setting for a clock's rate error, as `drifting` takes it."""

Due = tuple[float, float] | None
"""What a deadline returns: a clock and the value that it cannot pass, or None if not running."""

Role = Literal["action", "deadline", "invariant", "witness", "lemma", "condition", "close_call"]


class ModelError(Exception):
    """A model does something that the language cannot express."""

    def __init__(self, problem: str, owner: type | None = None, name: str | None = None) -> None:
        super().__init__(problem)
        self.owner = owner
        self.name = name
        """The field or method of `owner` that is at fault, where no traceback would show it."""


class Disabled(BaseException):
    """An action's `require` failed. Not an `Exception`, so that no model can swallow it."""


class Frame(Protocol):
    """Where fields get their values. Each reading of a model supplies its own."""

    def read(self, slot: int) -> object: ...

    def write(self, slot: int, value: object) -> None: ...

    def either(self) -> bool: ...


class Field:
    def __init__(self, name: str, initial: object) -> None:
        self.name = name
        self.initial = initial

    def __get__(self, record: Record | None, owner: type) -> object:
        if record is None:
            return self
        return record._model._frame.read(record._slots[self.name])


class EmptyFamily(tuple[Any, ...]):
    """What `named` gives for no names. It shows that having none of a kind is meant."""

    kind: type


class Record:
    """The state of one party, such as an owner. A model holds a tuple of them."""

    _model: Model
    _slots: dict[str, int]
    _name: str

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A type may name a class that does not exist yet, such as this one.
        hints = annotationlib.get_annotations(cls, format=annotationlib.Format.STRING)
        for name, hint in hints.items():
            if name in vars(cls) and not hint.partition("[")[0].endswith("ClassVar"):
                setattr(cls, name, Field(name, vars(cls)[name]))

    @classmethod
    def named(cls, names: Iterable[str]) -> tuple[Self, ...]:
        """One member for each name. Keep the result in an attribute of the model."""
        members: dict[str, Self] = {}
        for name in names:
            if name in members:
                raise ModelError(f"two members are named {name!r}; give each a name of its own")
            members[name] = cls()
            members[name]._name = name
        if not members:
            nobody = EmptyFamily()
            nobody.kind = cls
            return nobody
        return tuple(members.values())

    def _assign(self, name: str, value: object) -> None:
        slots = self.__dict__.get("_slots")
        if slots is not None and name in slots:
            self._model._frame.write(slots[name], value)
            return
        declared = getattr(type(self), name, None)
        if isinstance(declared, Field):  # it would hide the field
            raise ModelError(
                f"{name} is a field: its class gives its start, and only an action assigns it"
            )
        if slots is None or isinstance(declared, property):
            object.__setattr__(self, name, value)
        else:
            raise ModelError(
                f"{type(self).__name__} has no field {name!r}; declare one with a type and a value"
            )

    if not TYPE_CHECKING:  # a type checker would then accept an assignment to a misspelt field
        __setattr__ = _assign

    def __repr__(self) -> str:
        return vars(self).get("_name", type(self).__name__)  # type: ignore[no-any-return]


class Model(Record):
    """The shared state, and the methods that say what can happen and what must hold."""

    _frame: Frame
    timings: ClassVar[tuple[str, ...]] = ()
    """The attributes that hold timings, if methods only add and compare them. Models that differ
    only in these are then traced once."""

    def workers(self) -> list[str]:
        """Who is doing the guarded work now, for the pictures of a run."""
        return []

    def either(self) -> bool:
        """A free choice: both answers are explored."""
        return self._frame.either()


def require(condition: bool) -> None:
    """The action can happen only if `condition` holds."""
    if not condition:
        raise Disabled


Tags = frozendict[str, frozendict[str, object]]
"""What came of a step, as data: each tag that its action gave, with that tag's fields."""

ON_TAG: ContextVar[Callable[[str, frozendict[str, object]], object] | None] = ContextVar(
    "on_tag", default=None
)


def tag(name: str, /, **fields: object) -> None:
    """Says what came of this step, for programs to read. Its phrase is only for people."""
    if not isinstance(name, str):
        raise ModelError('tag() takes a name and then any fields: tag("granted", token=o.token)')
    if on_tag := ON_TAG.get():
        on_tag(name, frozendict(fields))


@dataclass(frozen=True)
class Marking:
    role: Role
    actor: str | None = None
    when: Callable[[Any], bool] | None = None
    met_by: tuple[str, ...] = ()


def _mark[F: Callable[..., Any]](marking: Marking) -> Callable[[F], F]:
    def decorate(method: F) -> F:
        if not inspect.isfunction(method) or "marking" in vars(method):
            raise ModelError(f"@{marking.role} must be the only decorator of a plain method")
        if inspect.isgeneratorfunction(method) or inspect.iscoroutinefunction(method):
            raise ModelError(
                f"{method.__name__} is one atomic step, so it can neither yield nor be async"
            )
        vars(method)["marking"] = marking
        return method

    return decorate


@overload
def action[F: Callable[..., Any]](method: F, /) -> F: ...
@overload
def action[F: Callable[..., Any]](
    *, by: str | None = None, when: Callable[[Any], bool] | None = None
) -> Callable[[F], F]: ...
def action[F: Callable[..., Any]](
    method: F | None = None,
    /,
    *,
    by: str | None = None,
    when: Callable[[Any], bool] | None = None,
) -> F | Callable[[F], F]:
    """Marks one atomic step that takes no time. It may `tag` its outcome, and return a phrase.

    Its actor is `by`, or else its first parameter. `when(model)` leaves it out of a variant.
    """
    decorate: Callable[[F], F] = _mark(Marking("action", by, when))
    return decorate(method) if method else decorate


def deadline[F: Callable[..., Any]](*met_by: str) -> Callable[[F], F]:
    """Marks a method that returns a `Due`, which time cannot pass.

    `met_by` names actions. When the deadline is reached, one of them must be possible.
    """
    if not all(isinstance(name, str) for name in met_by):
        raise ModelError('@deadline takes the names of the actions that meet it: @deadline("name")')
    return _mark(Marking("deadline", met_by=met_by))


def invariant[F: Callable[..., Any]](method: F) -> F:
    """Marks a method that must return True in every reachable state."""
    return _mark(Marking("invariant"))(method)


def witness[F: Callable[..., Any]](method: F) -> F:
    """Marks a method that must return True in some reachable state, or the verdict is unknown."""
    return _mark(Marking("witness"))(method)


def lemma[F: Callable[..., Any]](method: F) -> F:
    """Marks an invariant that only serves a proof. It may add and subtract clocks."""
    return _mark(Marking("lemma"))(method)


def condition[F: Callable[..., Any]](method: F) -> F:
    """Marks a comparison of timings. The theorem is about all timings for which it is true."""
    return _mark(Marking("condition"))(method)


def close_call[F: Callable[..., Any]](method: F) -> F:
    """Marks a test of whether a clock has reached a limit. The slack is by how much it misses."""
    return _mark(Marking("close_call"))(method)
