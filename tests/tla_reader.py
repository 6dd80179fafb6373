"""Evaluates the TLA+ that `export` writes, from its text alone, as TLC would.

It knows only that much of the language. Like TLC, it refuses a name that is defined twice, a step
that leaves a variable open, and a comparison of two types.
"""

import itertools
import operator
import re

_TOKEN = re.compile(r'"[^"\\]*"|\\[a-zA-Z]+|/\\|\\/|<<|>>|\|->|==|<=|>=|-?\d+|\w+|\S')
_JUNCTIONS = {"/\\": "and", "\\/": "or"}
_PRECEDENCE = {"/\\": 1, "\\cup": 5, "+": 6, "*": 7} | dict.fromkeys(
    ["=", "#", "<", "<=", ">", ">=", "\\in", "\\notin"], 3
)


def _equal(a, b):
    assert type(a) is type(b), f"TLC cannot compare {a!r} with {b!r}"
    return a == b


_BINARY = {
    "=": _equal,
    "#": lambda a, b: not _equal(a, b),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "\\in": lambda a, b: any(_equal(a, each) for each in b),
    "\\notin": lambda a, b: not any(_equal(a, each) for each in b),
    "\\cup": operator.or_,
    "+": operator.add,
    "*": operator.mul,
}


class Function(dict):
    def __hash__(self):
        return hash(frozenset(self.items()))


class _Parser:
    def __init__(self, text):
        self.tokens = [
            (found[0], found.start())
            for line in text.split("\n")
            for found in _TOKEN.finditer(line)
        ][::-1]
        self.margin = -1

    def peek(self):
        """A token that is not to the right of the enclosing bullet ends the item."""
        return self.tokens[-1][0] if self.tokens and self.tokens[-1][1] > self.margin else None

    def take(self, *expected):
        assert self.peek() and (not expected or self.peek() in expected), self.tokens[:-9:-1]
        return self.tokens.pop()[0]

    def skip(self, token):
        return self.peek() == token and self.take()

    def listed(self, closing, *items):
        items = list(items)
        while not self.skip(closing):
            if items:
                self.take(",")
            items.append(self.expression())
        return items

    def expression(self, above=0):
        left = self.operand()
        while _PRECEDENCE.get(self.peek(), 0) > above:
            symbol = self.take()
            right = self.expression(_PRECEDENCE[symbol])
            left = ("and", [left, right]) if symbol == "/\\" else ("binary", symbol, left, right)
        return left

    def after(self, token):
        self.take(token)
        return self.expression()

    def operand(self):
        if (bullet := self.peek()) in _JUNCTIONS:
            outer, column, items = self.margin, self.tokens[-1][1], []
            while self.tokens[-1:] == [(bullet, column)]:
                self.tokens.pop()
                self.margin = column
                items.append(self.expression())
            self.margin = outer
            return _JUNCTIONS[bullet], items
        node = self.simple(self.take())
        while True:
            if self.skip("'"):
                node = "primed", node
            elif self.skip("["):
                node = "apply", node, *self.listed("]")
            else:
                return node

    def simple(self, token):
        match token:
            case "~":
                return "not", self.expression(2)
            case "\\E":
                return "exists", self.listed(":"), self.expression()
            case "IF":
                return "if", self.expression(), self.after("THEN"), self.after("ELSE")
            case "LET":
                return "let", self.take(), self.after("=="), self.after("IN")
            case "UNCHANGED":
                kept = self.operand()
                return "and", [("binary", "=", ("primed", x), x) for x in kept[1]]
            case "<<":
                return "tuple", self.listed(">>")
            case "{":
                first = self.expression()
                if not self.skip(":"):
                    return "set", self.listed("}", first)
                [second] = self.listed("}")
                is_filter = first[:2] == ("binary", "\\in")
                return ("filter", first, second) if is_filter else ("map", second, first)
            case "[":
                first, changes = self.expression(), []
                if self.skip("|->"):
                    return "function", first, *self.listed("]")
                while self.take("EXCEPT", ",", "]") != "]":
                    self.take("!"), self.take("[")
                    changes.append((*self.listed("]"), self.after("=")))
                return "except", first, changes
            case "TRUE" | "FALSE":
                return "value", token == "TRUE"
            case _ if token[0] == '"':
                return "value", token[1:-1]
            case _ if re.fullmatch(r"-?\d+", token):
                return "value", int(token)
        assert re.fullmatch(r"[A-Za-z]\w*", token, re.ASCII), token
        return "name", token, self.listed(")") if self.skip("(") else []


