"""Ordinary slips are refused at their line, and ordinary idioms are read as Python reads them."""

import textwrap
from fractions import Fraction

import pytest

from leaseproof_model import Model, ModelError, Token, action, drifting, invariant, require
from leaseproof_proofs.binding import Binding, assert_conforms
from leaseproof_proofs.search.explore import search
from leaseproof_proofs.sources.models import MistakeError, watching
from leaseproof_proofs.sources.models.loader import load_model
from support import cli

SOURCE = """\
import collections, contextlib, copy, dataclasses, functools, itertools, logging, math, operator
import os, queue, random, time, typing
from enum import Enum, IntEnum, StrEnum, auto
from typing import Annotated, ClassVar, Literal, NamedTuple, Self
from leaseproof_model import *

class Phase(Enum):
    IDLE = auto()
    BUSY = auto()

class Job(Enum):
    BUSY = auto()

{top}

class Client(Record):
    phase: Phase = Phase.IDLE
    mood: Literal["calm", "cross"] = "calm"
    seen: Token = 0
{client}

class Lock(Model):
    holder: Client | None = None
    issued: Token = 0
    age: Clock = 0
    hit: bool = False

    def __init__(self, clients: Count = 2, ttl: Duration = 10):
        self.clients = Client.named(f"client {{n}}" for n in range(clients))
        self.ttl = ttl
{init}

    @action
    def take(self, c: Client):
        require(self.holder is None or self.age >= self.ttl)
        self.issued += 1
        self.holder, self.age, c.phase, c.seen = c, 0, Phase.BUSY, self.issued

    @action
    def strike(self, c: Client):
{body}

    @invariant
    def unhurt(self):
        return not self.hit

{lock}

{end}
"""
INDENTS = {"top": 0, "client": 4, "init": 8, "body": 8, "lock": 4, "end": 0}
THEOREM = "@condition\ndef positive(self):\n    return self.ttl > 0\n"


@pytest.fixture
def model(tmp_path):
    def write(body="self.hit = True", **parts):
        parts["body"] = body
        texts = {k: textwrap.indent(parts.get(k, ""), " " * n) for k, n in INDENTS.items()}
        (path := tmp_path / "mine.py").write_text(SOURCE.format(**texts))
        return path

    return write


def guarded(test, **parts):
    return {"body": f"require({test})  # here\nself.hit = True", **parts}


def catching(line, handler="except Exception:"):
    return {"body": f"try:\n    {line}\n{handler}\n    return\nself.hit = True"}


