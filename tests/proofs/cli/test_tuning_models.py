"""A model gets what a timing file gets: a repair, `diff`, `suggest` and `assert_safe`."""

import os
import subprocess
from xml.etree import ElementTree

import pytest

from leaseproof_proofs.testing import assert_safe
from support import cli, cli_json

GIT = {f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
ALONE = "Lock.alone"
LOCK = """
from leaseproof_model import *

class Client(Record):
    working: bool = False
    age: Clock = 0

class Lock(Model):
    holder: Client | None = None
    age: Clock = 0

    def __init__(
        self,
        ttl: Duration = 10_000,
        work: Assumed = 4000,
    ):
        self.clients = Client.named("ab")
        self._ttl, self._work = ttl, work

    @action
    def take(self, c: Client):
        require(self.holder is None and not c.working)
        self.holder, self.age, c.working, c.age = c, 0, True, 0

    @action
    def finish(self, c: Client):
        c.working = False

    @action
    def expire(self):
        require(self.holder is not None and self.age >= self._ttl)
        self.holder = None

    @deadline("finish")
    def work_ends(self, c: Client):
        return (c.age, self._work) if c.working else None

    @invariant
    def alone(self, a: Client, b: Client):
        return not (a.working and b.working)
"""
THEOREM = """
    @condition
    def work_is_short(self):
        return self._work < self._ttl

    @lemma
    def a_worker_holds_it(self, c: Client):
        return not c.working or (self.holder is c and c.age == self.age)
"""
KITCHEN = """
from leaseproof_model import *

class Kitchen(Model):
    egg: bool = False
    rice: bool = False
    now: Clock = 0

    def __init__(self, boil: Duration = 100, steam: Duration = 100):
        self.boil, self.steam = boil, steam

    @action
    def serve_egg(self):
        require(self.now >= self.boil)
        self.egg = True

    @action
    def serve_rice(self):
        require(self.now >= self.steam)
        self.rice = True

    @invariant
    def egg_is_done(self):
        return not self.egg or self.now >= 300

    @invariant
    def rice_is_done(self):
        return not self.rice or self.now >= 900
"""
SHORTER, TOO_SHORT = ("10_000", "6000"), ("10_000", "3000")
GUARD = "        self.clients ="


@pytest.fixture
def write(tmp_path):
    def write(name, *edits, source=LOCK + THEOREM):
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old in source
            source = source.replace(old, new, 1)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
        return tmp_path / name

    return write


def repair_of(*arguments):
    code, report, _ = cli_json("check", *arguments)
    assert code == 1
    return {each["setting"]: each["value"] for each in report["repair"]}


@pytest.mark.parametrize("source", [LOCK, LOCK + THEOREM], ids=["bare", "proved"])
def test_a_repair_is_the_least_that_is_safe_and_touches_no_assumption(write, source):
    path = write("lock.py", *TOO_SHORT, source=source)
    assert repair_of(path) == {"ttl": "4.001s"}
    assert "\n    --set ttl=4.001s\n" in cli("check", path)[1]
    assert [cli("check", path, f"--set=ttl={x}")[0] for x in ("4s", "4.001s")] == [1, 0]


def test_an_unbounded_setting_is_repaired_unless_it_is_assumed(write):
    assert repair_of(write("lock.py"), "--set=work=unbounded") == {}
    chosen = write("chosen.py", "Assumed", "Duration")
    assert repair_of(chosen, "--set=work=unbounded") == {"work": "9.999s"}


def test_a_repair_can_take_a_setting_for_each_invariant(write):
    assert repair_of(write("kitchen.py", source=KITCHEN)) == {"boil": "300ms", "steam": "900ms"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (GUARD, f"        if ttl > 3500:\n            raise ValueError\n{GUARD}"),
        (GUARD, f"        while ttl > 3500:\n            pass\n{GUARD}"),
        ("c.working = False", "c.working = False\n        if self._ttl > 4000: SEEN.append(1)"),
        (
            "    @invariant",
            "    @witness\n    def early(self, c: Client):\n"
            "        return c.working and self.holder is None\n    @invariant",
        ),
    ],
    ids=["refused", "endless", "fails vetting", "says nothing"],
)
def test_values_that_cannot_be_checked_safe_are_no_repair(write, old, new):
    path = write("lock.py", *TOO_SHORT, old, new, source=LOCK + "SEEN = []")
    assert repair_of(path, "--timeout=20s") == {}


