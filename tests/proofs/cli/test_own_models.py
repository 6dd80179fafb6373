import re
from xml.etree import ElementTree

import pytest

from answers import decided
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.explore import search
from leaseproof_proofs.sources.models.loader import load_model
from leaseproof_proofs.sources.models.subject import ModelSubject
from leaseproof_proofs.tuning.swept import swept_limits
from support import ROOT, cli, cli_json

FISCHER = ROOT / "examples/fischer.py"
IMPORTS = """\
import functools, itertools, math, sys
from enum import Enum
from fractions import Fraction
from typing import Literal
from leaseproof_model import *
"""
LOCK = """
class Client(Record):
    working: bool = False
    age: Clock = 0

class Lock(Model):
    holder: Client | None = None
    age: Clock = 0

    def __init__(
        self, clients: Count = 2, ttl: Duration = 10_000, work: Duration = 4000,
        drift: Rate = Fraction(0), fenced: bool = True, mode: Literal["a", "b-c"] = "a",
    ):
        self.clients = Client.named(f"client {n}" for n in range(clients))
        self.expiry, self.work = drifting(ttl, drift), work

    @action
    def take(self, c: Client):
        require(self.holder is None and not c.working)
        self.holder, self.age, c.working, c.age = c, 0, True, 0

    @action
    def finish(self, c: Client):
        c.working = False

    @action
    def expire(self):
        require(self.holder is not None and self.age >= self.expiry.earliest)
        self.holder = None

    @deadline("finish")
    def work_ends(self, c: Client):
        return (c.age, self.work) if c.working else None

    @deadline("expire")
    def lock_ends(self):
        return (self.age, self.expiry.latest) if self.holder else None

    @invariant
    def alone(self, a: Client, b: Client):
        return not (a.working and b.working)
"""
THEOREM = """
    @condition
    def work_is_short(self):
        return self.work < self.expiry.earliest

    @lemma
    def a_worker_holds_it(self, c: Client):
        return not c.working or (self.holder is c and c.age == self.age)
"""
# It fails only if the second timer ends exactly on a tick of the first.
BEATS = """
class Beats(Model):
    tick: Clock = 0
    alarm: Clock = 0
    over: bool = False
    clash: bool = False

    def __init__(self, period: Duration = 10, delay: Duration = 23):
        if not period:
            raise ValueError("no period")
        self.period, self.delay = period, delay

    @action
    def beat(self):
        require(self.tick == self.period)
        self.tick = 0

    @action
    def ring(self):
        require(not self.over and self.alarm == self.delay)
        self.over, self.clash = True, self.tick == self.period

    @deadline("beat")
    def beats(self):
        return self.tick, self.period

    @invariant
    def apart(self):
        return not self.clash
"""


@pytest.fixture
def model(tmp_path):
    def write(source, *edits):
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old in source
            source = source.replace(old, new, 1)
        path = tmp_path / "mine.py"
        path.write_text(IMPORTS + source)
        return path

    return write


def verdict(*arguments):
    code, _, properties = cli_json(*arguments)
    [only] = properties.values()
    return code, only["verdict"]


def line_with(path, text):
    return max(n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def test_the_examples_are_checked_as_they_are():
    assert verdict("check", FISCHER, "--set", "processes=4") == (0, "proved")
    commit = cli_json(
        "check", ROOT / "examples/two_phase_commit.py", "--set", "managers=3", "--no-symmetry"
    )
    assert (commit[0], commit[2]["TwoPhaseCommit.consistent"]["states"]) == (0, 288)


def test_a_violation_has_a_timeline_and_names_the_broken_condition():
    code, report, properties = cli_json("check", FISCHER, "--set", "write=1s")
    found = properties["Fischer.exclusion"]
    assert (code, found["trace"][-1]["action"], found["replayed"]) == (1, "enter", False)
    assert found["broken"][0]["needs"] == "write_ms <= wait_ms"
    assert report["settings"]["write_ms"] == "1s"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["work=9.999s"], (0, "holds")),
        (["work=10s"], (1, "violated")),
        (["work=9.999s", "DRIFT=100ppm"], (1, "violated")),
        (["work=unbounded", "fenced=false", "mode=B_C"], (1, "violated")),
    ],
)
def test_a_bare_model_flips_at_its_edge(model, settings, expected):
    assert verdict("check", model(LOCK), *(f"--set={each}" for each in settings)) == expected


