"""A test must be able to come out both ways. One that its types decide is only a constant."""

import ast
import contextlib
import enum
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from leaseproof_model import ModelError, Record
from leaseproof_model.language import Field
from leaseproof_model.semantics.layout import Layout, type_hints
from leaseproof_model.semantics.terms import Symbol
from leaseproof_proofs.sources.models.instrumenting import Sources
from leaseproof_proofs.sources.models.mistakes import SYMBOLS
from leaseproof_proofs.sources.models.settings import choices_of

_TABLES: Any = (tuple, list, set, frozenset, dict, frozendict, enum.EnumType)
_SINGLE = (enum.Enum, Record, str, numbers.Number, Symbol)
_SHAPES: Any = (tuple, list, set | frozenset, dict | frozendict, Iterator)
"""Containers are equal only within one of these."""


class _Operand(NamedTuple):
    node: ast.AST | None
    value: Any


class Comparisons:
    def __init__(self, sources: Sources, layout: Layout) -> None:
        self._sources = sources
        self._records = (layout.model, *layout.members)
        self._attributes = {name for record in self._records for name in vars(record)}
        self._domains: dict[str, dict[object, None]] = {}
        for slot in layout.slots:
            values = slot.domain if slot.kind == "finite" else [numbers.Number]
            self._domains.setdefault(slot.field, {}).update(dict.fromkeys(values))
        for name, domain in list(self._domains.items()):
            if states := [each for each in domain if isinstance(each, enum.Enum)]:
                self._domains[f"str({name})"] = dict.fromkeys(map(str, domain))
                self._domains[f"{name}.name"] = dict.fromkeys(each.name for each in states)
                with contextlib.suppress(TypeError):  # a value need not be hashable
                    self._domains[f"{name}.value"] = dict.fromkeys(each.value for each in states)
        self._sorts = {name: set(map(_sort, values)) for name, values in self._domains.items()}
        self._choices = dict(_choices_of_settings(layout))
        self._fields: dict[ast.AST | None, str | None] = {None: None}
        self._accepted: set[tuple[object, ...]] = set()

    def compared(self, node: ast.Compare, place: int, one: Any, other: Any, in_step: bool) -> None:
        key = node, place, id(one), id(other)
        if key in self._accepted:
            return
        relation = node.ops[place]
        is_identity = isinstance(relation, ast.Is | ast.IsNot)
        is_lookup = isinstance(relation, ast.In | ast.NotIn)
        if not (is_identity or is_lookup or isinstance(relation, ast.Eq | ast.NotEq)):
            return
        left = _Operand(node.comparators[place - 1] if place else node.left, one)
        right = _Operand(node.comparators[place], other)
        if is_identity:
            _require_no_identity(one, other)
        self._require_choice(left, right)
        self._require_choice(right, left)
        if not in_step:
            return
        if is_lookup:
            self._require_findable(left, right)
        else:
            self._require_comparable(left, right)
        if is_identity and type(one) is not type(other):
            self._require_related(one, other, _exact_sort)
            self._require_related(other, one, _exact_sort)
            self._require_same_type(left, right)
            self._require_same_type(right, left)
        if all(x is None or isinstance(x, Record | enum.Enum) for x in (one, other)):
            self._accepted.add(key)  # these live on, so their ids stay theirs

    def matched(
        self, node: ast.Match, named: Mapping[ast.expr, object], subject: object, in_step: bool
    ) -> None:
        for case in node.cases:
            for part, pattern in _aligned(_Operand(node.subject, subject), case.pattern):
                try:
                    match pattern:
                        case ast.MatchClass(kind) if _has_symbol(part.value):
                            inner = (x for x in ast.walk(pattern) if isinstance(x, ast.MatchClass))
                            is_bare = isinstance(part.value, Symbol)
                            kinds = [kind] if is_bare else [each.cls for each in inner]
                            if any(is_number_class(named[each]) for each in kinds):
                                raise ModelError(f"{SYMBOLS}; do not match its type")
                        case ast.MatchValue(value) if in_step:
                            self._require_comparable(part, _Operand(value, named[value]))
                        case ast.MatchSingleton(constant) if in_step:
                            _require_no_identity(part.value, constant)
                except ModelError as error:
                    raise self._sources.mistake(pattern, str(error)) from None

    def tested(self, node: ast.expr, value: object) -> None:
        """For a value that is not a bool."""
        if isinstance(node, ast.Attribute) and node.attr in self._attributes:
            return  # another setting may make it false
        if isinstance(value, Field) or callable(value):
            _require_value(value)
        field = self._field(node)
        is_answers = isinstance(value, tuple | list) and {*map(type, value)} == {bool}
        if isinstance(value, Iterator) or (is_answers and isinstance(node, ast.Call)):
            repair = "wrap it in any() or all()"
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
            repair = "write `not` for ~"
        elif isinstance(node, ast.Tuple | ast.List | ast.Set) and value:
            repair = "join its parts with `and` or `or`"
        elif field and all(self._domains[field]) and not isinstance(value, Symbol):
            repair = "compare it with a value"
        elif value and not field and _is_named_state(node, value, self._sources.parents[node]):
            repair = "compare a field with it, as in `x in (a, b)`"
        else:
            return
        raise ModelError(f"{ast.unparse(node)} always counts as true; {repair}")

    def looked_up(self, node: ast.expr, item: object, container: object) -> None:
        self._require_findable(_Operand(node, item), _Operand(None, container))

    def require_known_attribute(self, record: Record, name: str) -> None:
        if not any(name in vars(x) or hasattr(type(x), name) for x in self._records):
            raise ModelError(f"{type(record).__name__} has no field {name!r}; correct the name")

    def _require_choice(self, setting: _Operand, other: _Operand) -> None:
        """A setting that is a `Literal` or an `Enum` has only so many values."""
        name = getattr(setting.node, "attr", getattr(setting.node, "id", ""))
        choices = self._choices.get(name, ())
        if not any(type(x) is type(setting.value) and x == setting.value for x in choices):
            return
        is_several = isinstance(other.node, ast.Tuple | ast.List | ast.Set)
        for each in _parts(other) if is_several else [other]:
            is_written = is_several or isinstance(each.node, ast.Constant)
            is_named = isinstance(each.value, str | enum.Enum)
            is_foreign = isinstance(each.value, enum.Enum) and not self._field(each.node)
            if is_named and (is_written or is_foreign) and each.value not in choices:
                known = ", ".join(map(_spelt, choices))
                raise ModelError(f"{name} is never {_spelt(each.value)}; its type allows {known}")

    def _require_findable(self, item: _Operand, container: _Operand) -> None:
        if not isinstance(container.value, _TABLES):
            return
        if isinstance(container.node, ast.Tuple | ast.List):
            candidates = _parts(container)
        else:
            nodes = container.node.elts if isinstance(container.node, ast.Set) else []
            written = {each.value: each for each in nodes if isinstance(each, ast.Constant)}
            candidates = [_Operand(written.get(x) if written else None, x) for x in container.value]
        for each in candidates:
            self._require_comparable(item, each)

    def _require_comparable(self, one: _Operand, other: _Operand) -> None:
        if isinstance(one.value, tuple) and isinstance(other.value, tuple):
            for pair in zip(_parts(one), _parts(other), strict=False):
                self._require_comparable(*pair)
            return
        for mine, theirs in ((one, other), (other, one)):
            if callable(mine.value) != callable(theirs.value) or isinstance(mine.value, Field):
                attribute = getattr(mine.node, "attr", None)
                is_optional = theirs.value is None and attribute in (None, *self._attributes)
                if not is_optional:
                    _require_value(mine.value)
        for mine, theirs in ((one, other), (other, one)):
            if field := self._field(mine.node):
                self._require_possible(field, theirs)
            elif not self._field(theirs.node):
                self._require_related(mine.value, theirs.value, _sort)

    def _require_possible(self, field: str, other: _Operand) -> None:
        domain, sorts, value = self._domains[field], self._sorts[field], other.value
        if peer := self._field(other.node):
            if (sorts & self._sorts[peer]) - {type(None)}:
                return
            raise ModelError(f"{field} and {peer} have types that are never equal")
        is_written = isinstance(other.node, ast.Constant)
        if value is None and not is_written:
            return
        if type(value) is str and isinstance(other.node, ast.Name | None):
            is_written = not any(value in each for each in self._domains.values())
        if _sort(value) in sorts and not (is_written and numbers.Number not in domain):
            return
        if not isinstance(value, Symbol) and any(each == value for each in domain):
            return
        known = ", ".join("numbers" if x is numbers.Number else _spelt(x) for x in domain)
        raise ModelError(f"{field} is never {_spelt(value)}; its type allows {known}")

    def _require_same_type(self, one: _Operand, other: _Operand) -> None:
        """True equals 1, and is not 1."""
        field, value = self._field(one.node), other.value
        is_number = isinstance(value, numbers.Number) and not self._field(other.node)
        if field and is_number and type(value) not in map(type, self._domains[field]):
            raise ModelError(f"{field} is never {_spelt(value)} itself; compare values of one type")

    def _require_related(self, one: object, other: object, sort: Callable[[Any], object]) -> None:
        if _shape(one) not in (None, _shape(other)) and isinstance(other, _SINGLE + _SHAPES):
            repair = "convert one" if _shape(other) else "use `in` or len()"
            raise ModelError(f"{_kind_of(one)} and {_kind_of(other)} are never equal; {repair}")
        if not isinstance(one, enum.Enum | Record):
            return
        sorts = {sort(one), sort(other)}
        if len(sorts) == 1 or not isinstance(other, _SINGLE):
            return
        if not any(sorts <= set(map(sort, each)) for each in self._domains.values()):
            problem = f"{_spelt(one)} and {_spelt(other)} have types that are never equal"
            raise ModelError(f"{problem}; compare values of one type")

    def _field(self, node: ast.AST | None) -> str | None:
        """The field that `node` reads, by itself or through a variable that is assigned once."""
        if node not in self._fields:
            self._fields[node] = None  # a variable may be assigned from itself
            source = self._assigned(node) if isinstance(node, ast.Name) else node
            name = source.attr if isinstance(source, ast.Attribute) else ""
            match source:
                case ast.Attribute(of, "name" | "value") if field := self._field(of):
                    name = f"{field}.{name}" if f"{field}.{name}" in self._domains else name
                case ast.Call(ast.Name("str"), [of]) if field := self._field(of):
                    name = f"str({field})"
            is_field = name in self._domains and name not in self._attributes
            is_other = isinstance(source, ast.Attribute) and self._is_other_object(source)
            self._fields[node] = name if is_field and not is_other else None
        return self._fields[node]

    def _is_other_object(self, node: ast.Attribute) -> bool:
        """As `self.config.mode` is, beside a field called `mode`."""
        match node.value:
            case ast.Attribute(attr=name):
                return name not in self._domains
            case ast.Name(name):
                return name[0].isupper()
        return False

    def _assigned(self, name: ast.Name) -> ast.AST | None:
        bindings = [
            each
            for each in ast.walk(self._sources.function_of(name) or name)
            if (isinstance(each, ast.arg) and each.arg == name.id)
            or (isinstance(each, ast.Name) and each.id == name.id and type(each.ctx) is ast.Store)
        ]
        match [self._sources.parents[each] for each in bindings]:
            case [ast.Assign(value=value)]:
                return value
        return None


