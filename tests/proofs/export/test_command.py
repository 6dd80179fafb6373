from pathlib import Path

import pytest

from leaseproof_proofs.budget import Budget
from leaseproof_proofs.verify.goals import prove_theorem
from support import ROOT, cli, cli_json, design_of
from tla_reader import Spec

FENCING = ("--property", "heartbeat.no-stale-write")
LATCH = '''
from leaseproof_model import *

class Latch(Model):
    open: bool = True
    age: Clock = 0

    def __init__(self, ttl: Duration = 4000, bound: Duration = 6000):
        self.ttl, self.bound = ttl, bound

    @action
    def shut(self) -> None:
        require(self.open and self.age >= self.ttl)
        self.open = False

    @deadline("shut")
    def shuts(self) -> Due:
        return (self.age, self.ttl) if self.open else None

    @invariant
    def is_shut_in_time(self) -> bool:
        """Ends a comment *) and a string ".
        ===="""
        return not self.open or self.age < self.bound
'''


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(folder="leaseproof-export"):
    return {str(path): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


def test_it_writes_a_module_a_config_and_each_obligation_that_prove_counts(timing_file):
    timing_file()
    code, report, _ = cli_json("export", *FENCING)
    [entry] = report["exported"]
    module = "leaseproof-export/heartbeat_no_stale_write"
    scripts = [each["file"] for each in entry["obligations"]]
    assert (code, written().keys()) == (0, {f"{module}.tla", f"{module}.cfg", *scripts})
    proved = prove_theorem(design_of("heartbeat").claims()[1], Budget()).outcomes
    assert [each["name"] for each in entry["obligations"]] == [each.name for each in proved]


def test_every_property_is_exported_with_the_owners_and_tick_asked_for(timing_file):
    code, out, _ = cli(
        "export", timing_file(), "--to", "tla", "--owners", 3, "--tick", "5s", "-o", "a b"
    )
    assert (code, len(written("a b")), "rounded outwards" in out) == (0, 12, True)
    module = written("a b")["a b/store_no_two_live_owners.tla"]
    assert "A tick is 5000 ms" in module and '{"owner", "rival", "rival 2"}' in module


@pytest.mark.parametrize(("ttl", "holds"), [("4s", True), ("6s", False)])
def test_a_users_model_is_exported_with_its_settings(ttl, holds):
    Path("latch.py").write_text(LATCH)
    code, out, _ = cli("export", "latch.py", "--set", f"ttl={ttl}")
    name = "leaseproof-export/Latch_is_shut_in_time"
    spec = Spec(written()[f"{name}.tla"], written()[f"{name}.cfg"])
    assert (code, all(map(spec.holds, spec.reachable()))) == (0, holds)
    assert ("Z3 does not discharge" in out, "progress" in out) == (not holds, not holds)


def test_it_replaces_its_own_output_and_nothing_else():
    Path("latch.py").write_text(LATCH)
    cli("export", "latch.py", "--set", "ttl=6s")
    mine = Path("leaseproof-export/Latch_is_shut_in_time/progress/mine.smt2")
    mine.write_text("(check-sat)")
    assert cli("export", "latch.py")[0] == 0
    assert list(mine.parent.iterdir()) == [mine]

    config = Path("leaseproof-export/Latch_is_shut_in_time.cfg")
    config.write_text("SPECIFICATION Mine")
    before = written()
    code, _, error = cli("export", "latch.py", "--set", "ttl=5s")
    assert (code, "is not from an export" in error, written()) == (2, True, before)

    config.unlink()
    config.symlink_to(Path("elsewhere").resolve())
    assert (cli("export", "latch.py")[0], Path("elsewhere").exists()) == (2, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tick", "0ms"], "at least 1ms"),
        (["--property", "heartbeat.nothing"], "give one of heartbeat.no-two-live-owners"),
        ([*FENCING, "-o", "leaseproof.toml"], "cannot write leaseproof.toml"),
        (["--set", "ttl=1s"], "--set is for a model"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(timing_file, arguments, message):
    timing_file()
    code, _, error = cli("export", *arguments)
    assert (code, message in error, written()) == (2, True, {})


def test_a_lease_too_long_for_tlc_asks_for_a_tick(timing_file):
    code, _, error = cli("export", timing_file(heartbeat={"lease": "30d"}), "--to", "tla")
    assert (code, "give a longer tick with --tick" in error) == (2, True)


def test_running_out_of_time_is_not_success():
    assert cli("export", ROOT / "examples/safe.toml", *FENCING, "--timeout", "1ms")[0] == 3


def test_tlc_is_given_symmetry_only_on_request(timing_file):
    for flags in ([], ["--symmetry"]):
        cli("export", timing_file(), *FENCING, "--to", "tla", *flags)
        config = written()["leaseproof-export/heartbeat_no_stale_write.cfg"]
        assert ("SYMMETRY" in config) == bool(flags)


@pytest.mark.parametrize(
    "option", ["--threads=2", "--no-symmetry", "--max-states=9", "--max-memory=9"]
)
def test_it_offers_no_option_of_the_search(option):
    code, _, err = cli("export", option)
    assert (code, "unrecognized arguments" in err) == (2, True)


def test_owners_are_honoured_or_refused(timing_file):
    words = "export", timing_file(), "--owners", 3
    owners = {x["id"]: x["owners"] for x in cli_json(*words, "--to", "tla")[1]["exported"]}
    assert (owners["heartbeat.no-stale-write"], owners["heartbeat.takeover"]) == (3, None)
    assert "--owners does not apply" in cli(*words, "--to", "tla")[1]
    for more in (("--to", "smt-lib"), ("--property", "heartbeat.takeover")):
        code, _, err = cli(*words, *more)
        assert (code, "--owners" in err) == (2, True)


@pytest.mark.parametrize("option", ["--owners=2", "--owners=3", "--profile=staging"])
def test_a_model_has_neither_owners_nor_profiles(option):
    code, _, err = cli("export", ROOT / "examples/fischer.py", option)
    assert (code, "takes --set" in err, written()) == (2, True, {})


def test_the_profile_asked_for_is_exported(timing_file):
    path = timing_file()
    profiles = '[profiles.a.heartbeat]\nlease = "40s"\n[profiles.b.heartbeat]\nlease = "70s"\n'
    path.write_text(path.read_text() + profiles)
    words = "export", path, "--to", "tla", "--property", "heartbeat.takeover"
    assert [cli(*words)[0], cli(*words, "--profile", "b")[0]] == [2, 0]
    module = written()["leaseproof-export/heartbeat_takeover.tla"]
    assert "Profile: b" in module and "within 70." in module