def test_a_theorem_covers_all_timings_drift_included(model):
    code, out, _ = cli("prove", model(LOCK + THEOREM), "--set", "drift=1%")
    assert code == 0
    assert "work < ttl on a clock 10000 ppm fast" in out
    assert "2 or more clients, and all durations above 0" in out
    assert verdict("prove", model(LOCK + THEOREM), "--set", "work=10s") == (1, "violated")


@pytest.mark.parametrize(
    "edit",
    [
        ("drift), work", "drift), work + clients"),
        ("drift), work", "drift), work * (9 if clients > 50 else 1)"),
        ("drift), work", "drift), work + len(self.clients)"),
        ("and not c.working)", "and sum(x.working for x in self.clients) < 9 and not c.working)"),
        ("        self.expiry,", "        self.boss = [self.clients[0]]\n        self.expiry,"),
        ("        self.expiry,", "        self.big = len(self.clients) > 50\n        self.expiry,"),
        (
            "        self.expiry,",
            "        self.big = len(range(clients)) > 50\n        self.expiry,",
        ),
        ("range(clients))", "range(clients) if n < 50)"),
        ("    @action\n", "    @action(when=lambda m: len(m.clients) < 50)\n"),
        (
            "self.work < self.expiry.earliest",
            "len(self.clients) and self.work < self.expiry.earliest",
        ),
        ("self.holder is None and", "(self.holder is None or '50' in repr(c)) and"),
        ("self.holder is None and", "(self.holder is None or f'{c}' == 'client 50') and"),
        ("self.holder is None and", "(self.holder is None or c._name == 'client 50') and"),
    ],
)
def test_a_model_that_depends_on_its_size_is_proved_only_at_that_size(model, edit):
    code, out, _ = cli("check", model(LOCK + THEOREM, *edit), "--verbose")
    assert (code, "a theorem for 2 clients (" in out) == (0, True)


HEIR = """
class Heir(Lock):
    def __init__(self, peers: Count = 2, ttl: Duration = 10_000, work: Duration = 4000):
        super().__init__(peers, ttl, work)
"""


@pytest.mark.parametrize(
    ("more", "edit"),
    [
        ("", ("True, 0\n", "True, 0\n        return f'{c} takes it'\n")),
        ("", ("True, 0\n", "True, 0\n        tag('taken', by=c, holder=self.holder)\n")),
        ("", ("range(clients)", "range(1, clients + 1)")),
        ("    def workers(self):\n        return [repr(c) for c in self.clients if c.working]", ()),
        (HEIR, ()),
    ],
    ids=["phrase", "tag", "from-one", "workers", "heir"],
)
def test_like_members_are_proved_in_any_number(model, more, edit):
    code, out, _ = cli("prove", model(LOCK + THEOREM + more, *edit))
    assert (code, "2 or more" in out) == (0, True)


def test_a_step_too_wide_for_the_cut_off_is_not_left_out(model):
    crowd = ", ".join(f"{name}: Client" for name in "abcde")
    path = model(LOCK + THEOREM + f"    @action\n    def barge(self, {crowd}): a.working = True\n")
    assert verdict("prove", path, "--set", "clients=5") == (1, "violated")


def test_a_harmless_wide_step_is_proved_for_any_number(model):
    crowd = ", ".join(f"{name}: Client" for name in "abcd")
    path = model(LOCK + THEOREM + f"    @action\n    def halt(self, {crowd}): a.working = False\n")
    code, out, _ = cli("prove", path, "--set", "clients=4")
    assert (code, "2 or more" in out) == (0, True)