@pytest.mark.parametrize(
    ("edits", "options", "regression"),
    [
        ((), [], None),
        (("10_000", "11_000"), [], None),
        (SHORTER, [], "shrank by 4 s"),
        (SHORTER, ["--tolerance=4s"], None),
        (TOO_SHORT, ["--set=ttl=5s"], None),
        (("10_000", "9000", "4000", "1000"), [], "shrank by 1 s, from 5.999 s, under the old"),
        (("self.holder is None and ", ""), [], "from proved to violated"),
        (("def alone", "def apart"), [], "no longer checked"),
    ],
)
def test_diff_judges_a_changed_default_or_design(write, edits, options, regression):
    code, report, properties = cli_json("diff", write("old.py"), write("new.py", *edits), *options)
    assert (code, report["rollout_checked"]) == (1 if regression else 0, False)
    assert (regression or "None") in str(properties[ALONE]["regression"])


def test_diff_says_what_it_could_not_compare(write):
    weaker = ("a.working and b.working", "a.working and b.working and self.holder is a")
    paths = write("old.py", source=LOCK), write("new.py", *SHORTER, *weaker, source=LOCK)
    code, out, _ = cli("diff", *paths)
    assert code == 0
    assert "no safety margin was compared" in out and "work: up to 9.999 s -> up to 5.999 s" in out
    assert out.endswith("(an invariant was rewritten) (a rollout was not checked)\n")


@pytest.mark.parametrize("kind", ["Assumed", "Duration"])
def test_a_lowered_assumption_hides_no_violation_where_there_is_no_condition(write, kind):
    lowered = ("Assumed = 4000", f"{kind} = 1000")
    old, new = write("old.py", source=LOCK), write("new.py", *TOO_SHORT, *lowered, source=LOCK)
    code, out, _ = cli("diff", old, new)
    assert (code, "from holds to violated, under the old assumptions" in out) == (1, True)
    assert "WEAKENED" in out and "expire" in out
    assert cli("diff", old, write("only.py", *lowered, source=LOCK))[0] == 0


def test_a_suggestion_is_safe_under_a_lowered_assumption_too(write):
    old, new = write("old.py", source=LOCK), write("new.py", *TOO_SHORT, "4000", "9", source=LOCK)
    code, out, _ = cli("suggest", new, "--old", old)
    assert (code, out.splitlines()[-1]) == (0, "--set ttl=4.001s")
    assert "No safety margin was kept" in out


def test_an_assumption_that_is_gone_is_called_out(write):
    new = write("new.py", "work: Assumed = 4000", "job: Assumed = 1000", "ttl, work", "ttl, job")
    changes = cli_json("diff", write("old.py"), new)[1]["changes"]
    assert {each["setting"]: each["weakened"] for each in changes} == {"work": True, "job": False}


def test_a_lowered_count_hides_no_violation(write):
    counted = ("ttl: Duration", "n: Count = 3, ttl: Duration", '"ab"', "str(x) for x in range(n)")
    barges = ("self.holder is None and", "(self.holder is None or len(self.clients) > 2) and")
    old = write("old.py", *counted, source=LOCK)
    new = write("new.py", *counted, "= 3", "= 2", *barges, source=LOCK)
    code, _, properties = cli_json("diff", old, new)
    assert (code, "under the old assumptions" in properties[ALONE]["regression"]) == (1, True)


@pytest.mark.parametrize(
    "edit",
    [
        ("c.working and c.up()", "c.up()"),
        ("LIVE and self.working", "LIVE"),
        ("LIVE = True", "LIVE = 1"),
        ("return busy(a) and busy(b)", "return busy(a) and busy(b) and self.holder is a"),
    ],
    ids=["function", "method of a record", "constant", "method"],
)
def test_an_invariant_is_rewritten_if_what_it_calls_is(write, edit):
    source = LOCK.replace("(a.working and b.working)", "self.both(a, b)").replace(
        "    age: Clock = 0\n",
        "    age: Clock = 0\n    def up(self): return LIVE and self.working\n",
        1,
    )
    source += "    def both(self, a, b): return busy(a) and busy(b)\n"
    source += "LIVE = True\ndef busy(c): return c.working and c.up()\n"
    old = write("old.py", source=source)
    warning = "an invariant was rewritten"
    assert warning in cli("diff", old, write("new.py", *edit, source=source))[1]
    assert warning not in cli("diff", old, write("same.py", *SHORTER, source=source))[1]


