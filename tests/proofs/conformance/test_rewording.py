"""Phrases are for people. Whatever they say, `conform` and `replay` come to the same verdicts."""

import json

import pytest

from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.conformance.run import Effort, jobs, perform
from support import ROOT, cli, cli_json


@pytest.fixture
def reword(monkeypatch):
    outcomes = Concrete.outcomes

    def reworded(*arguments):
        return [step._replace(outcome="does something") for step in outcomes(*arguments)]

    return lambda: monkeypatch.setattr(Concrete, "outcomes", reworded)


@pytest.mark.parametrize("section", ["heartbeat", "supervisor", "turn_lock"])
def test_the_runtime_conforms_to_a_reworded_model(reword, section):
    reword()
    chosen = (job for job in jobs([section], Effort(runs=8)) if job.kind in ("drift", "branches"))
    assert {suite.mismatch for suite in perform(chosen)} == {None}


@pytest.mark.parametrize("example", ["slow-stop", "cold-sandbox"])
@pytest.mark.parametrize("tagged", [True, False])
def test_a_saved_trace_replays_on_a_reworded_model(reword, tmp_path, example, tagged):
    path = tmp_path / "trace.json"
    cli("check", ROOT / f"examples/{example}.toml", "--save-trace", path)
    before = cli_json("replay", path)[:2]
    assert all(each["replayed"] for each in before[1]["properties"])
    if not tagged:
        saved = json.loads(path.read_text())
        for step in (step for each in saved["counterexamples"] for step in each["steps"]):
            del step["tags"]
        path.write_text(json.dumps(saved))
    reword()
    assert cli_json("replay", path)[:2] == before
