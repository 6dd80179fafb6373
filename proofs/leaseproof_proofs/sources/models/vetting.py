"""Accepts a user's model only if the traced rules are known to say what its Python says.

Every path runs once under a `Watcher`, which lets through only what the tracer reads rightly. Code
with no effect is refused. Then the rules are compared with plain Python, on real values.
"""

import dataclasses
import dis
import enum
import inspect
import random
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from leaseproof.timing.file.quantities import LONGEST_MS
from leaseproof_model import Duration, Model, ModelError, Record
from leaseproof_model.language import EmptyFamily, Role
from leaseproof_model.semantics import tracing
from leaseproof_model.semantics.layout import Call, Layout, methods
from leaseproof_model.semantics.tracing import Guard
from leaseproof_proofs.search.constraints import Updates, moves
from leaseproof_proofs.sources.models.design import OwnModel
from leaseproof_proofs.sources.models.effects import require_all_code_used, require_marks_collected
from leaseproof_proofs.sources.models.instrumenting import nested_code
from leaseproof_proofs.sources.models.replay import Paths, replay, sought_answer
from leaseproof_proofs.sources.models.settings import choices_of
from leaseproof_proofs.sources.models.surroundings import Surroundings
from leaseproof_proofs.sources.models.symbolic import Symbolic, is_true, point, quotients, symbolic
from leaseproof_proofs.sources.models.watching import Watcher

_OTHER_SETTINGS, _TRIES = 2, 40
_OTHER_COUNT = 3


def vet(model: Model) -> None:
    """Raises `ModelError` or `MistakeError`, unless every reading of `model` can be trusted."""
    layout, watcher, traced = _read(model)
    watcher.require_no_idle_call()
    replay(layout, traced, model, {})


def vet_file(own: OwnModel) -> None:
    """As `vet`, at its settings and at the others that its theorem covers."""
    layout, watcher, traced = _read(own.build(), searched=True)
    with watcher.watching(steps=False):
        Layout(own.build())
    watcher.require_no_idle_call()
    require_all_code_used(watcher.sources, layout, watcher.ran)
    _require_both_outcomes(own, layout, traced)
    replay(layout, traced, own.build(), {})
    if own.free:
        vet_symbolic(own.kind, own.values, own.free)
    if count := own.counted:
        size = max(_OTHER_COUNT, *(len(kinds) for _, _, kinds in methods(own.kind)))
        other = size + (size == own.values[count])
        vet_symbolic(own.kind, {**own.values, count: other}, own.free, others=1)


def vet_symbolic(
    kind: type[Model], values: Mapping[str, Any], free: list[str], others: int = _OTHER_SETTINGS
) -> None:
    """As `vet`, with symbols for the `free` durations, and at several of their values."""
    built = symbolic(kind, values, free)
    layout, watcher, traced = _read(built.model)
    with watcher.watching(steps=False):
        symbolic(kind, values, free)
    for timings in _points(built, others):
        settings = {**values, **dict(zip(free, timings.values(), strict=True))}
        replay(layout, traced, kind(**settings), timings)


def _points(built: Symbolic, others: int) -> Iterator[dict[str, int]]:
    """The durations that are set, and then others at which `__init__` goes the same way."""
    here, pick = {name: ms for name, (ms, _) in built.here.items()}, random.Random(0)
    yield here
    for attempt in range(_TRIES if here else 0):
        scale = (1000, 2)[attempt % 2]
        timings = {
            name: min(pick.randint(1, scale * ms + 1), LONGEST_MS) for name, ms in here.items()
        }
        if others and all(is_true(x, point(timings)) for x in built.path):
            others -= 1
            yield timings


def _read(model: Model, *, searched: bool = False) -> tuple[Layout, Watcher, dict[Call, Paths]]:
    layout = Layout(model)
    surroundings = Surroundings(model)
    watcher = Watcher(surroundings, layout)
    require_marks_collected(watcher.sources, layout, surroundings.functions)
    if searched:
        _require_families(layout, surroundings)
        _require_claims(layout)
    _require_members(layout)

    def traced(call: Call) -> Paths:
        def require_no_change() -> None:
            if name := surroundings.changed():
                raise ModelError(f"{call.name} changes {name}, but only fields can hold state")

        def run() -> object:
            changes = watcher.changes
            try:
                return call.run()
            finally:
                if watcher.changes != changes:  # the next path might undo it
                    require_no_change()

        try:
            paths = _paths(layout, dataclasses.replace(call, run=run))
            require_no_change()
            _require_no_divided_field(layout, call, paths)
            if searched and call.marking.role not in ("lemma", "deadline", "condition"):
                _require_searchable(layout, call, paths)
        except ModelError as error:
            error.owner, error.name = type(model), call.name
            raise
        return paths

    with watcher.watching(steps=True):
        calls = (call for role in get_args(Role) for call in layout.calls(role))
        return layout, watcher, {call: traced(call) for call in calls}


def _paths(layout: Layout, call: Call) -> Paths:
    if call.marking.role == "action":
        return [(rule.guard, rule.updates) for rule in tracing.rules(layout, call)]
    if call.marking.role == "deadline":
        return [(x.guard, (x.slot, x.bound)) for x in tracing.limits(layout, call)]
    return [(guard, {}) for guard in tracing.cases(layout, call, sought_answer(call))]


