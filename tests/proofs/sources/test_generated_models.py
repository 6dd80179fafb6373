"""Small models in varied idioms: the checker against a breadth-first search in plain Python.

The plain search runs the same source on a language of its own, which shares no code with ours.
"""

import itertools
import sys
import textwrap
from types import ModuleType
from unittest import mock

from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from leaseproof_proofs.search.explore import search
from leaseproof_proofs.sources.models import MistakeError
from leaseproof_proofs.sources.models.loader import load_model

TTL = 2
HEAD = f"""\
import functools, operator
from enum import Enum, auto
from typing import Literal
from leaseproof_model import Clock, Model, Record, Token, action, invariant, require

class Phase(Enum):
    A = auto()
    B = auto()
    C = auto()

type Mood = Literal["calm", "cross"]
NEXT = frozendict({{Phase.A: Phase.B, Phase.B: Phase.C, Phase.C: Phase.A}})

def is_in(node, *phases):
    return node.phase in phases

@functools.cache
def cached_flag(model):
    return model.flag

class Node(Record):
    phase: Phase = Phase.A
    seen: Token = 0

    @property
    def has_begun(self):
        return self.phase is not Phase.A

class Toy(Model):
    flag: bool = False
    mood: Mood = "calm"
    holder: Node | None = None
    issued: Token = 0
    age: Clock = 0

    def __init__(self):
        self.nodes = Node.named(["a", "b"])
        self.ttl = {TTL}

    @action
    def begin(self, n: Node):
        require(not n.has_begun and self.age >= 0)
        n.phase = Phase.B
"""
# Clocks are compared only in closed ways, and never negated, so that whole milliseconds suffice.
TIMED = ["self.age >= self.ttl", "self.age <= 1", "self.ttl - self.age <= 0", "1 <= self.age <= 2"]
TESTS = [
    *("self.flag", "self.mood == 'cross'", "self.mood.startswith('ca')", "n.has_begun"),
    *("n.phase is Phase.C", "n.phase in {Phase.A, Phase.C}", "is_in(n, Phase.B)"),
    *("n.phase.value > 1", "NEXT[n.phase] == Phase.A", "self.holder is n", "bool(self.holder)"),
    *("(h := self.holder) is not None and h.has_begun", "isinstance(self.holder, Node)"),
    *("all(x.has_begun for x in self.nodes)", "sum(is_in(x, Phase.C) for x in self.nodes) == 1"),
    *("(self.flag, n.phase) == (True, Phase.B)", "getattr(n, 'phase') is Phase.B"),
    *("n.seen == self.issued", "operator.lt(n.seen, self.issued)", "bool(n.seen)"),
    *("max(x.seen for x in self.nodes) > n.seen", "n.seen in [self.issued, 0]"),
]
MISREAD_TESTS = [
    *("isinstance(n.seen, int)", "type(self.age) is int", "n.seen is self.issued"),
    *("f'{n.seen}' == f'{self.issued}'", "str(n.seen) == '0'", "cached_flag(self)"),
]
EFFECTS = [
    *("self.flag = not self.flag", "self.flag ^= n.has_begun", "self.flag = self.either()"),
    *("self.mood = 'cross'", "n.phase = NEXT[n.phase]", "setattr(n, 'phase', Phase.C)"),
    *("self.holder, self.age = n, 0", "self.holder = None if self.holder else n"),
    *("n.seen = self.issued", "self.issued += 1", "n.seen = self.issued = self.issued + 1"),
    "for x in self.nodes:\n    x.phase = Phase.A if x is n else x.phase",
    "match n.phase, self.holder:\n    case Phase.B, Node():\n        n.phase = Phase.C",
    "try:\n    self.holder.phase = Phase.C\nexcept AttributeError:\n    self.flag = True",
]
MISREAD_EFFECTS = [
    "match n.seen:\n    case int():\n        n.phase = Phase.C",
    "try:\n    self.flag = self.age / 2 >= 0\nexcept Exception:\n    pass",
    "try:\n    self.flag = n.seen in {0}\nexcept TypeError:\n    pass",
]
SHAPES = [
    "require({test})\n{effect}",
    "if not ({test}):\n    return\n{effect}\nreturn f'{{n}} has {{n.seen}}'",
    "if {test}:\n{indented}\nelse:\n    self.mood = 'calm'",
    "def step():\n{indented}\nallowed = {test}\nif allowed:\n    step()",
]


