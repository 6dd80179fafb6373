"""Refuses code that looks like part of a model, and has no effect on it."""

import ast
import difflib
import inspect
import itertools
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from types import FunctionType
from typing import get_args

from leaseproof_model import Assumed, Duration, Model, Record
from leaseproof_model.language import Role
from leaseproof_model.semantics.layout import Layout, type_hints
from leaseproof_proofs.sources.models import MistakeError
from leaseproof_proofs.sources.models.instrumenting import Sources, first_line, is_users
from leaseproof_proofs.sources.models.mistakes import defined_name
from leaseproof_proofs.sources.models.surroundings import is_marked

_CALLED_FOR_THEM = {
    "workers",
    "named",
    *(f"__{name}__" for name in ("init", "init_subclass", "repr", "str", "format", "call")),
    *(f"__{name}__" for name in ("lt", "le", "gt", "ge", "bool", "len", "iter", "contains")),
    "__getitem__",
}
_ENDS_A_BLOCK = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_Finding = tuple[ast.AST, str]


def require_effects(sources: Sources, function: ast.FunctionDef) -> None:
    _refuse(sources, _idle_statements(function), _idle_names(sources, function))


def require_all_code_used(sources: Sources, layout: Layout, ran: Collection[ast.AST]) -> None:
    _refuse(sources, _unused_code(sources, layout, ran), _lost_values(sources, layout))


def require_marks_collected(sources: Sources, layout: Layout, found: list[FunctionType]) -> None:
    _refuse(sources, _lost_definitions(sources, layout), _lost_marks(sources, layout, found))


def _refuse(sources: Sources, *findings: Iterator[_Finding]) -> None:
    for node, problem in itertools.chain(*findings):
        raise sources.mistake(node, problem)


def _idle_statements(function: ast.FunctionDef) -> Iterator[_Finding]:
    for node in ast.walk(function):
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            for one, following in itertools.pairwise(block if isinstance(block, list) else ()):
                if isinstance(one, _ENDS_A_BLOCK):
                    yield following, "this line is never reached; move it up, or delete it"
        match node:
            case ast.Expr(ast.Constant(value)) if isinstance(value, str) or value is ...:
                pass
            case ast.Expr(ast.Name(name) | ast.Attribute(attr=name)):
                yield node, f"this statement does nothing; call {name}(), or assign to it"
            case ast.Expr(value) if not _may_act(value):
                yield node, "this statement does nothing; assign with =, or guard with require()"
            case ast.AnnAssign(ast.Attribute(), value=None):
                yield node, "this statement does nothing; write = for the colon"
            case ast.Assign([ast.Attribute() as to], of) if ast.unparse(to) == ast.unparse(of):
                yield node, "this assigns a field to itself; correct one side"
            case ast.For(body=body) if _always_leaves(body):
                if not any(isinstance(each, ast.Continue) for each in ast.walk(node)):
                    yield node, "this loop never gets to its second item; use any() or all()"
            case ast.Assign(value=ast.UnaryOp(ast.UAdd())):
                yield node, "this + does nothing; write += to add"


def _always_leaves(block: list[ast.stmt]) -> bool:
    match block:
        case [*_, ast.If(_, one, other)]:
            return _always_leaves(one) and _always_leaves(other)
        case [*_, ast.Return() | ast.Break()]:
            return True
    return False


def _may_act(value: ast.expr) -> bool:
    match value:
        case ast.BoolOp(values=[*_, last]) | ast.ListComp(last):
            return _may_act(last)
        case ast.IfExp(_, one, other):
            return _may_act(one) or _may_act(other)
    return isinstance(value, ast.Call | ast.Yield | ast.YieldFrom | ast.NamedExpr)