def is_number_class(kinds: Any) -> bool:
    return any(isinstance(example, kinds) for example in (0, 0.5)) and kinds is not object


def _require_no_identity(one: object, other: object) -> None:
    for mine, theirs in ((one, other), (other, one)):
        if isinstance(mine, Symbol) and isinstance(theirs, Symbol | numbers.Number):
            raise ModelError(f"{SYMBOLS}; write == for `is`")
    is_plain = type(one) is type(other) and type(one) in (int, float, str, tuple)
    if is_plain and one is not other and not _has_symbol((one, other)) and one == other:
        raise ModelError(f"both sides are {_spelt(one)}, yet not one object; write == for `is`")


def _require_value(value: object) -> None:
    if isinstance(value, Field):
        raise ModelError(f"{value.name} is read from the class; read it from self or a member")
    if isinstance(value, type):
        raise ModelError(f"{value.__name__} is a class; use one of its values, or isinstance()")
    if callable(value):
        name = getattr(value, "__name__", "this")
        raise ModelError(f"{name} is a method, and not its result; call it: {name}()")


def _is_named_state(node: ast.expr, value: object, parent: ast.AST) -> bool:
    if isinstance(value, enum.Enum):
        return getattr(node, "attr", getattr(node, "id", None)) == value.name
    return isinstance(node, ast.Constant) and not isinstance(parent, ast.While)