def test_a_theorem_names_what_it_holds_fixed(model):
    words = "prove", model(LOCK + THEOREM), "--set", "ttl=unbounded"
    code, out, _ = cli(*words)
    assert (code, "all other durations" in out, "ttl = unbounded" in out) == (0, True, True)
    fixed = cli_json(*words)[2]["Lock.alone"]["held_fixed"]
    assert fixed.keys() == {"ttl", "drift", "fenced", "mode"}


@pytest.mark.parametrize(
    ("old", "new", "culprit"),
    [
        ("drift), work", "drift), work * (2 if isinstance(work, int) else 1)", "isinstance"),
        ("self.holder is None and", "(not self.holder or type(self.work) is int) and", "type("),
    ],
)
def test_a_model_that_tells_symbols_from_numbers_is_refused(model, old, new, culprit):
    path = model(LOCK + THEOREM, old, new)
    code, _, err = cli("prove", path)
    assert (code, err.partition(": ")[0]) == (2, f"{path}:{line_with(path, culprit)}")
    assert "symbol" in err


def test_a_lemma_that_is_not_inductive_shows_the_step(model):
    path = model(LOCK + THEOREM, " and c.age == self.age", "")
    code, out, _ = cli("prove", path)
    words = " ".join(out.split())
    assert code == 3
    assert re.search(rf"keeps a_worker_holds_it \(.*:{line_with(path, 'def a_worker')}\)", words)
    assert re.search(r"before .*working = True.* action expire \(.*\) after holder = None", words)
    assert f":{line_with(path, 'def expire')})" in words
    assert verdict("check", path) == (0, "holds")


def test_a_condition_that_is_too_weak_proves_nothing(model):
    path = model(LOCK + THEOREM, "self.work < self", "self.work <= self")
    assert verdict("prove", path) == (3, "unknown")
    found = cli_json("check", path)[2]["Lock.alone"]
    assert (found["verdict"], found["slack_ms"]) == ("holds", None)


@pytest.mark.parametrize("command", ["check", "limits", "prove", "report"])
@pytest.mark.parametrize(
    ("source", "edit", "reason"),
    [
        (LOCK + "    @witness\n    def never(self):\n        return False\n", (), "unreachable"),
        (LOCK, ("        c.working = False", "        require(False)"), "time can pass"),
        (LOCK, ("True, 0\n", "True, c.age\n"), "every deadline"),
    ],
    ids=["witness", "time-lock", "blocked-step"],
)
def test_a_claim_that_says_nothing_is_never_safe(model, command, source, edit, reason):
    code, out, _ = cli(command, model(source, *edit))
    assert (code, reason in " ".join(out.split())) == (3, True)


def test_a_model_in_which_nothing_happens_is_not_safe(model):
    path = model(
        LOCK,
        "is None and not",
        "is not None and not",
        "c.working = False",
        "require(c.working); c.working = False",
    )
    assert verdict("check", path) == (3, "unknown")


def test_a_model_may_log_and_print(model):
    noisy = "        LOG.debug('x'); print('x'); c.working = False"
    path = model("import logging\nLOG = logging.getLogger('mine')" + LOCK, FINISH, noisy)
    assert verdict("check", path) == (0, "holds")


def test_an_unbounded_setting_is_outside_the_theorem(model):
    assert verdict("prove", model(LOCK + THEOREM), "--set", "work=unbounded") == (1, "violated")


def test_a_spent_budget_is_unknown():
    assert [cli(each, FISCHER, "--timeout", "0s")[0] for each in ("check", "limits")] == [3, 3]


FINISH = "        c.working = False"
MEMBERS = '        self.clients = Client.named(f"client {n}" for n in range(clients))'