def _require_no_divided_field(layout: Layout, call: Call, paths: Paths) -> None:
    """A quotient is taken for a timing, which never changes."""
    sums = [atom.difference for guard, _ in paths for atom in guard.atoms]
    sums += [due[1] for _, due in paths if call.marking.role == "deadline"]
    for quotient in (each for value in sums for each in quotients(value)):
        for name in layout.slot_numbers.keys() & dict(quotient.dividend.terms).keys():
            raise ModelError(f"{call.name} divides {name}; multiply the other side")


def _require_searchable(layout: Layout, call: Call, paths: Paths) -> None:
    def check(guard: Guard, updates: Updates) -> None:
        list(moves(layout, guard, updates))

    try:
        for guard, updates in paths:
            check(guard, updates)
    except ModelError:
        with tracing.ON_USE.set(check):
            _paths(layout, call)  # again, to fail at the very line
        raise


def _require_claims(layout: Layout) -> None:
    kind = type(layout.model)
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


def _require_both_outcomes(own: OwnModel, layout: Layout, traced: Mapping[Call, Paths]) -> None:
    """An action that changes no state, or an invariant that none breaks, says nothing."""
    possible = {call.name for call, paths in traced.items() if paths}
    effective = {call.name for call, paths in traced.items() if _matters(call, paths)}
    for name, role in {x.name: x.marking.role for x in traced if x.name not in effective}.items():
        method = inspect.unwrap(getattr(own.kind, name))
        if role == "invariant":
            problem = "is true of any values at all, so it checks nothing"
        elif role != "action" or not _reads_only_fields(layout, method):
            continue
        elif name not in possible:
            problem = "can happen in no state, so it has no effect"
        elif any(each.opname == "STORE_ATTR" for each in dis.get_instructions(method)):
            problem = "never gets to assign a field, so it has no effect"
        else:  # it is meant to change nothing, as a read is
            continue
        if not any(_matters_with(own, changes, name) for changes in _variants(own)):
            repair = "look at its `and`, `or` and `not`, and for a loop over too few members"
            raise ModelError(f"{name} {problem}; {repair}", own.kind, name)


def _matters(call: Call, paths: Paths) -> bool:
    return any(updates or call.marking.role != "action" for _, updates in paths)


def _variants(own: OwnModel) -> Iterator[Mapping[str, object]]:
    """Changes of settings, one of which may have switched a method off."""
    yield {name: each.default for name, each in own.settings.items()}
    for name, setting in own.settings.items():
        others = choices_of(setting.kind)
        if setting.kind is bool:
            others = (False, True)
        elif setting.kind == Duration:
            others = (1, LONGEST_MS)
        yield from ({name: each} for each in others)


def _matters_with(own: OwnModel, changes: Mapping[str, object], name: str) -> bool:
    try:
        layout = Layout(own.build(**changes))
        return any(_matters(call, _paths(layout, call)) for call in layout.named(name))
    except Exception:  # the model refuses these settings
        return False


def _reads_only_fields(layout: Layout, method: Any) -> bool:
    """Otherwise a constant, or a family that is left empty, may have switched the method off."""
    fields = layout.fields
    states = {x.name for slot in layout.slots for x in slot.domain if isinstance(x, enum.Enum)}
    names = {each for code in nested_code(method.__code__) for each in code.co_names}
    classes = {each for each in names if isinstance(method.__globals__.get(each), type)}
    groups = {
        each
        for each, value in vars(layout.model).items()
        if type(value) in (tuple, list) and all(isinstance(x, Record) for x in value)
    }
    known = fields | states | classes | groups | {"require", "any", "all", "len", "sum"}
    return not method.__closure__ and names <= known and not names.isdisjoint(fields)


def _require_families(layout: Layout, surroundings: Surroundings) -> None:
    members = set(map(id, layout.members))
    for name, member in surroundings.members:
        if id(member) not in members:
            problem = (
                f"{name} must be a tuple of members, as Record.named([...]) gives, and __init__ "
                "must store it in an attribute of the model"
            )
            raise ModelError(problem, type(layout.model), "__init__")


def _require_members(layout: Layout) -> None:
    """A method with too few members to run on is silently absent, unless a family is left empty."""
    model, kind = layout.model, type(layout.model)
    left_empty = [each.kind for each in vars(model).values() if isinstance(each, EmptyFamily)]
    bound = {call.name for role in get_args(Role) for call in layout.calls(role)}
    for name, marking, wanted in methods(kind):
        if name in bound or (marking.when and not marking.when(model)):
            continue
        missing = [x for x in wanted if not any(isinstance(each, x) for each in layout.members)]
        for each in missing:
            if not any(issubclass(empty, each) for empty in left_empty):
                repair = f"in __init__, set an attribute to {each.__name__}.named([...])"
                raise ModelError(f"{name} needs a {each.__name__}; {repair}", kind, name)
        if not missing and marking.role in ("action", "deadline"):
            problem = (
                f"{name} would never run: it takes {len(wanted)} distinct members, and there are "
                "too few; add members, or take fewer parameters"
            )
            raise ModelError(problem, kind, name)