def sources(tests, effects):
    atoms = st.sampled_from(tests)
    joined = st.builds(
        str.format, st.sampled_from(["({}) and ({})", "({}) or not ({})"]), atoms, atoms
    )

    def method(number, timed, shape, test, effect):
        body = shape.format(test=test, effect=effect, indented=textwrap.indent(effect, "    "))
        body = textwrap.indent(f"require({timed})\n{body}", "        ")
        return f"\n    @action\n    def step_{number}(self, n: Node):\n{body}\n"

    def source(steps, bad):
        claim = "\n    @invariant\n    def safe(self, n: Node):\n"
        claim += f"        return not ({bad})\n"
        return HEAD + "".join(method(n, *step) for n, step in enumerate(steps)) + claim

    timed = st.sampled_from(["self.ttl", *TIMED])
    step = st.tuples(timed, st.sampled_from(SHAPES), atoms | joined, st.sampled_from(effects))
    bad = st.builds("({}) and ({})".format, atoms, atoms)
    return st.builds(source, st.lists(step, min_size=1, max_size=3), bad)


class BlockedError(BaseException):
    pass


class PlainRecord:
    @classmethod
    def named(cls, names):
        return tuple(cls() for _ in names)

    def either(self):
        return self.choice


def plain_require(test):
    if not test:
        raise BlockedError


def plainly_violated(source):
    language = ModuleType("leaseproof_model")
    vars(language).update(Clock=float, Token=int, Model=PlainRecord, Record=PlainRecord)
    vars(language).update(action=lambda f: f, invariant=lambda f: f, require=plain_require)
    with mock.patch.dict(sys.modules, leaseproof_model=language):
        exec(source, scope := {"__name__": __name__})
    toy = scope["Toy"]()
    tokens = [(toy, "issued"), *((node, "seen") for node in toy.nodes)]
    places = [*tokens, *((toy, name) for name in ("flag", "mood", "holder", "age"))]
    places += [(node, "phase") for node in toy.nodes]
    actions = [getattr(toy, name) for name in dir(toy) if name.startswith(("step_", "begin"))]

    def saved():
        """Only the order of tokens matters, and no test tells one late time from another."""
        values = [getattr(*place) for place in places]
        ranks = sorted({0, *values[: len(tokens)]})
        return (*map(ranks.index, values[: len(tokens)]), *values[len(tokens) :])

    def restore(state):
        for place, value in zip(places, state, strict=True):
            setattr(*place, value)

    seen = {saved()}
    for state in (queue := list(seen)):
        restore(state)
        if not all(toy.safe(node) for node in toy.nodes):
            return True
        toy.age = min(toy.age + 1, TTL + 1)
        following = {saved()}
        for step, node, choice in itertools.product(actions, toy.nodes, (False, True)):
            restore(state)
            toy.choice = choice
            try:
                step(node)
            except BlockedError:
                continue
            following.add(saved())
        queue += following - seen
        seen |= following
    return False


def violated(source, folder):
    (path := folder.mktemp("generated") / "toy.py").write_text(source)
    try:
        own = load_model(path)
    except MistakeError as refusal:
        if not refusal.problem.startswith("safe is true of any values"):
            raise
        return False  # the plain search must agree that nothing breaks it
    return bool(search(own.build(), "safe").counterexample)


def test_the_generator_gives_both_verdicts():
    for verdict in (False, True):
        quick = settings(phases=[Phase.generate])
        assert find(
            sources(TESTS, EFFECTS), lambda x, v=verdict: plainly_violated(x) == v, settings=quick
        )


@settings(max_examples=60)
@given(source=sources(TESTS, EFFECTS))
def test_readable_idioms_are_accepted_and_get_the_plain_verdict(tmp_path_factory, source):
    assert violated(source, tmp_path_factory) == plainly_violated(source)


@settings(max_examples=60)
@given(source=sources(TESTS[::3] + MISREAD_TESTS, EFFECTS[::2] + MISREAD_EFFECTS))
def test_any_idiom_is_refused_or_gets_the_plain_verdict(tmp_path_factory, source):
    try:
        verdict = violated(source, tmp_path_factory)
    except MistakeError as refusal:
        line = source.splitlines()[refusal.line - 1].strip()
        assert any(x in line for x in MISREAD_TESTS) or any(line in x for x in MISREAD_EFFECTS)
    else:
        assert verdict == plainly_violated(source)