SLIPS = {
    "is on tokens": (guarded("c.seen is self.issued"), "write =="),
    "type of a token": (guarded("type(c.seen) is int"), "type()"),
    "isinstance of a clock": (guarded("isinstance(self.age, int | float)"), "its type"),
    "type passed on": (guarded("int in map(type, [c.seen])"), "cannot be traced"),
    "hasattr of a token": (guarded("hasattr(c.seen, 'real')"), "attributes"),
    "class of a token": (guarded("c.seen.__class__ is int"), "__class__"),
    "str of a token": (guarded("str(c.seen) == '7'"), "its text"),
    "percent of a token": (guarded("'%s' % c.seen == '7'"), "its text"),
    "repr of a tuple": (guarded("repr((c.seen, 1)) == '(7, 1)'"), "its text"),
    "text from a helper": (
        guarded("key(c.seen) == 'k7'", top="def key(n):\n    return f'k{n}'  # here"),
        "its text",
    ),
    "text from a helper named as a log is": (
        guarded("info(c.seen) == 'k70'", top="def info(n):\n    return f'k{n}'  # here"),
        "its text",
    ),
    "text that the user's own log tests": (
        {
            "top": "def log(model, text):\n    model.hit = text == 'k70'",
            "body": "log(self, f'k{c.seen}')  # here",
        },
        "its text",
    ),
    "text in a variable": (
        {"body": "key = f'k{c.seen}'  # here\nself.hit = key == 'k7'"},
        "its text",
    ),
    "token is None": (guarded("c.seen is None"), "never None"),
    "number pattern": (
        {"body": "match c.seen, c.mood:\n    case float() | int(), _:  # here\n        c.seen = 0"},
        "its type",
    ),
    "number pattern in a member": (
        {"body": "match c:\n    case Client(seen=int()):  # here\n        self.hit = True"},
        "its type",
    ),
    "caught conversion": (catching("int(self.age)  # here"), "many numbers"),
    "caught lookup": (catching("require({0: 1}[c.seen])  # here"), "many numbers"),
    "caught misspelling": (catching("require(c.phaze)  # here"), "phaze"),
    "caught guard": (catching("require(c.seen)", "except:  # here"), "failed require"),
    "suppress": ({"body": "with contextlib.suppress(Exception):  # here\n    c.seen = 0"}, "kind"),
    "finally": ({"body": "try:  # here\n    require(c.seen)\nfinally:\n    c.seen = 0"}, "finally"),
    "getattr misspelt": (guarded("getattr(c, 'phaze', False)"), "no field 'phaze'"),
    "random": (guarded("random.random() > 0.999999"), "self.either()"),
    "wall clock": (guarded("time.time() < 5"), "a Clock for time"),
    "environment": (guarded("os.getenv('STRIKE')"), "getenv"),
    "copied member": (guarded("copy.copy(c) is self.holder"), "copy"),
    "lambdas on one line": (
        {
            "top": "TESTS = [lambda x: x < 0, lambda x: type(x) is int]  # here",
            "body": "self.hit = TESTS[1](c.seen)",
        },
        "type()",
    ),
    "enum and string": (guarded("c.phase == 'BUSY'"), "never 'BUSY'"),
    "enum and its value": (guarded("c.phase == Phase.BUSY.value"), "never 2"),
    "enum and its class": (guarded("c.phase is Phase"), "is a class"),
    "other enum in a table": (guarded("c.phase in BUSY", top="BUSY = {Job.BUSY}"), "never Job"),
    "other enum in a helper": (
        {
            "lock": "def same(self, a, b):\n    return a is b  # here",
            "body": "self.hit = self.same(c.phase, Job.BUSY)",
        },
        "never equal",
    ),
    "other enum in a pattern": (
        {"body": "match c.phase:\n    case Job.BUSY:  # here\n        self.hit = True"},
        "never Job.BUSY",
    ),
    "member and name": (guarded("self.holder == 'client 0'"), "never 'client 0'"),
    "member and True": (guarded("self.holder is True"), "never True"),
    "two fields": (guarded("c.phase == c.mood"), "never equal"),
    "string through a variable": (
        {"body": "mood = c.mood\nself.hit = mood == 'kross'  # here"},
        "never 'kross'",
    ),
    "string through a constant": (guarded("c.mood == CROSS", top="CROSS = 'kross'"), "'kross'"),
    "missing comma": (guarded("c.mood in ('calm' 'cross',)"), "never 'calmcross'"),
    "field of the class": (guarded("not Client.seen"), "read from the class"),
    "or with a state": (guarded("not (c.phase is Phase.IDLE or Phase.BUSY)"), "always counts"),
    "enum as a test": (guarded("not c.phase"), "always counts"),
    "generator as a test": (guarded("not (x.seen for x in self.clients)"), "any() or all()"),
    "tuple as a test": (guarded("not (self.hit, c.seen)"), "`and`"),
    "function not called": (guarded("not busy", top="def busy(c): ..."), "busy()"),
    "method in any": (
        guarded("not any(x.busy for x in self.clients)", client="def busy(self): ..."),
        "busy()",
    ),
    "comparison for assignment": ({"body": "self.hit == True  # here"}, "does nothing"),
    "colon for assignment": ({"body": "self.hit: True  # here"}, "does nothing"),
    "plus after equals": ({"body": "c.seen =+ 1  # here"}, "+="),
    "local for field": ({"body": "hit = True  # here"}, "self.hit"),
    "local in a tuple": ({"body": "c.seen, hit = 0, True  # here"}, "self.hit"),
    "copy of a field": ({"body": "x = self.hit\nif not x:\n    x = True  # here"}, "never read"),
    "statement not called": (
        {"body": "self.hurt  # here", "lock": "def hurt(self):\n    self.hit = True"},
        "call hurt()",
    ),
    "result dropped": (
        {"body": "self.hurts(c)  # here", "lock": "def hurts(self, c):\n    return c.seen > 0"},
        "result is dropped",
    ),
    "lazy map": (
        {
            "body": "map(self.hurt, self.clients)  # here",
            "lock": "def hurt(self, _):\n    self.hit = True",
        },
        "result is dropped",
    ),
    "async helper": (
        {"body": "self.hurt()  # here", "lock": "def hurt(self):\n    self.hit = True\n    yield"},
        "result is dropped",
    ),
    "after return": ({"body": "return 'strikes'\nself.hit = True  # here"}, "never reached"),
    "capture pattern": (
        {"top": "CALM = 'calm'", "body": "match c.mood:\n    case CALM:  # here\n        return"},
        "matches anything",
    ),
    "generator used twice": (
        {"body": "xs = (x.seen > 0 for x in self.clients)  # here\nself.hit = any(xs) and any(xs)"},
        "iterator",
    ),
    "mark forgotten": ({"lock": "def expire(self):  # here\n    self.holder = None"}, "never runs"),
    "override misspelt": (
        {"end": "class Heir(Lock):\n    def strik(self, c):  # here\n        c.seen = 0"},
        "never runs",
    ),
    "init misspelt": (
        {"end": "class Heir(Lock):\n    def __int__(self):  # here\n        self.ttl = 0"},
        "__int__",
    ),
    "mark indented": (
        {"body": "c.seen = 0\n@action\ndef more(self):  # here\n    self.hit = True"},
        "does not have this mark",
    ),
    "mark dedented": (
        {"end": "@invariant\ndef more(self):  # here\n    return False"},
        "move more",
    ),
    "method dedented": ({"end": "def more(self):  # here\n    self.hit = True"}, "never runs"),
    "mixin left out": (
        {"top": "class Faults:\n    @action\n    def crash(self):  # here\n        pass"},
        "does not have this mark",
    ),
    "mark hidden": (
        {
            "top": "def timed(f):\n    return lambda self: f(self)",
            "lock": "@timed\n@action\ndef crash(self):  # here\n    self.hit = True",
        },
        "one decorator",
    ),
    "field twice": ({"client": "mood: Literal['calm'] = 'calm'  # here"}, "defined twice"),
    "setting unused": (
        {
            "end": "class Heir(Lock):\n    def __init__(self, ttl: Duration = 0):  # here\n"
            "        super().__init__()"
        },
        "ttl is never used",
    ),
    "member unused": (
        {"lock": "@invariant\ndef two(self, a: Client, b: Client):  # here\n    return a.seen < 1"},
        "nothing of b",
    ),
    "tautology": (
        {
            "lock": "@invariant\ndef known(self, c: Client):  # here\n"
            "    return c.mood != 'calm' or c.mood != 'cross'"
        },
        "true of any values",
    ),
    "contradiction": (
        {"lock": "@action\ndef odd(self):  # here\n    require(self.hit and not self.hit)"},
        "in no state",
    ),
    "enum alias": (
        {"top": "class Role(Enum):\n    A = 1\n    B = 1", "client": "role: Role = Role.A  # here"},
        "one state",
    ),
    "one for True": ({"body": "self.hit = 1  # here"}, "does not allow 1"),
    "same names": ({"init": "self.more = Client.named(['x', 'x'])  # here"}, "two members"),
    "no members": (
        {
            "top": "class Guard(Record): ...",
            "init": "self.notes = ()",
            "lock": "@action\ndef sweep(self, g: Guard):  # here\n    self.hit = True",
        },
        "needs a Guard",
    ),
    "stored iterator": (guarded("any(self.odd)", init="self.odd = map(bool, [1])"), "iterator"),
    "stored queue": (guarded("self.box.qsize()", init="self.box = queue.Queue()"), "only fields"),
    "cached function": (
        guarded("busy(c)", top="@functools.cache\ndef busy(c):\n    return c.phase is Phase.BUSY"),
        "cached",
    ),
    "import in a step": (
        {"body": "from os import environ  # here\nself.hit = 'X' in environ"},
        "top",
    ),
    "global": ({"top": "N = 0", "body": "global N  # here\nN += 1"}, "only fields"),
    "or with a number": (guarded("not (c.seen == 1 or 2)"), "always counts"),
    "string through a helper": (
        {
            "top": "def feels(c, mood):\n    return c.mood == mood  # here",
            "body": "self.hit = feels(c, 'kross')",
        },
        "never 'kross'",
    ),
    "is on a string enum": (
        guarded(
            "c.role is Part.A",
            top="Role, Part = StrEnum('Role', 'A'), StrEnum('Part', 'A')",
            client="role: Role = Role.A",
        ),
        "never equal",
    ),
    "setting misspelt in when": (
        {
            "end": "class Heir(Lock):\n    def __init__(self, mode: Literal['lossy'] = 'lossy'):\n"
            "        super().__init__()\n        self.mode = mode\n"
            "    @action(when=lambda m: m.mode == 'lossey')  # here\n"
            "    def lose(self):\n        self.holder = None"
        },
        "never 'lossey'",
    ),
    "loop that returns at once": (
        {"body": "for x in self.clients:  # here\n    self.hit = x.seen > 0\n    return"},
        "second item",
    ),
    "attribute hides an action": (
        {
            "init": "self.crash = 1",
            "lock": "@action\ndef crash(self):  # here\n    self.hit = True",
        },
        "hides this method",
    ),
    "attribute hides a field": (
        {"client": "up: bool = True  # here", "init": "vars(self.clients[0]).update(up=False)"},
        "hides the field",
    ),
    "mixin listed last": (
        {
            "end": "class Rough:\n    def strike(self, c):  # here\n        self.hit = True\n"
            "class Heir(Lock, Rough): ..."
        },
        "before Lock",
    ),
    "mark under another name": (
        {"end": "step = action\n@step\ndef more(lock):  # here\n    lock.hit = True"},
        "does not have this mark",
    ),
    "function never called": (
        {"end": "def hurt(lock):  # here\n    lock.hit = True"},
        "never runs",
    ),
    "clock divided": (
        {"lock": "@deadline('take')\ndef soon(self):  # here\n    return self.age, self.age // 2"},
        "divides age",
    ),
    "name of a state": (guarded("c.phase.name == 'BUSSY'"), "never 'BUSSY'"),
    "value of a state": (guarded("c.phase.value == 'busy'"), "never 'busy'"),
    "text of a state": (guarded("str(c.phase) == 'BUSY'"), "allows 'Phase.IDLE'"),
    "other enum as a key": (guarded("{Job.BUSY: True}.get(c.phase)"), "never Job.BUSY"),
    "other enum counted": (
        guarded("[x.phase for x in self.clients].count(Job.BUSY)"),
        "never equal",
    ),
    "coroutine": (guarded("not self.idle()", lock="async def idle(self): ..."), "async"),
    "stray comma": (
        guarded("not self.hurt()", lock="def hurt(self):\n    return self.hit,"),
        "any()",
    ),
    "stub": (guarded("self.ready()", lock="def ready(self): ..."), "returns nothing"),
    "dispatch on a token": (
        guarded("whole(c.seen)", top="@functools.singledispatch\ndef whole(x):\n    return False"),
        "whole()",
    ),
    "cache under a property": (
        {
            "lock": "@property\n@functools.cache\ndef held(self):  # here\n"
            "    return bool(self.holder)",
            "body": "self.hit = self.held",
        },
        "cached",
    ),
    "marked lambda": ({"end": "crash = action(lambda self: None)  # here"}, "use a method"),
    "when without return": (
        {
            "top": "def on(m):\n    m.ttl > 0  # here",
            "lock": "@action(when=on)\ndef crash(self): ...",
        },
        "does nothing",
    ),
    "actions from a loop": (
        {
            "end": "for x in (True, False):\n    def step(self):\n        self.hit = x  # here\n"
            "    setattr(Lock, f'set_{x}', action(step))"
        },
        "last value",
    ),
    "invariant hides an action": (
        {
            "end": "class Heir(Lock):\n    @invariant\n"
            "    def strike(self):  # here\n        return True"
        },
        "hides the @action",
    ),
    "mark forgotten beside a namesake": (
        {
            "client": "def crash(self):\n    self.seen = 0",
            "body": "c.crash()",
            "lock": "def crash(self):  # here\n    self.hit = True",
        },
        "never runs",
    ),
    "timing misspelt in a subclass": (
        {
            "end": "class Heir(Lock):\n    def __init__(self):\n        super().__init__()\n"
            "        self.tll = 1  # here"
        },
        "write ttl",
    ),
    "field misspelt in a subclass": (
        {"end": "class Heir(Lock):\n    hitt: bool = True  # here"},
        "write hit",
    ),
    "timing set on the class": ({"end": "class Heir(Lock):\n    ttl = 1  # here"}, "replaces"),
    "mark under a false if": (
        {"lock": "if False:\n    @action\n    def crash(self):  # here\n        self.hit = True"},
        "definition of crash out",
    ),
    "override under a false if": (
        {"end": "class Heir(Lock):\n    if 0:\n        def strike(self, c): ...  # here"},
        "definition of strike out",
    ),
    "mark under an if in a member": (
        {"client": "if True:\n    @action\n    def crash(self):  # here\n        self.seen = 0"},
        "does not have this mark",
    ),
    "mark under an if in a step": (
        {"body": "if c.seen:\n    @action\n    def more(self):  # here\n        self.hit = True"},
        "does not have this mark",
    ),
    "invariant overridden": (
        {"end": "class Heir(Lock):\n    def unhurt(self):  # here\n        return True"},
        "true of any values",
    ),
    "invariant over nobody": (
        {
            "lock": "@invariant\ndef fresh(self):  # here\n"
            "    return all(x.seen == 0 for x in self.clients[2:])"
        },
        "true of any values",
    ),
    "tautology in a helper": (
        {
            "lock": "def busy(self):\n    return {x.phase is Phase.BUSY for x in self.clients}\n"
            "@invariant\ndef few(self):  # here\n    return sum(self.busy()) <= 1"
        },
        "true of any values",
    ),
    "member is a timing": (guarded("c is self.ttl"), "never equal"),
    "member equals a number": (guarded("c == 0"), "never equal"),
    "member is a sum of tokens": (guarded("c is c.seen + 1"), "never equal"),
    "member is its family": (guarded("c is self.clients"), "use `in`"),
    "family for its size": (guarded("self.clients == 2"), "len()"),
    "list and tuple": (guarded("[x for x in self.clients if x.seen] == self.clients"), "convert"),
    "bool is a number": (guarded("self.hit is self.ttl"), "one type"),
    "is on equal strings": (guarded("c.mood is 'CROSS'.lower()"), "write =="),
    "member made in a step": ({"body": "Client().hit = True  # here"}, "no part of the model"),
    "family made in a step": (
        {"body": "[x] = Client.named('x')  # here\nx.hit = True"},
        "no part of the model",
    ),
    "model made in a step": ({"body": "Lock().ttl = 0  # here"}, "no part of the model"),
    "action over nobody": (
        {
            "init": "self.rest = []",
            "lock": "@action\ndef tell(self):  # here\n    for x in self.rest:\n        x.seen = 0",
        },
        "never gets to assign",
    ),
    "guard over nobody": (
        {
            "lock": "@action\ndef tell(self):  # here\n"
            "    require(any(x.seen for x in self.clients[2:]))\n    self.hit = True"
        },
        "in no state",
    ),
    "field assigned to itself": ({"body": "c.seen = c.seen  # here"}, "to itself"),
    "field in when": (
        {"lock": "@action(when=lambda m: m.hit)  # here\ndef crash(self): ..."},
        "no value yet",
    ),
    "field in __init__": ({"init": "self.first = self.clients[0].seen  # here"}, "no value yet"),
    "mark under an if in the module": (
        {"end": "if False:\n    @action\n    def crash(self):  # here\n        self.hit = True"},
        "does not have this mark",
    ),
    "duration's type in a method": (guarded("isinstance(self.ttl, int)", lock=THEOREM), "its type"),
    "duration's type at other settings": (
        guarded("self.ttl > 5000 and type(self.ttl) is int", lock=THEOREM),
        "type()",
    ),
    "duration's text in __init__": (
        {"init": "self.long = len(str(ttl)) > 4  # here", "lock": THEOREM},
        "its text",
    ),
}
HIDDEN_STATE = {
    "list": {"init": "self.log = []", "body": "self.log.append(c)"},
    "undone": {"init": "self.log = []", "body": "self.log.pop() if c.seen else self.log.append(1)"},
    "nested": {"init": "self.net = {'a': [set()]}", "body": "self.net['a'][0].add(1)"},
    "default": {"top": "def note(x, all=[]):\n    all.append(x)", "body": "note(1)"},
    "class": {"client": "count = 0", "body": "Client.count += 1"},
    "object": {"top": "class Box:\n    __slots__ = ['x']\nBOX = Box()", "body": "BOX.x = 1"},
    "closure": {
        "top": "def make():\n    n = 0\n    def tick():\n        nonlocal n\n        n += 1\n"
        "    return tick\ntick = make()",
        "body": "tick()",
    },
    "cached property": {
        "lock": "@functools.cached_property\ndef free(self):\n    return self.holder is None",
        "body": "self.hit = not self.free",
    },
}


