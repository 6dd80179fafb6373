import subprocess
import sys

import pytest

from fischer import Fischer, Phase, Process
from leaseproof_model import action, require, witness
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search import native
from leaseproof_proofs.search.explore import search
from support import ROOT
from two_phase_commit import Status, TwoPhaseCommit


@pytest.mark.parametrize(
    ("processes", "visited", "stored"),
    [(7, 11_951, 7737), (8, 40_536, 25_080), (9, 135_485, 81_035)],
)
def test_fischer_has_as_many_zones_as_in_tchecker(processes, visited, stored):
    result = search(Fischer(processes), "exclusion", budget=Budget(symmetry=False))
    assert (result.counterexample, result.visited, result.stored) == (None, visited, stored)


@pytest.mark.parametrize(
    ("managers", "states"), [(3, 288), (5, 8832), (7, 296_448), (8, 1_745_408)]
)
def test_two_phase_commit_has_as_many_states_as_in_tlc(managers, states):
    result = search(
        TwoPhaseCommit(managers),
        "consistent",
        witnesses=["somebody_commits"],
        budget=Budget(symmetry=False),
    )
    assert (result.counterexample, result.stored, result.unreachable) == (None, states, ())


@pytest.mark.parametrize("write_ms", [10, 137_003, 10**12])
def test_fischer_flips_at_the_exact_millisecond_at_no_extra_cost(write_ms):
    assert (
        search(Fischer(3, write_ms, write_ms), "exclusion", budget=Budget(symmetry=False)).visited
        == 71
    )
    assert search(Fischer(3, write_ms, write_ms - 1), "exclusion").counterexample


def test_a_coordinator_that_does_not_wait_is_caught():
    class Hasty(TwoPhaseCommit):
        def commit(self):
            require(self.decision is None and any(m.vote_counted for m in self.managers))
            self.decision = Status.COMMITTED

    assert len(search(Hasty(3), "consistent").counterexample.events) == 5


def test_dead_actions_and_unreachable_witnesses_are_reported():
    class Padded(Fischer):
        @action
        def dawdle(self, p: Process):
            require(p.phase is Phase.WRITING and p.clock > self.write_ms)

        @witness
        def entered(self, p: Process):
            return p.phase is Phase.CRITICAL

        @witness
        def entered_unlocked(self, p: Process):
            return p.phase is Phase.CRITICAL and self.lock is None

    result = search(Padded(2), "exclusion", witnesses=["entered", "entered_unlocked"])
    assert (result.never_fired, result.unreachable) == (("dawdle",), ("entered_unlocked",))


@pytest.mark.parametrize("limit", [{"seconds": 0}, {"memory_mb": 3}, {"states": 5000}])
def test_a_spent_budget_gives_no_answer_and_says_what_was_covered(limit):
    result = search(Fischer(9), "exclusion", budget=Budget(**limit, symmetry=False))
    assert f"after {result.stored:,} states, some" in result.cut_short


@pytest.mark.parametrize("model", [Fischer(8), Fischer(9, 10, 9), TwoPhaseCommit(7)])
def test_no_result_depends_on_the_threads(model):
    claim = "exclusion" if isinstance(model, Fischer) else "consistent"
    one, *many = (search(model, claim, budget=Budget(threads=n, symmetry=False)) for n in (1, 2, 5))
    assert many == [one, one]
    assert not one.cut_short


def test_the_kernel_is_cached_beside_a_read_only_install_and_a_damaged_copy_is_ignored(
    tmp_path, monkeypatch
):
    (tmp_path / "install").touch()  # nothing can be made under a file, even by root
    monkeypatch.setattr(native, "_folders", lambda: [tmp_path / "install/x", tmp_path / "user"])
    native._save("stage.bin", b"code")
    assert list(native._cached("stage.bin")) == [b"code"]
    (tmp_path / "user/stage.bin").write_bytes((tmp_path / "user/stage.bin").read_bytes()[:-1])
    assert not list(native._cached("stage.bin"))


def test_a_warm_search_does_not_load_numba():
    search(Fischer(2), "exclusion")
    script = "import runpy, sys; sys.modules['numba'] = None; runpy.run_path(%r, None, '__main__')"
    command = [sys.executable, "-c", script % str(ROOT / "examples/fischer.py")]
    assert subprocess.run(command, capture_output=True, text=True).stdout.startswith("holds")
