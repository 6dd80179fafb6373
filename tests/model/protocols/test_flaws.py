import typing

import pytest

from answers import decided
from leaseproof.timing.file import schema
from leaseproof_model.protocols.heartbeat import flaws as heartbeat
from leaseproof_model.protocols.supervisor import flaws as supervisor
from leaseproof_model.protocols.turn_lock import flaws as turn_policy
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.sources.designs import packaged
from leaseproof_proofs.sources.flaws import known_flaws
from leaseproof_proofs.verify.judging import search_claim
from support import ROOT, cli, cli_json

FLAWS = known_flaws()


@pytest.mark.parametrize(
    ("section", "in_file", "in_model"),
    [
        ("heartbeat", schema.HeartbeatFlaw, heartbeat.Flaw),
        ("supervisor", schema.SupervisorFlaw, supervisor.Flaw),
        ("turn_lock", schema.TurnLockFlaw, turn_policy.Flaw),
    ],
)
def test_the_file_the_model_and_the_catalogue_agree(section, in_file, in_model):
    listed = {name for name, flaw in FLAWS.items() if flaw.switch and flaw.section == section}
    assert set(typing.get_args(in_file)) == {flaw.value for flaw in in_model} == listed


@pytest.mark.parametrize("name", FLAWS)
def test_each_flaw_has_an_explained_timeline_where_our_design_has_none(name):
    flaw = FLAWS[name]
    code, _, properties = cli_json("flaws", name)
    found = properties[flaw.breaks]
    assert (code, found["verdict"], found["replayed"]) == (0, "violated", not flaw.switch)
    assert found["trace"] and (found["broken"] or found["beyond_timing"])
    if flaw.switch:
        _, sound = flaw.case(switched_on=False)
        assert not decided(search_claim(sound, 2, Budget())).counterexample


def test_the_list_and_a_misspelt_name():
    assert all(name in cli("flaws")[1] for name in FLAWS)
    assert "no timing can repair this" in cli("flaws", "Double_Steal")[1]
    code, _, error = cli("flaws", "no-fense")
    assert (code, "did you mean no-fence?" in error) == (2, True)


def test_the_timelines_are_at_the_example_that_they_name():
    assert packaged("example.toml").read_text() == (ROOT / "examples/safe.toml").read_text()