@pytest.mark.parametrize(
    ("old", "new", "culprit", "problem"),
    [
        (FINISH, "        c.working = = False", "= =", "SyntaxError"),
        ("class Client", "import nowhere\nclass Client", "nowhere", "No module named"),
        ("class Client", "sys.exit(0)\nclass Client", "sys.exit", "the model exits"),
        ("working: bool = False", "working: int = 0", "working: int", "has type int"),
        ("working: bool = False", "working: bool = 3", "working: bool", "does not allow"),
        ("working: bool = False", "working: 'Bol' = False", "class Client", "Bol"),
        (FINISH, "        require(c.age < self.age)", "c.age < self", "only with a timing"),
        (FINISH, "        require(round(c.age) > 5)", "round(", "stands for many numbers"),
        (FINISH, "        c.age = 5", "c.age = 5", "only to 0"),
        (FINISH, "        c.working = 'no'", "'no'", "does not allow"),
        (FINISH, "        c.wroking = False", "wroking", "no field 'wroking'"),
        (FINISH, "        self.holder.working = False", "holder.working", "AttributeError"),
        (FINISH, "        return False", "def finish", "use require"),
        (FINISH, "        yield", "@action\0", "neither yield"),
        (FINISH, "        Client.log.append(1)", "def finish", "only fields can hold state"),
        (FINISH, "        c.working = next(TURNS)", "next(TURNS)", "is an iterator"),
        ('("finish")', '("finnish")', "def work_ends", "'finnish', which is not an @action"),
        ('@deadline("finish")', "@deadline  # bare", "# bare", "names of the actions"),
        ("(c.age, self.work) if", "self.work if", "def work_ends", "a clock and then its bound"),
        ("def finish(self, c: Client)", "def finish(self, c)", "def finish", "needs a Record"),
        ("def finish", "def take", "def take", "defined twice"),
        ("return not (a.w", "not (a.w", "not (a.w", "does nothing"),
        ("    @invariant\n", "", "class Lock", "has no @invariant"),
        (
            "    @action\n    def finish",
            "    @staticmethod\n    @action\n    def finish",
            "def finish",
            "plain method",
        ),
        (
            "    @action\n",
            "    @functools.cache\n    def free(self): ...\n    @action\n",
            "def free",
            "never runs",
        ),
        ("\nclass Lock", "    @action\n    def nap(self): ...\nclass Lock", "def nap", "move nap"),
        (MEMBERS, MEMBERS + "\n        self.holder = None  # here", "# here", "only an action"),
        (MEMBERS, "        self.clients = [Client(), Client()]", "def __init__", "must be a tuple"),
        ("ttl: Duration = 10_000", "ttl: Duration = 0.5", "def __init__", "whole number of milli"),
        ("class Client", "class Other(Model): ...\nclass Client", "class Lock", "MODEL = "),
    ],
    ids=range(30),
)
def test_a_mistake_is_shown_at_its_line(model, old, new, culprit, problem):
    extras = "\nClient.log = []\nTURNS = itertools.cycle([True, False])\n"
    path = model(LOCK + extras, old, new)
    code, _, err = cli("check", path)
    line = line_with(path, "def finish") - 1 if "\0" in culprit else line_with(path, culprit)
    assert (code, err.partition(": ")[0]) == (2, f"{path}:{line}")
    assert problem in err
    assert "Traceback" not in err


@pytest.mark.parametrize(
    ("slip", "problem"),
    [
        ("require(not self.alive)", "call it: alive()"),
        ("require(self.alive == True)", "call it: alive()"),
        ("require(c.busy)", "call it: busy()"),
        ("if self.either: return", "call it: either()"),
        ("require(c.phase == 'bussy')", "never 'bussy'; its type allows 'idle', 'busy'"),
        ("require(c.phase not in {'idle', 'bussy'})", "never 'bussy'"),
        ("require((c.phase, 1) != ('bussy', 1))", "never 'bussy'"),
        ("match c.phase:\n            case 'idle' | 'bussy': pass", "never 'bussy'"),
        (
            "pass\n    @action\n    def trio(self, a: Client, b: Client, c: Client): ...",
            "never run",
        ),
    ],
)
def test_a_slip_that_could_hide_a_violation_is_refused(model, slip, problem):
    client = "    phase: Literal['idle', 'busy'] = 'idle'\n    def busy(self): ...\nclass Lock"
    source = LOCK + "    def alive(self): ...\n"
    path = model(source, "class Lock", client, FINISH, f"{FINISH}\n        {slip}  # slip")
    code, _, err = cli("check", path)
    assert (code, err.partition(": ")[0]) == (2, f"{path}:{line_with(path, '# slip')}")
    assert problem in err