def refusal(path):
    with pytest.raises(MistakeError) as caught:
        load_model(path)
    return path.read_text().splitlines()[caught.value.line - 1], caught.value.problem


@pytest.mark.parametrize(("parts", "problem"), SLIPS.values(), ids=SLIPS)
def test_a_slip_is_refused_at_its_line(model, parts, problem):
    line, said = refusal(model(**parts))
    assert ("# here" in line, problem in said) == (True, True), (line, said)


@pytest.mark.parametrize("parts", HIDDEN_STATE.values(), ids=HIDDEN_STATE)
def test_state_outside_fields_is_refused(model, parts):
    line, said = refusal(model(**parts))
    assert ("def strike" in line, "only fields" in said) == (True, True), (line, said)


BUSY = "c.phase is Phase.BUSY"
IDIOMS = {
    "phrase": {"body": "self.hit = True\nreturn f'{c} strikes with {c.seen:>3}'"},
    "phrase in parts": {
        "body": "self.hit = True\ntext = 'token ' + str(c.seen)\ntext += self.more()\nreturn text",
        "lock": "def more(self):\n    return ' of {}'.format(self.issued)",
    },
    "logging": {
        "body": "logging.getLogger('x').debug('%s', c.seen)\nprint(c.seen)\nself.hit = True"
    },
    "own log": {
        "top": "def log(text):\n    print(text)",
        "body": "log(f'token {c.seen}')\nself.hit = True",
    },
    "validation": {"init": "if ttl < 1:\n    raise ValueError(f'{ttl} is short')", "lock": THEOREM},
    "optional member": guarded("self.holder and self.holder.phase is Phase.BUSY"),
    "caught None": catching("require(self.holder.seen > 0)", "except AttributeError:"),
    "caught key": catching("require({'calm': 1}[c.mood])", "except KeyError:"),
    "max of tokens": guarded("max(x.seen for x in self.clients) == c.seen > 0"),
    "sorted": guarded("sorted(self.clients, key=operator.attrgetter('seen'))[-1] is c"),
    "counter": guarded("collections.Counter(x.phase for x in self.clients)[Phase.BUSY] == 2"),
    "pairs": guarded("any(a.seen != b.seen for a, b in itertools.combinations(self.clients, 2))"),
    "local list": {"body": "xs = []\nfor x in self.clients:\n    xs.append(x)\nself.hit = c in xs"},
    "walrus": guarded("(h := self.holder) is not None and h is c"),
    "next": guarded("next((x for x in self.clients if x.seen), None) is c"),
    "table": guarded(
        "NEXT.get(c.phase) == Phase.IDLE", top="NEXT = frozendict({Phase.BUSY: Phase.IDLE})"
    ),
    "sentinel": guarded("{}.get(c.phase, NONE) is NONE", top="NONE = sentinel('NONE')"),
    "unpacking": guarded("c in [*xs for xs in (self.clients, ())]"),
    "enum name": guarded("c.phase.name == 'BUSY' and c.phase.value == 2"),
    "isinstance": guarded("isinstance(self.holder, Client) and not isinstance(c.seen, str)"),
    "optional setting": guarded("not self.hook and self.ttl is not None", init="self.hook = None"),
    "match": {
        "body": "match c.phase, self.holder, c.seen:\n"
        "    case Phase.BUSY, Client(mood='calm'), n if n > 0:\n        self.hit = True"
    },
    "property": guarded("c.busy", client="@property\ndef busy(self):\n    return self.seen > 0"),
    "setter": {
        "lock": "@property\ndef hurt(self):\n    return self.hit\n"
        "@hurt.setter\ndef hurt(self, value):\n    self.hit = value",
        "body": "self.hurt = True",
    },
    "static method": guarded("self.ok(c)", lock=f"@staticmethod\ndef ok(c):\n    return {BUSY}"),
    "inner function": {"body": f"def ok():\n    return {BUSY}\nself.hit = ok()"},
    "generator helper": guarded(
        "c in self.busy()",
        lock=f"def busy(self):\n    yield from (c for c in self.clients if {BUSY})",
    ),
    "helper with a result": {
        "body": "self.hurt()",
        "lock": "def hurt(self):\n    self.hit = True\n    return True",
    },
    "pure cache": guarded("half(4) == 2", top="@functools.cache\ndef half(n):\n    return n // 2"),
    "dataclass": guarded(
        "self.age > self.config.ttl and self.config.mood == 'odd' and Config(c.seen).ttl > 0",
        top="@dataclasses.dataclass\nclass Config:\n    ttl: int\n    mood: str = 'odd'",
        init="self.config = Config(ttl)",
        lock=THEOREM,
    ),
    "named tuple": guarded(
        "Stamp(c.seen, c) == Stamp(self.issued, self.holder)",
        top="class Stamp(NamedTuple):\n    token: int\n    who: object",
    ),
    "wrapped mark": {
        "top": "def logged(f):\n    @functools.wraps(f)\n    def run(*a):\n        return f(*a)\n"
        "    return run",
        "lock": "@logged\n@action\ndef crash(self):\n    self.hit = True",
        "body": "c.seen = 0",
    },
    "wider override": {
        "top": "class Other(Record): ...",
        "end": "class Heir(Lock):\n    def __init__(self):\n        super().__init__()\n"
        "        self.others = Other.named(['o'])\n"
        "    def strike(self, c: Record):\n        self.hit = isinstance(c, Other)",
    },
    "super": {"end": "class Heir(Lock):\n    def strike(self, c):\n        super().strike(c)"},
    "empty family": {
        "top": "class Guard(Record): ...",
        "init": "self.guards = Guard.named([])",
        "lock": "@action\ndef sweep(self, g: Guard):\n    self.hit = False",
    },
    "switched off": {
        "init": "self.crashes = False",
        "lock": "@action\ndef crash(self):\n    require(self.crashes)\n    self.holder = None",
    },
    "own class": guarded(
        "c.next is None", client="next: Client | None = None\nlast: Self | None = None"
    ),
    "aliases": guarded(
        "c.vote is None and c.wait > 3 and c.size == 1",
        top="type Maybe[T] = T | None\ntype Timer = Clock\ntype Size = Literal[1, 2]",
        client="vote: Maybe[Client] = None\nwait: Timer = 0\nsize: Annotated[Size, 'doc'] = 1\n"
        "limit: ClassVar[int] = 3",
    ),
    "type parameters": {
        "top": "class Box[T](Record):\n    full: bool = False",
        "init": "self.boxes = Box[int].named(['box'])",
        "lock": "@action\ndef fill[C: Client](self, c: C, box: Box[int]):\n"
        "    self.hit = box.full = c.seen > 0",
        "body": "c.seen = 0",
    },
    "flags": guarded("Can.A in Can.A | Can.B", top="import enum\nCan = enum.Flag('Can', 'A B')"),
    "part of a family": guarded("c in self.voters", init="self.voters = self.clients[:1]"),
    "phrase from a list": {
        "body": "self.hit = True\nparts = [str(c.seen)]\n"
        "parts.append(f'{self.age}')\nreturn ' '.join(parts)"
    },
    "either branch of an if": {
        "lock": "if False:\n    @action\n    def crash(self): ...\n"
        "else:\n    @action\n    def crash(self):\n        self.hit = True",
        "body": "c.seen = 0",
    },
    "invariant switched off": {
        "end": "class Heir(Lock):\n    def __init__(self, strict: bool = False):\n"
        "        super().__init__()\n        self.strict = strict\n"
        "    @invariant\n    def free(self):\n        return not (self.strict and self.holder)"
    },
    "sets": guarded("{x for x in self.clients if x.seen} == frozenset(self.clients)"),
    "lazy library": guarded("mean([1, 3]) == 2", top="lazy from statistics import mean"),
}