def _idle_names(sources: Sources, function: ast.FunctionDef) -> Iterator[_Finding]:
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    reads = [x for x in nodes if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Store)]
    shared = {name for x in nodes if isinstance(x, ast.Nonlocal | ast.Global) for name in x.names}
    module = sources.trees[sources.files[function]]
    constants = {x.id for each in module.body for x in _targets(each) if x.id.isupper()}

    def repeats(node: ast.AST) -> set[ast.AST]:
        """The loops and inner functions around it, which may run again after a later line."""
        kinds = ast.For, ast.While, ast.FunctionDef, ast.Lambda, ast.GeneratorExp
        return {each for each in sources.enclosing(node, function) if isinstance(each, kinds)}

    def later_reads(name: str, statement: ast.stmt) -> list[ast.Name]:
        end = statement.end_lineno or 0, statement.end_col_offset or 0
        return [
            each
            for each in reads
            if each.id == name
            if (each.lineno, each.col_offset) >= end
            or any(x in repeats(statement) or type(x) is not ast.For for x in repeats(each))
        ]

    for node in nodes:
        if isinstance(node, ast.FunctionDef) and not later_reads(node.name, node):
            yield node, f"{node.name} is inside {function.name}, and never runs; dedent it"
        if isinstance(node, ast.MatchAs) and node.name in constants and not node.pattern:
            yield node, f"`case {node.name}` matches anything; use a dotted name, or =="
        if not isinstance(node, ast.stmt):
            continue
        for target in _targets(node):
            name, uses = target.id, later_reads(target.id, node)
            if not uses and name[0] != "_" and name not in shared:
                repair = f"to set a field, name its owner, as in self.{name}; or else delete it"
                yield node, f"{name} is a local variable that is never read; {repair}"
            loops = [x for x in uses if isinstance(sources.parents[x], ast.comprehension | ast.For)]
            loops += [x for x in uses if _is_consumed(sources.parents[x])]
            if _is_iterator(getattr(node, "value", None)) and _in_sequence(sources, loops):
                yield node, f"{name} is an iterator, which its first loop uses up; make it a list"


def _targets(statement: ast.stmt) -> list[ast.Name]:
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple()) | ast.Assign(targets):
            return [each for each in targets if isinstance(each, ast.Name)]
        case ast.AugAssign(ast.Name() as name) | ast.AnnAssign(ast.Name() as name, _, ast.expr()):
            return [name]
    return []


def _is_iterator(value: ast.AST | None) -> bool:
    match value:
        case ast.GeneratorExp() | ast.Call(ast.Name("map" | "filter" | "zip")):
            return True
    return False


def _is_consumed(parent: ast.AST) -> bool:
    return isinstance(parent, ast.Call) and getattr(parent.func, "id", "next") != "next"


def _in_sequence(sources: Sources, uses: list[ast.Name]) -> bool:
    """Whether two of them are under the same branches, so that both can run."""
    branches = (ast.If, ast.IfExp, ast.match_case)
    paths = []
    for use in uses:
        chain = [use, *sources.enclosing(use)]
        paths.append({x for x, parent in itertools.pairwise(chain) if isinstance(parent, branches)})
    return any(one == other for one, other in itertools.combinations(paths, 2))


def _classes(sources: Sources, layout: Layout) -> dict[type, ast.ClassDef]:
    """The user's classes that the model and its members are made of."""
    nodes = (each for each in sources.nodes if isinstance(each, ast.ClassDef))
    by_place = {(sources.files[each], first_line(each)): each for each in nodes}
    found = {}
    for kind in (base for each in (layout.model, *layout.members) for base in type(each).__mro__):
        file = getattr(sys.modules.get(kind.__module__), "__file__", "")
        if node := by_place.get((file, vars(kind).get("__firstlineno__", 0))):
            found[kind] = node
    return found


def _decorators(function: ast.AST) -> set[str]:
    return {
        ast.unparse(getattr(each, "func", each)).rpartition(".")[2]
        for each in getattr(function, "decorator_list", ())
    }


def _lost_definitions(sources: Sources, layout: Layout) -> Iterator[_Finding]:
    classes = _classes(sources, layout)
    for kind, definition in classes.items():
        yield from _skipped_methods(sources, kind, definition)
    for body in [x.body for x in classes.values()] + [x.body for x in sources.trees.values()]:
        seen: set[str] = set()
        for node in body:
            is_kept = _decorators(node) & {"setter", "deleter", "overload", "register"}
            name = node.name if isinstance(node, ast.ClassDef) else defined_name(node)
            if name in seen and not is_kept:
                yield node, f"{name} is defined twice, so the first one is lost; rename one"
            seen |= {name} if name and not is_kept else set()


