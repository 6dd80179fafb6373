import pytest

from leaseproof_model.protocols.heartbeat import Flaw
from leaseproof_proofs.conformance.heartbeat_machine import model_actions
from support import cli, cli_json


def test_the_runtime_agrees_with_the_model_and_reaches_every_action(timing_file):
    code, report, _ = cli_json("conform", timing_file(), "--runs", 400)
    assert (code, report["mismatch"]) == (0, None)
    assert report["reached"] == model_actions()


@pytest.mark.parametrize("flaw", [flaw.value for flaw in Flaw])
def test_each_flaw_in_the_runtime_is_caught(flaw):
    code, out, _ = cli("conform", "--flaw", flaw)
    assert code == 1
    assert "departs from the model" in out


def test_too_few_runs_are_not_a_pass():
    code, report, _ = cli_json("conform", "--runs", 1)
    assert (code, report["verdict"]) == (3, "unknown")
    assert report["missed"]