@pytest.mark.parametrize("parts", IDIOMS.values(), ids=IDIOMS)
def test_an_idiom_is_read_and_its_violation_found(model, parts):
    assert search(load_model(model(**parts)).build(), "unhurt").counterexample


def test_a_lazy_import_from_beside_the_model_is_read_and_vetted(model, tmp_path):
    helpers = "def stale(c):\n    return c.seen > 0\ndef odd(c):\n    return type(c.seen) is int\n"
    (tmp_path / "lazily_beside.py").write_text(helpers)
    own = load_model(model(**guarded("stale(c)", top="lazy from lazily_beside import stale")))
    assert search(own.build(), "unhurt").counterexample
    with pytest.raises(MistakeError, match=r"lazily_beside\.py:4"):
        load_model(model(**guarded("lazily_beside.odd(c)", top="lazy import lazily_beside")))


@pytest.mark.parametrize(
    "parts",
    [
        guarded("type(c.seen) is int"),
        guarded("str(c.seen) == '2'"),
        guarded("self.ttl > 200 and isinstance(self.ttl, int)", lock=THEOREM),
        guarded("self.big and type(c.seen) is int", init="self.big = ttl > 0", lock=THEOREM),
        catching("require(self.age / 2 > 3)"),
    ],
)
def test_the_replay_alone_finds_what_the_watcher_would_miss(model, monkeypatch, parts):
    monkeypatch.setattr(watching.Sources, "_add", lambda *_: None)
    line, said = refusal(model(**parts | {"body": parts["body"] + "\nself.age = self.ttl * 0"}))
    assert ("def strike" in line, "on real values" in said) == (True, True), (line, said)