def _skipped_methods(sources: Sources, kind: type, definition: ast.ClassDef) -> Iterator[_Finding]:
    """Those under an `if` that was false, unless another branch defines them."""
    from_branches = vars(kind).keys() - set(map(defined_name, definition.body))
    for node in ast.walk(definition):
        if isinstance(node, ast.FunctionDef) and node.name not in from_branches:
            around = [*sources.enclosing(node, definition)]
            is_skipped = around and all(isinstance(each, ast.If) for each in around)
            if is_skipped and "TYPE_CHECKING" not in ast.unparse(getattr(around[0], "test", node)):
                repair = "remove the `if`; to leave an action out, write @action(when=...)"
                yield node, f"an `if` leaves a definition of {node.name} out; {repair}"


def _lost_marks(sources: Sources, layout: Layout, found: list[FunctionType]) -> Iterator[_Finding]:
    def places(values: Iterable[object]) -> set[tuple[str, int]]:
        codes = (inspect.unwrap(each).__code__ for each in values if is_marked(each))
        return {(code.co_filename, code.co_firstlineno) for code in codes}

    classes = [x for kind, x in _classes(sources, layout).items() if isinstance(layout.model, kind)]
    models = [Model]
    for each in models:
        models += each.__subclasses__()
    bases = {base for each in models for base in each.__mro__}
    collected, marked = places(x for base in bases for x in vars(base).values()), places(found)
    for file, line in sorted(marked - collected - sources.definitions.keys()):
        if file in sources.trees:
            raise MistakeError(Path(file), line, "the model does not have this mark; use a method")
    for place, node in sources.definitions.items():
        if place in marked:
            yield from _late_bindings(sources, node)
        if place not in marked and _decorators(node).isdisjoint(get_args(Role)):
            continue
        *around, _ = sources.enclosing(node)
        scope = next((x for x in around if not isinstance(x, ast.If)), None)
        is_conditional = scope and not isinstance(around[-1], ast.ClassDef)
        # A branch that was not taken. `_skipped_methods` sees that another one was.
        is_variant = scope in classes and scope is not around[0] and place not in marked
        if place in collected or is_conditional or is_variant:
            continue
        if len(node.decorator_list) > 1:
            yield node, f"{node.name} must be a plain method, with one decorator"
        repair = "as a method of its own, with any member as a parameter"
        yield node, f"the model does not have this mark; move {node.name} to the Model, {repair}"


def _late_bindings(sources: Sources, function: ast.FunctionDef) -> Iterator[_Finding]:
    """Methods that a loop defines all see its last value, so the others are lost."""
    around = sources.enclosing(function, sources.function_of(function))
    targets = (x for loop in around if isinstance(loop, ast.For) for x in ast.walk(loop.target))
    names = {each.id for each in targets if isinstance(each, ast.Name)}
    names -= {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    for node in (x for statement in function.body for x in ast.walk(statement)):
        if isinstance(node, ast.Name) and node.id in names:
            repair = f"define {function.name} in a function that takes {node.id}"
            yield node, f"{node.id} has only the loop's last value when this runs; {repair}"


def _attributes(nodes: Iterable[ast.AST], use: type[ast.expr_context]) -> dict[str, ast.AST]:
    return {x.attr: x for x in nodes if isinstance(x, ast.Attribute) and isinstance(x.ctx, use)}


def _strings(sources: Sources) -> set[str]:
    """`getattr` may take any of them for a name."""
    return {x.value for x in sources.nodes if isinstance(x, ast.Constant) and type(x.value) is str}


def _lost_values(sources: Sources, layout: Layout) -> Iterator[_Finding]:
    """A value that is set where the model does not look for it."""
    read = _attributes(sources.nodes, ast.Load).keys() | _strings(sources)
    plain = vars(layout.model).keys() - layout.families.keys()
    known = sorted(read & (layout.fields | plain))
    for kind, definition in _classes(sources, layout).items():
        # Only a subclass can mean to replace a value. Code outside the model may read any other.
        if not any(is_users(base.__module__) for base in kind.__bases__):
            continue
        stores = _attributes(ast.walk(definition), ast.Store)
        declared = {x.id: x for statement in definition.body for x in _targets(statement)}
        for name, node in (declared | stores).items():
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.65)
            if close and name not in read and (name in declared or name in plain):
                yield node, f"nothing reads {name}; write {close[0]} if that is meant, or delete it"
        for name in declared.keys() & plain - stores.keys():
            if isinstance(layout.model, kind):
                yield declared[name], f"__init__ replaces this {name}; set it there instead"


