import pytest

from leaseproof_model.layout import Layout
from leaseproof_proofs.conformance.flawed_runtime import RUNTIME_FLAWS
from leaseproof_proofs.conformance.heartbeat_machine import model_actions
from leaseproof_proofs.conformance.run import Effort, conform
from leaseproof_proofs.conformance.subjects import subjects
from support import cli, cli_json, design_of


@pytest.mark.parametrize("section", ["heartbeat", "supervisor", "turn_lock"])
def test_the_runtime_agrees_with_the_model_and_takes_every_action(section):
    suites = list(conform([section], Effort(runs=200), design_of("heartbeat")))
    assert [suite.mismatch for suite in suites if suite.verdict != "holds"] == []
    models = [subject.model() for subject in subjects() if subject.section == section]
    actions = {call.name for model in models for call in Layout(model).calls("action")}
    assert {name for suite in suites if suite.branches for name in suite.reached} == actions
    if section == "heartbeat":
        assert suites[0].reached == model_actions()


@pytest.mark.parametrize("flaw", RUNTIME_FLAWS)
def test_each_flaw_in_the_runtime_is_caught(flaw):
    code, out, _ = cli("conform", "--flaw", flaw)
    assert code == 1
    assert "departs from the model" in out


def test_too_few_runs_are_not_a_pass(timing_file):
    code, report, _ = cli_json("conform", timing_file(), "--runs", 1)
    assert (code, report["verdict"]) == (3, "unknown")
    assert report["suites"][0]["missed"]