def _sort(value: object) -> object:
    """Values of different sorts are never equal."""
    if value is numbers.Number or isinstance(value, Symbol | int | float | numbers.Number):
        return numbers.Number
    return Record if isinstance(value, Record) else str if isinstance(value, str) else type(value)


def _shape(value: object) -> object:
    return next((each for each in _SHAPES if isinstance(value, each)), None)


def _kind_of(value: object) -> str:
    return f"a {type(value).__name__}" if _shape(value) else _spelt(value)


def _exact_sort(value: object) -> object:
    """Values of different sorts are never one object."""
    return Record if isinstance(value, Record) else type(value)


def _choices_of_settings(layout: Layout) -> Iterator[tuple[str, tuple[object, ...]]]:
    kind = type(layout.model)
    with contextlib.suppress(ModelError):  # an instance can do without its settings' types
        for name, hint in type_hints(kind, None, kind.__init__).items():
            is_flag = isinstance(hint, type) and issubclass(hint, enum.Flag)
            if name not in layout.fields and not is_flag:
                yield name, choices_of(hint)


def _spelt(value: object) -> str:
    if type(value) is Symbol:
        return "a number"
    return repr(value) if type(value) is str else str(value)


def _has_symbol(value: object) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_has_symbol, value))
    held = () if isinstance(value, Record | enum.Enum) else getattr(value, "__dict__", {}).values()
    return any(isinstance(each, Symbol) for each in (value, *held))


