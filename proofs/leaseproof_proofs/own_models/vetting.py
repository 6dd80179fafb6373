"""Runs every path of a user's model once, and refuses what a search would misread."""

import ast
import collections
import inspect
import sys
from collections.abc import Iterator
from typing import Any

from leaseproof_model import Model, ModelError, Record, tracing
from leaseproof_model.language import Role
from leaseproof_model.layout import Call, Layout, methods
from leaseproof_model.tracing import Guard
from leaseproof_proofs.own_models.mistakes import definitions
from leaseproof_proofs.own_models.slips import require_possible_strings, uncalled_methods_refused
from leaseproof_proofs.search.constraints import Updates, moves

_RUN_ON_STATES: tuple[Role, ...] = (
    "action",
    "deadline",
    "invariant",
    "witness",
    "close_call",
    "lemma",
)
_CONTAINERS = (list, set, frozenset, tuple, dict, collections.deque)


def vet(model: Model) -> None:
    kind = type(model)
    _require_families(model)
    layout = Layout(model)
    for each in dict.fromkeys(map(type, (model, *layout.members))):
        _require_visible_marks(each)
    marked = {name: marking for name, marking, _ in methods(kind)}
    roles = {marking.role for marking in marked.values()}
    for role in ("invariant", "action"):
        if role not in roles:
            raise ModelError(f"{kind.__name__} has no @{role}, so there is nothing to check", kind)
    for name, marking in marked.items():
        if marking.role in ("invariant", "witness"):
            layout.named(name)
        if marking.role == "deadline" and not marking.met_by:
            raise ModelError(f"{name} must name the actions that meet it", kind, name)
        for other in marking.met_by:
            if other not in marked or marked[other].role != "action":
                raise ModelError(f"{name} is met by {other!r}, which is not an @action", kind, name)
    require_possible_strings(layout)
    with uncalled_methods_refused([model, *layout.members]):
        _require_members(layout)
        _require_enough_members(layout)
        _vet_calls(layout)


def _vet_calls(layout: Layout) -> None:
    for role in _RUN_ON_STATES:
        for call in layout.calls(role):
            try:
                _vet_call(layout, call)
            except ModelError as error:
                error.owner, error.name = type(layout.model), call.name
                raise


def _require_families(model: Model) -> None:
    families = {name: value for name, value in vars(model).items() if _is_family(value)}
    members = {id(member) for family in families.values() for member in family}
    for name, value in vars(model).items():
        if any(id(each) not in members and each is not model for each in _records_in(value)):
            problem = f"{name} must be a tuple of members, as Record.named([...]) gives"
            raise ModelError(problem, type(model), "__init__")


def _require_members(layout: Layout) -> None:
    """A method with nobody to run on is silently absent. An empty family says that is meant."""
    kind = type(layout.model)
    if any(isinstance(value, tuple) and not value for value in vars(layout.model).values()):
        return
    for name, marking, wanted in methods(kind):
        for each in wanted if not marking.when or marking.when(layout.model) else ():
            if not any(isinstance(member, each) for member in layout.members):
                repair = f"in __init__, set an attribute to {each.__name__}.named([...])"
                raise ModelError(f"{name} needs a {each.__name__}; {repair}", kind, name)


def _require_enough_members(layout: Layout) -> None:
    """Parameters take distinct members, so with too few a step is silently absent too."""
    kind = type(layout.model)
    bound = {call.name for call in (*layout.calls("action"), *layout.calls("deadline"))}
    for name, marking, wanted in methods(kind):
        is_wanted = not marking.when or marking.when(layout.model)
        has_each = all(any(isinstance(m, each) for m in layout.members) for each in wanted)
        if marking.role in ("action", "deadline") and is_wanted and has_each and name not in bound:
            problem = (
                f"{name} would never run: it takes {len(wanted)} distinct members, and there are "
                "too few; add members, or take fewer parameters"
            )
            raise ModelError(problem, kind, name)


def _is_family(value: object) -> bool:
    return isinstance(value, tuple) and all(isinstance(each, Record) for each in value)


def _records_in(value: object) -> Iterator[Record]:
    if isinstance(value, Record):
        yield value
    elif isinstance(value, _CONTAINERS):
        for each in value.items() if isinstance(value, dict) else value:
            yield from _records_in(each)


def _require_visible_marks(kind: type) -> None:
    """A marked method that the search would not see could hide a violation."""
    for base in kind.__mro__[:-1]:
        for name, value in vars(base).items():
            inner = (
                value.fget if isinstance(value, property) else getattr(value, "__wrapped__", value)
            )
            if hasattr(value, "cache_info"):
                raise ModelError(f"{name} is cached, so it would not see fields change", base, name)
            if not hasattr(inner, "marking"):
                continue
            if not issubclass(kind, Model):
                problem = f"move {name} to the Model, with a {kind.__name__} as its parameter"
                raise ModelError(problem, base, name)
            if not inspect.isfunction(value) or not hasattr(value, "marking"):
                raise ModelError(f"{name} must be a plain method, with one decorator", base, name)
        found = None if base in (Model, Record) else definitions(base)
        functions = [n for n in (found[1].body if found else ()) if isinstance(n, ast.FunctionDef)]
        for name, count in collections.Counter(each.name for each in functions).items():
            if count > 1 and not isinstance(vars(base).get(name), property):
                raise ModelError(f"{name} is defined twice, so the first one is lost", base, name)


def _vet_call(layout: Layout, call: Call) -> None:
    before = _outside_fields(layout)
    paths = _paths(layout, call)
    for name, value in _outside_fields(layout).items():
        if before.get(name) != value:
            raise ModelError(f"{call.name} changes {name}, but only fields can hold state")
    if _paths(layout, call) != paths:
        raise ModelError(f"{call.name} differs from run to run; use self.either() for a choice")
    if call.marking.role in ("lemma", "deadline"):
        return

    def require_searchable(guard: Guard, updates: Updates) -> None:
        list(moves(layout, guard, updates))

    try:
        for guard, updates in paths:
            require_searchable(guard, updates)
    except ModelError:
        previous = tracing.ON_USE.set(require_searchable)
        try:
            _paths(layout, call)  # again, to fail at the very line
        finally:
            tracing.ON_USE.reset(previous)
        raise


def _paths(layout: Layout, call: Call) -> list[tuple[Guard, Any]]:
    if call.marking.role == "action":
        return [(rule.guard, rule.updates) for rule in tracing.rules(layout, call)]
    if call.marking.role == "deadline":
        return [(limit.guard, limit.bound) for limit in tracing.limits(layout, call)]
    guards = (guard for answer in (False, True) for guard in tracing.cases(layout, call, answer))
    return [(guard, {}) for guard in guards]


def _outside_fields(layout: Layout) -> dict[str, str]:
    """The attributes and globals in which a model might try to keep state."""
    records = (layout.model, *layout.members)
    kinds = dict.fromkeys(base for record in records for base in type(record).__mro__[:-1])
    modules = (sys.modules.get(kind.__module__) for kind in kinds if kind not in (Model, Record))
    return {
        f"{name} of {getattr(home, '__name__', home)}": _contents(value)
        for home in (*records, *kinds, *filter(None, modules))
        for name, value in vars(home).items()
        if not name.startswith("__") and name not in ("_frame", "_slots") and not callable(value)
    }


def _contents(value: object) -> str:
    """The insides of a library's objects, such as a logger's cache, are not the model's state."""
    is_library = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    hidden = is_library or isinstance(value, Record)
    return repr((value, None if hidden else getattr(value, "__dict__", None)))