class Spec:
    """A state is a `Function` from the variables' names."""

    def __init__(self, module, config):
        body = re.fullmatch(r"(?s).*?---- MODULE \w+ ----\n(.*)\n====\n", module)[1]
        body = re.sub(r"(?m)\\\*.*|^----|^EXTENDS .*", "", body)
        self.definitions, self.variables = {}, []
        for unit in re.split(r"\n(?=\S)", body.strip()):
            if unit.startswith("VARIABLES"):
                self.variables = [name.strip() for name in unit[9:].split(",")]
            elif unit.strip() != "Spec == Init /\\ [][Next]_vars":
                parser = _Parser(unit)
                _, name, parameters = parser.operand()
                parameters = [each[1] for each in parameters]
                assert not {name, *parameters} & {*self.definitions, *self.variables}, name
                self.definitions[name] = parameters, parser.after("==")
                assert not parser.tokens, unit
        settings = dict(line.split() for line in config.splitlines() if line[:2] != "\\*")
        assert settings["SPECIFICATION"] == "Spec"
        self._invariant, self._view = settings["INVARIANT"], settings.get("VIEW", "vars")
        starts = self.definitions["Init"][1][1]
        self.initial = Function({x[1]: self._value(v, {}, {}, {}) for _, _, x, v in starts})

    def holds(self, state):
        return self._value(("name", self._invariant, []), {}, state, {})

    def view(self, state):
        return self._value(("name", self._view, []), {}, state, {})

    def steps(self, state):
        """Pairs of the operator that `Next` applied, with its arguments, and the state after."""
        for node in self.definitions["Next"][1][1]:
            bounds, body = node[1:] if node[0] == "exists" else ([], node)
            _, name, arguments = body[1][-1] if body[0] == "and" else body
            for bound in self._choices(bounds, {}, state, {}):
                for new in self._steps(body, bound, state, {}):
                    assert new.keys() == set(self.variables), f"{name} leaves a variable open"
                    yield (name, *(bound[each[1]] for each in arguments)), Function(new)

    def reachable(self):
        queue, seen = [self.initial], {self.view(self.initial)}
        for state in queue:
            for _, new in self.steps(state):
                if (view := self.view(new)) not in seen:
                    seen.add(view)
                    queue.append(new)
        return queue

    def _choices(self, bounds, bound, old, new):
        sets = [sorted(self._value(each[3], bound, old, new)) for each in bounds]
        for values in itertools.product(*sets):
            yield bound | {each[2][1]: value for each, value in zip(bounds, values, strict=True)}

    def _call(self, name, arguments, *frame):
        parameters, body = self.definitions[name]
        return body, {p: self._value(a, *frame) for p, a in zip(parameters, arguments, strict=True)}

    def _steps(self, node, bound, old, new):
        match node:
            case "and", items:
                partial = [new]
                for item in items:
                    partial = [y for x in partial for y in self._steps(item, bound, old, x)]
                return partial
            case "or", items:
                return [each for item in items for each in self._steps(item, bound, old, new)]
            case "exists", bounds, body:
                choices = self._choices(bounds, bound, old, new)
                return [each for choice in choices for each in self._steps(body, choice, old, new)]
            case "let", name, value, body:
                inner = bound | {name: self._value(value, bound, old, new)}
                return self._steps(body, inner, old, new)
            case "name", name, arguments if name in self.definitions:
                return self._steps(*self._call(name, arguments, bound, old, new), old, new)
            case "binary", "=", ("primed", (_, name, _)), value if name not in new:
                return [new | {name: self._value(value, bound, old, new)}]
        return [new] if self._value(node, bound, old, new) else []

    def _value(self, node, bound, old, new):
        def value(inner, names=bound):
            return self._value(inner, names, old, new)

        match node:
            case "value", constant:
                return constant
            case "name", "Cardinality", [members]:
                return len(value(members))
            case "name", name, arguments:
                if name in self.definitions:
                    return value(*self._call(name, arguments, bound, old, new))
                return bound[name] if name in bound else old[name]
            case "apply", function, argument:
                return value(function)[value(argument)]
            case "binary", symbol, left, right:
                return _BINARY[symbol](value(left), value(right))
            case "and", items:
                return all(map(value, items))
            case "or", items:
                return any(map(value, items))
            case "not", inner:
                return not value(inner)
            case "primed", inner:
                return self._value(inner, bound, new, None)
            case "if", condition, then, otherwise:
                return value(then if value(condition) else otherwise)
            case "tuple", items:
                return tuple(map(value, items))
            case "set", items:
                return frozenset(map(value, items))
            case "except", function, changes:
                return Function(value(function) | {value(k): value(v) for k, v in changes})
            case "exists", bounds, body:
                return any(value(body, each) for each in self._choices(bounds, bound, old, new))
        kind, over, body = node
        choices = self._choices([over], bound, old, new)
        table = Function({each[over[2][1]]: value(body, each) for each in choices})
        if kind == "filter":
            return frozenset(key for key in table if table[key])
        return frozenset(table.values()) if kind == "map" else table