def test_members_that_the_search_would_not_see_are_refused(model):
    edits = MEMBERS, "", "a: Client, b: Client", "", "not (a.working and b.working)", "True"
    code, _, err = cli("check", model(LOCK + '    clients = Client.named("ab")\n', *edits))
    assert (code, "clients must be a tuple of members" in err) == (2, True)


def test_a_mistake_in_a_module_beside_it_is_shown_there(model, tmp_path):
    (tmp_path / "beside_mine.py").write_text("print('hello')\nvalue = 1 // 0\n")
    code, report, _ = cli_json("check", model("import beside_mine" + LOCK))
    [error] = report["errors"]
    assert (code, error["file"], error["line"]) == (2, str(tmp_path / "beside_mine.py"), 2)


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--set", "tll=5s"], "Did you mean ttl?"),
        (["--set", "ttl=5"], "5 has no unit"),
        (["--set", "ttl"], "NAME=VALUE"),
        (["--set", "clients=0"], "not a positive number"),
        (["--set", "clients=1"], "no members for it"),
        (["--set", "mode=d"], "use one of a, b_c"),
        (["--owners", "3"], "takes --set"),
    ],
)
def test_a_bad_setting_is_explained(model, words, problem):
    code, _, err = cli("check", model(LOCK), *words)
    assert (code, problem in err) == (2, True)


def test_set_is_not_ignored_on_a_timing_file(timing_file, tmp_path):
    assert cli("check", timing_file(), "--set", "lease=1s")[0] == 2
    assert cli("check", tmp_path / "missing.py")[0] == 2


def ranges(*arguments):
    code, report, _ = cli_json("limits", *arguments)
    return code, {x["setting"]: (x["min_ms"], x["max_ms"], x["exact"]) for x in report["limits"]}


def test_limits_need_no_conditions(model):
    expected = {"ttl": (4042, None, True), "work": (None, 9899, True)}
    assert ranges(model(LOCK), "--set", "drift=1%") == (0, expected)
    expected = {"ttl": (12_001, None, True), "work": (None, 9999, True)}
    assert ranges(model(LOCK), "--set", "work=12s") == (1, expected)


@pytest.mark.parametrize(("period", "delay"), [(10, 23), (7, 30), (12, 5)])
def test_limits_stop_at_the_first_gap_where_holding_is_not_monotonic(model, period, delay):
    own = load_model(model(BEATS), [f"period={period}ms", f"delay={delay}ms"])
    [claim] = own.claims()

    def holds(setting, x):
        return not decided(search(own.build(**{setting: x}), "apart")).counterexample

    for limit in swept_limits(ModelSubject(own), claim, Budget()):
        least, most = limit.range
        assert limit.exact
        assert all(holds(limit.setting, x) for x in range(least or 0, (most or 40) + 1))
        assert not any(
            holds(limit.setting, x) for x in [least and least - 1, most and most + 1] if x
        )


def test_a_setting_that_cannot_be_traced_gets_only_the_values_that_were_searched(model):
    _, found = ranges(model(LOCK, "drift), work", "drift), int(work)"))
    assert found["work"] == (3988, 4012, False)


def test_a_report_draws_the_model_and_its_violation():
    code, page, _ = cli("report", FISCHER, "--set", "write=1s")
    assert code == 1
    assert all(text in page for text in ("Process.phase", "How <code>Fischer.exclusion"))
    code, text, _ = cli("report", FISCHER, "--format", "markdown")
    assert (code, "waiting --> critical: enter" in text) == (0, True)


def test_ci_points_at_the_invariant():
    _, out, _ = cli("check", FISCHER, "--set", "write=1s", "--format", "junit")
    case = ElementTree.fromstring(out).find(".//testcase")
    assert int(case.get("line")) == line_with(FISCHER, "def exclusion")
    assert case.find("failure") is not None