def test_members_outside_the_models_own_attributes_are_refused(model):
    line, said = refusal(model(init="self.clients[0].deputies = Client.named(['deputy'])"))
    assert ("def __init__" in line, "deputies must be" in said) == (True, True)


def test_an_init_that_builds_another_model_each_time_is_refused(model):
    parts = {"top": "NAMES = iter('xy')", "init": "self.more = Client.named(NAMES)"}
    assert "another model each time" in refusal(model(**parts))[1]


@pytest.mark.parametrize("command", ["check", "prove", "limits", "report", "export"])
def test_every_command_vets(model, tmp_path, command):
    more = ["--output", tmp_path] if command == "export" else []
    code, _, err = cli(command, model(**guarded("type(c.seen) is int")), *more)
    assert (code, "mine.py:" in err) == (2, True)


def test_limits_do_not_widen_a_model_that_tells_symbols_from_numbers(model):
    path = model(**guarded("isinstance(self.ttl, int) and 1000 < self.ttl < 2000"))
    _, out, _ = cli("limits", path)
    assert "perhaps more" in out


def test_conformance_vets_its_model():
    class Store(Model):
        issued: Token = 0

        @action
        def write(self):
            require(isinstance(self.issued, int))

        @invariant
        def fresh(self):
            return self.issued == 0

    with pytest.raises(ModelError, match="its type"):
        assert_conforms(Store(), lambda m: Binding(commands={m.write: bool}))


@pytest.mark.parametrize("duration", [1485.5, Fraction(2971, 2)])
def test_drift_rounds_part_of_a_millisecond_outwards(duration):
    assert drifting(duration, Fraction(1, 100)) == (1470, 1501)