def _unused_code(sources: Sources, layout: Layout, ran: Collection[ast.AST]) -> Iterator[_Finding]:
    reads = [x for x in sources.nodes if isinstance(getattr(x, "ctx", None), ast.Load)]
    variables = {each.id for each in reads if isinstance(each, ast.Name)}
    named = {each.attr for each in sources.nodes if isinstance(each, ast.Attribute)}
    if "getattr" in variables:
        named |= _strings(sources)
    classes = _classes(sources, layout)
    # The model's `release` does not run just because a member's `release` does.
    ambiguous = {name for each in layout.members for name in dir(type(each))}
    for kind, definition in classes.items():
        parts = (x for each in definition.body for x in getattr(each, "decorator_list", [each]))
        in_class = {x.id for each in parts for x in ast.walk(each) if isinstance(x, ast.Name)}
        for node in definition.body:
            if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                continue
            name = node.name
            if isinstance(node, ast.FunctionDef):
                require_effects(sources, node)
                yield from _unused_parameters(kind, node)
            if node not in ran and (rival := _unrelated_override(layout, kind, name)):
                repair = f"list {kind.__name__} before {rival.__name__} among the bases"
                yield node, f"{rival.__name__}.{name} hides this one, so it never runs; {repair}"
            if name in _CALLED_FOR_THEM or _inherits_mark(type(layout.model), kind, name):
                continue
            if name.startswith("__") and name.endswith("__"):
                yield node, f"a model cannot define {name}; correct its name, or delete it"
            is_named = name in named and (
                name not in ambiguous or _is_called_on_self(kind, name, classes)
            )
            if node not in ran and not is_named and name not in in_class:
                repair = "call it, give it a mark such as @action or @invariant, or delete it"
                yield node, f"{name} never runs; {repair}"
    files = dict.fromkeys(sources.files[node] for node in classes.values())
    for node in (each for file in files for each in sources.trees[file].body):
        is_unused = isinstance(node, ast.FunctionDef) and node.name not in variables | named
        if is_unused and node not in ran and any(_is_of_a_step(x, layout) for x in ast.walk(node)):
            repair = "call it, or indent it into the model and give it a mark"
            yield node, f"{defined_name(node)} never runs; {repair}"


def _is_called_on_self(kind: type, name: str, classes: dict[type, ast.ClassDef]) -> bool:
    own = (x for each, node in classes.items() if issubclass(each, Model) for x in ast.walk(node))
    calls = {ast.unparse(each) for each in own if isinstance(each, ast.Attribute)}
    return not issubclass(kind, Model) or not calls.isdisjoint({f"self.{name}", f"super().{name}"})


def _is_of_a_step(node: ast.AST, layout: Layout) -> bool:
    match node:
        case ast.Attribute(ast.Name("self"), name) | ast.Attribute(attr=name, ctx=ast.Store()):
            return name in layout.fields
        case ast.Call(ast.Name("require")):
            return True
    return False


def _unrelated_override(layout: Layout, kind: type, name: str) -> type | None:
    """A class that hides `kind`'s method from every record, and does not descend from `kind`."""
    heirs = {type(each) for each in (layout.model, *layout.members) if isinstance(each, kind)}
    winners = [next((x for x in each.__mro__ if name in vars(x)), kind) for each in heirs]
    return None if any(issubclass(each, kind) for each in winners) else winners[0]


def _inherits_mark(model: type, kind: type, name: str) -> bool:
    bases = model.__mro__ if kind in model.__mro__ and kind is not Record else ()
    return any(hasattr(vars(base).get(name), "marking") for base in bases)


def _unused_parameters(kind: type, function: ast.FunctionDef) -> Iterator[_Finding]:
    read = {x.id for each in function.body for x in ast.walk(each) if isinstance(x, ast.Name)}
    parameters = [*function.args.args[1:], *function.args.kwonlyargs]
    for each in parameters if "locals" not in read else ():
        if each.arg in read or each.arg[0] == "_":
            continue
        if function.name == "__init__" and issubclass(kind, Model):
            hint = type_hints(kind, "__init__", vars(kind)["__init__"]).get(each.arg)
            if hint in (Duration, Assumed):
                yield each, f"the setting {each.arg} is never used; use it, or delete it"
        elif "invariant" in _decorators(function) and len(parameters) > 1:
            yield each, f"{function.name} says nothing of {each.arg}; use it, or delete it"