@pytest.mark.parametrize("edit", [("c.working", "c.working and c.age >= 0"), ("True", "1"), ()])
def test_what_an_invariant_imports_is_compared_too(write, edit):
    uses = ("not (a.working and b.working)", "not (busy(a) and busy(b) and ON)")
    source = "from lock_rules import busy\nfrom lock_flags import ON\n" + LOCK
    for side, edits in (("a", ()), ("b", edit)):
        for name, text in (("rules", "def busy(c): return c.working"), ("flags", "ON = True")):
            write(f"{side}/lock_{name}.py", source=text.replace(*edits) if edits else text)
    out = cli("diff", *(write(f"{side}/lock.py", *uses, source=source) for side in "ab"))[1]
    assert ("an invariant was rewritten" in out) == bool(edit)
    assert "no regression" in out


def test_diff_points_at_a_weakened_assumption(write):
    new = write("new.py", "4000", "1000")
    out = cli("diff", write("old.py"), new, "--format=junit")[1]
    case = ElementTree.fromstring(out).find(".//testcase[@name='work']")
    assert "WEAKENED" in case.findtext("system-out")
    assert "Assumed" in new.read_text().splitlines()[int(case.get("line")) - 1]


def test_a_model_is_not_compared_with_a_timing_file(write, timing_file):
    assert cli("diff", write("lock.py"), timing_file())[0] == 2
    assert cli("suggest", write("lock.py"), "--old", timing_file())[0] == 2


def test_a_base_outside_a_repository_is_explained(write):
    code, _, err = cli("diff", "--base=main", write("lock.py"))
    assert (code, "keep the file in a git repository" in err) == (2, True)


@pytest.fixture
def git(tmp_path):
    return lambda *x: subprocess.run(["git", *x], cwd=tmp_path, check=True, env=os.environ | GIT)


def test_a_changed_module_that_cannot_be_read_as_it_was_is_refused(write, git, monkeypatch):
    path = write(
        "models/lock.py", "10_000", "TTL", "class Client", "from app_ttl import TTL\nclass Client"
    )
    monkeypatch.syspath_prepend(write("app_ttl.py", source="TTL = 10_000").parent)
    git("init", "-q")
    git("add", ".")
    git("commit", "-q", "-m", "a lock")
    write("app_ttl.py", source="TTL = 1000")
    code, _, err = cli("diff", "--base=HEAD", path)
    assert (code, "app_ttl.py, which has changed since HEAD" in err) == (2, True)


def test_each_version_imports_the_modules_that_were_beside_it(write, git, monkeypatch):
    heir = "from shared_lock import Lock as Base\nclass Lock(Base): ...\n"
    path = write("a/lock.py", source=heir)
    write("a/shared_lock.py")
    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "start")
    code, out, _ = cli("diff", "--base=HEAD", path)
    assert (code, "no earlier" in out) == (0, True)
    git("add", ".")
    git("commit", "-q", "-m", "a lock")
    write("b/shared_lock.py", *TOO_SHORT)
    assert cli("diff", path, write("b/lock.py", source=heir))[0] == 1
    write("a/shared_lock.py", *SHORTER)
    monkeypatch.syspath_prepend(path.parent)
    code, _, properties = cli_json("diff", "--base=HEAD", path)
    assert (code, "shrank by 4 s" in properties[ALONE]["regression"]) == (1, True)


def test_a_suggestion_keeps_the_old_margin(write):
    old, new = write("old.py"), write("new.py", "10_000", "6000", "4000", "5000")
    code, report, _ = cli_json("suggest", new)
    assert (code, report["settings"], report["left_alone"]) == (0, {}, ["Lock"])
    code, out, _ = cli("suggest", new, "--old", old)
    assert (code, out.splitlines()[-1]) == (0, "--set ttl=11s")
    assert cli("diff", old, write("kept.py", "10_000", "11_000", "4000", "5000"))[0] == 0


def test_what_no_duration_repairs_gets_no_suggestion(write):
    code, report, _ = cli_json("suggest", write("lock.py", "self.holder is None and ", ""))
    assert (code, report["settings"]) == (3, None)


def test_assert_safe_takes_a_model(write):
    assert_safe(write("lock.py"))
    with pytest.raises(AssertionError, match=r"Lock\.alone: VIOLATED"):
        assert_safe(write("lock.py"), settings={"work": "10s"})
