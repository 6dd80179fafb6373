"""Recompiles a user's functions so that they report to a watcher, as pytest does with `assert`.

Python lets no object see `is`, `type()`, a `match` or an `except`, so a symbol cannot report those
itself. Each report has the number of its node, and gives back the value that it was shown.
"""

import ast
import contextlib
import copy
import functools
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType

from leaseproof_proofs.sources.models import MistakeError

WATCHER = "__watcher__"
_OURS = ("leaseproof", "leaseproof_model", "leaseproof_proofs")


def is_users(module: str | None) -> bool:
    """Whether the module of that name is neither Python's, a library's nor ours."""
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    package = (module or "").partition(".")[0]
    if not file or package in _OURS or package in sys.stdlib_module_names:
        return False
    return {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Itself, and that of each function and class inside it."""
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from nested_code(each)


def first_line(node: ast.FunctionDef | ast.ClassDef) -> int:
    return min([node.lineno, *(each.lineno for each in node.decorator_list)])


class Sources:
    """The syntax trees of some files, with each node numbered."""

    def __init__(self, files: Iterable[str]) -> None:
        self.trees: dict[str, ast.Module] = {}
        self.nodes: list[ast.AST] = []
        self.parents: dict[ast.AST, ast.AST] = {}
        self.files: dict[ast.AST, str] = {}
        self.definitions: dict[tuple[str, int], ast.FunctionDef] = {}
        """By file and first line."""
        self.tested: set[ast.AST] = set()
        """The expressions of which only the truth matters."""
        self._texts: dict[str, bytes] = {}
        for file in files:
            # A notebook's cell has no file. The replay still covers it.
            with contextlib.suppress(OSError), warnings.catch_warnings(action="ignore"):
                self._add(file, Path(file).read_bytes())

    def _add(self, file: str, text: bytes) -> None:
        self._texts[file], self.trees[file] = text, ast.parse(text, file)
        for node in ast.walk(self.trees[file]):
            self.nodes.append(node)
            self.files[node] = file
            self.parents |= dict.fromkeys(ast.iter_child_nodes(node), node)
            if isinstance(node, ast.FunctionDef):
                self.definitions[file, first_line(node)] = node
            self.tested.update(_truth_tests(node, node in self.tested))

    def definition(self, code: CodeType) -> ast.FunctionDef | None:
        return self.definitions.get((code.co_filename, code.co_firstlineno))

    def enclosing(self, node: ast.AST, inside: ast.AST | None = None) -> Iterator[ast.AST]:
        """From its parent outwards."""
        while self.parents.get(node, inside) is not inside:
            yield (node := self.parents[node])

    def function_of(self, node: ast.AST) -> ast.FunctionDef | None:
        return next((x for x in self.enclosing(node) if isinstance(x, ast.FunctionDef)), None)

    def mistake(self, node: ast.AST, problem: str) -> MistakeError:
        return MistakeError(Path(self.files[node]), getattr(node, "lineno", 1), problem)

    @functools.cached_property
    def _reporting(self) -> dict[tuple[str, str, int], list[CodeType]]:
        found: dict[tuple[str, str, int], list[CodeType]] = {}
        with warnings.catch_warnings(action="ignore"):
            twins = {file: ast.parse(text, file) for file, text in self._texts.items()}
            nodes = [node for twin in twins.values() for node in ast.walk(twin)]
            tested = {x for x, own in zip(nodes, self.nodes, strict=True) if own in self.tested}
            reporting = _Reporting({node: number for number, node in enumerate(nodes)}, tested)
            for file, twin in twins.items():
                ast.fix_missing_locations(reporting.visit(twin))
                for code in nested_code(compile(twin, file, "exec", dont_inherit=True)):
                    found.setdefault(_place(code), []).append(code)
        return found

    @contextlib.contextmanager
    def reporting_to(self, watcher: object, functions: Iterable[FunctionType]) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for function in functions:
                code = function.__code__
                twins = self._reporting.get(_place(code), [])
                if len(twins) > 1:  # lambdas that share a line
                    twins = [each for each in twins if _end(each) == _end(code)]
                match twins:
                    case [twin] if twin.co_freevars == code.co_freevars:
                        undo.callback(setattr, function, "__code__", code)
                        function.__code__ = twin
                        # A closure that is made meanwhile keeps its code, and goes on reporting.
                        undo.callback(function.__globals__.__setitem__, WATCHER, Deaf())
                        function.__globals__[WATCHER] = watcher
            yield


class Deaf:
    """The watcher when nobody watches. Each report ends with the value to give back."""

    def __getattr__(self, _: str) -> object:
        return lambda *report: report[-1]


def _place(code: CodeType) -> tuple[str, str, int]:
    return code.co_filename, code.co_qualname, code.co_firstlineno


def _end(code: CodeType) -> tuple[int, int]:
    return max((line or 0, column or 0) for _, line, _, column in code.co_positions())


def pattern_names(node: ast.Match) -> list[ast.expr]:
    """The values and classes that its patterns name."""
    patterns = [each for case in node.cases for each in ast.walk(case.pattern)]
    values = [each.value for each in patterns if isinstance(each, ast.MatchValue)]
    return values + [each.cls for each in patterns if isinstance(each, ast.MatchClass)]


class _Reporting(ast.NodeTransformer):
    def __init__(self, numbers: dict[ast.AST, int], tested: set[ast.AST]) -> None:
        self._numbers = numbers
        self._tested = tested

    def _report(self, what: str, about: ast.AST, *values: ast.expr) -> ast.expr:
        method = ast.copy_location(ast.Attribute(ast.Name(WATCHER), what), about)
        # A traceback shows the line on which the method's name ends.
        method.end_lineno, method.end_col_offset = method.lineno, method.col_offset
        call = ast.Call(method, [ast.Constant(self._numbers[about]), *values])
        return ast.copy_location(call, about)

    def _statement(self, what: str, about: ast.AST) -> ast.stmt:
        return ast.copy_location(ast.Expr(self._report(what, about)), about)

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.pattern | ast.arg | ast.TypeAlias):
            return node
        names = copy.deepcopy(pattern_names(node)) if isinstance(node, ast.Match) else []
        self.generic_visit(node)
        match node:
            case ast.FunctionDef():
                node.body.insert(0, self._statement("entered", node))
            case ast.ExceptHandler():
                node.body.insert(0, self._statement("caught", node))
            case ast.Call():
                node.func = self._report("calling", node, node.func)
            case ast.Compare():
                node.left = self._report("first_operand", node, node.left)
                node.comparators = [
                    self._report("next_operand", node, ast.Constant(place), each)
                    for place, each in enumerate(node.comparators)
                ]
            case ast.Match():
                node.subject = self._report("matching", node, ast.Tuple(names), node.subject)
            case ast.Expr(ast.Call()):
                node.value = self._report("dropped", node, self._report("began", node), node.value)
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                node.value = self._report("assigning", node, node.value)
        is_plain = isinstance(node, ast.BoolOp | ast.Compare | ast.Starred)
        if node in self._tested and isinstance(node, ast.expr) and not is_plain:
            return self._report("testing", node, node)
        return node


def _truth_tests(node: ast.AST, is_tested: bool) -> list[ast.expr]:
    """The parts of `node` of which only the truth matters."""
    match node:
        case ast.BoolOp(values=values):
            return values if is_tested else values[:-1]
        case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Assert(test):
            return [test]
        case ast.UnaryOp(ast.Not(), test) | ast.match_case(guard=ast.expr() as test):
            return [test]
        case ast.Call(ast.Name("require" | "bool") | ast.Attribute(attr="require"), [test]):
            return [test]
        case ast.Call(ast.Name("any" | "all"), [ast.GeneratorExp(test) | ast.ListComp(test)]):
            return [test]
        case ast.Call(ast.Name("any" | "all"), [ast.List(tests) | ast.Tuple(tests)]):
            return tests
        case ast.comprehension(ifs=tests):
            return tests
    return []
