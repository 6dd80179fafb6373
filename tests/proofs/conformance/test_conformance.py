import re

import pytest

from leaseproof.lease import acquisition
from leaseproof_model.semantics.layout import Layout
from leaseproof_proofs.conformance.flawed_runtime import RUNTIME_FLAWS, flawed_runtime
from leaseproof_proofs.conformance.run import Effort, conform, drifting_actions, jobs, perform
from leaseproof_proofs.conformance.subjects import subjects
from leaseproof_proofs.sources.flaws import known_flaws
from support import cli, cli_json, design_of


@pytest.mark.parametrize("section", ["heartbeat", "supervisor", "turn_lock"])
def test_the_runtime_agrees_with_the_model_and_takes_every_action(section):
    suites = list(conform([section], Effort(runs=200), design_of("heartbeat")))
    assert [suite.mismatch for suite in suites if suite.verdict != "holds"] == []
    models = [subject.model() for subject in subjects() if subject.section == section]
    actions = {call.name for model in models for call in Layout(model).calls("action")}
    assert {name for suite in suites if suite.branches for name in suite.reached} == actions
    if section == "heartbeat":
        assert suites[0].reached == drifting_actions()


@pytest.mark.parametrize("flaw", RUNTIME_FLAWS)
def test_each_flaw_in_the_runtime_is_caught_by_a_model(flaw):
    code, out, _ = cli("conform", "--flaw", flaw)
    assert code == 1
    assert "departs from the model" in out


@pytest.mark.parametrize("flaw", ["release-toctou", "age-overrides-live"])
def test_variations_catch_flaws_that_depend_on_more_than_the_branch(flaw):
    planned = jobs([known_flaws()[flaw].section], Effort(runs=1))
    with flawed_runtime(flaw):
        assert any(
            suite.mismatch for suite in perform(j for j in planned if j.kind == "variations")
        )


def test_a_mismatch_ends_with_only_the_fields_that_differ():
    _, out, _ = cli("conform", "--flaw", "silent-renewer")
    assert re.search(r"the code has \w+.hold = ENDING\n +the model has \w+.hold = RENEWING\n", out)


def test_a_contract_catches_what_no_model_says(monkeypatch):
    monkeypatch.setattr(acquisition, "_ATTEMPTS_ON_A_FAILING_STORE", 2)
    (suite,) = perform(job for job in jobs(["heartbeat"], Effort(runs=50)) if job.topic == "waits")
    assert "promised" in suite.mismatch


def test_too_few_runs_are_not_a_pass(timing_file):
    code, report, _ = cli_json("conform", timing_file(), "--runs", 1)
    assert (code, report["verdict"]) == (3, "unknown")
    assert report["suites"][0]["missed"]