def _parts(whole: _Operand) -> list[_Operand]:
    nodes = getattr(whole.node, "elts", [])
    if len(nodes) != len(whole.value) or any(isinstance(each, ast.Starred) for each in nodes):
        nodes = [None] * len(whole.value)
    return list(map(_Operand, nodes, whole.value, strict=True))


def _aligned(subject: _Operand, pattern: ast.pattern) -> Iterator[tuple[_Operand, ast.pattern]]:
    """Each pattern inside `pattern`, with the part of the subject that it is tried on."""
    match pattern:
        case ast.MatchOr(choices):
            for each in choices:
                yield from _aligned(subject, each)
        case ast.MatchAs(ast.pattern() as inner):
            yield from _aligned(subject, inner)
        case ast.MatchSequence(parts) if isinstance(subject.value, tuple | list):
            if len(parts) == len(subject.value):
                for pair in zip(_parts(subject), parts, strict=True):
                    yield from _aligned(*pair)
        case ast.MatchClass(kwd_attrs=names, kwd_patterns=parts) if isinstance(
            subject.value, Record
        ):
            for name, part in zip(names, parts, strict=True):
                if isinstance(part, ast.MatchClass) and hasattr(subject.value, name):
                    yield _Operand(None, getattr(subject.value, name)), part
        case _:
            yield subject, pattern
