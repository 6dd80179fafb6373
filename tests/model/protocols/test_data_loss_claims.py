import dataclasses
import random

import pytest

from leaseproof_model.protocols.data_loss.claims import DataLossDesign
from leaseproof_model.protocols.data_loss.flaws import Lapse
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.verify.goals import prove_theorem, theorem_covers
from leaseproof_proofs.verify.judging import search_claim
from support import cli, cli_json, design_of

OWNERS, WRITES = "store.no-two-live-owners", "store.no-stale-write"
DELAYS = ("pause", "stop", "store_clock_step")


def claims(design):
    return {claim.id: claim for claim in design.claims()}


def violates(claim):
    result = search_claim(claim, 2, Budget())
    assert result.cut_short is None
    return result.counterexample is not None


@pytest.mark.parametrize("name", [OWNERS, WRITES])
def test_the_theorem_and_the_search_agree_and_every_step_of_the_defence_is_taken(name):
    claim = claims(DataLossDesign(design_of("heartbeat")))[name]
    result = search_claim(claim, 2, Budget())
    assert (theorem_covers(claim), prove_theorem(claim, Budget()).open) == (True, [])
    assert (result.counterexample, result.cut_short, result.unreachable) == (None, None, ())
    assert result.never_fired == ()


@pytest.mark.parametrize(
    ("lapse", "name"),
    [
        (Lapse.NO_WAIT, OWNERS),
        (Lapse.NO_FLOOR, WRITES),
        (Lapse.CARRY_BREAKABLE, WRITES),
        *[
            (lapse, name)
            for name in (OWNERS, WRITES)
            for lapse in (
                Lapse.UNTIMED_CARRY,
                Lapse.CARRY_AFTER_RELEASE,
                Lapse.CARRY_ACROSS_EPOCHS,
                Lapse.RELEASE_ENDS_DOUBT,
            )
        ],
    ],
)
def test_each_part_of_the_defence_is_needed(lapse, name):
    claim = claims(DataLossDesign(design_of("heartbeat"), lapses=frozenset({lapse})))[name]
    trace = search_claim(claim, 2, Budget()).counterexample
    assert "lose_data" in {event.action for event in trace.events}


def test_a_wait_that_ends_while_the_owner_may_work_lets_a_rival_in():
    heartbeat = design_of("heartbeat", assume={"clock_drift": "0ppm"})
    work_ms = heartbeat.lease - heartbeat.margin + heartbeat.assume.pause + heartbeat.assume.stop
    short, enough = (claims(DataLossDesign(heartbeat, work_ms + n))[OWNERS] for n in (0, 1))
    assert (theorem_covers(short), violates(short), violates(enough)) == (False, True, False)


@pytest.mark.parametrize(("margin", "most_step_ms"), [("1s", 2999), ("10s", 9999)])
def test_a_carry_bears_a_clock_step_below_the_margin_or_a_tenth_of_the_lease(margin, most_step_ms):
    for step_ms, safe in ((most_step_ms, True), (most_step_ms + 1, False)):
        assume = {"clock_drift": "0ppm", "store_clock_step": f"{step_ms}ms"}
        heartbeat = design_of("heartbeat", assume=assume, heartbeat={"margin": margin})
        claim = claims(DataLossDesign(heartbeat))[WRITES]
        assert (theorem_covers(claim), violates(claim)) == (safe, not safe)


def test_the_heartbeats_own_condition_is_enough_for_both_theorems():
    rng, covered = random.Random(0), 0
    for _ in range(300):
        lease_ms = rng.randint(100, 10_000)
        margin_ms = rng.randint(1, lease_ms // 2)
        assume = {key: f"{rng.randint(0, margin_ms // 2)}ms" for key in DELAYS}
        heartbeat = design_of(
            "heartbeat",
            assume=assume | {"clock_drift": f"{rng.randint(0, 8)}%"},
            heartbeat={"lease": f"{lease_ms}ms", "margin": f"{margin_ms}ms"},
        )
        if theorem_covers(heartbeat.claims()[0]):
            covered += 1
            assert all(map(theorem_covers, DataLossDesign(heartbeat).claims()))
    assert covered > 50


def test_no_pause_lets_a_stale_write_in():
    heartbeat = design_of("heartbeat", assume={"pause": "unbounded"})
    assert [theorem_covers(c) for c in DataLossDesign(heartbeat).claims()] == [False, True]


def test_the_carry_is_rounded_against_us():
    heartbeat = design_of("heartbeat", assume={"clock_drift": "0ppm"})
    assert DataLossDesign(dataclasses.replace(heartbeat, lease=15, margin=1)).defence().carry == (
        13,
        14,
    )


def test_prove_shows_the_theorems_and_a_timeline_through_a_loss(timing_file):
    code, _, properties = cli_json("prove", timing_file())
    assert (code, properties[OWNERS]["verdict"], properties[WRITES]["verdict"]) == (
        (0, "proved", "proved")
    )
    stepping = timing_file(assume={"store_clock_step": "6s"})
    code, out, _ = cli("prove", stepping)
    assert (code, "is wiped or rolled back" in out) == (1, True)


def test_the_stores_slack_adds_to_the_takeover_bound(timing_file):
    assume = {"store_slack": "1s", "clock_drift": "0ppm"}
    for required, verdict in (("31.25s", "holds"), ("31.249s", "violated")):
        path = timing_file(assume=assume, require={"takeover": required})
        assert cli_json("check", path)[2]["heartbeat.takeover"]["verdict"] == verdict
    assert "store_slack <= 1 s" in " ".join(cli("check", path)[1].split())
    _, report, _ = cli_json("limits", path)
    limits = {(each["property"], each["setting"]): each["max_ms"] for each in report["limits"]}
    assert limits["heartbeat.takeover", "assume.store_slack"] == 999
