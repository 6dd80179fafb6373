import pytest

from leaseproof_proofs.budget import Budget
from leaseproof_proofs.verify.goals import prove_theorem
from leaseproof_proofs.verify.judging import search_claim
from support import ROOT, cli_json, design_of, verify

EXCLUSION, LIVE_VERDICT, SUCCESSOR, RECOVERY = range(4)
HONEST_PROBES = {"probes_can_fail": False}


def judged(claim, assume=None, require=None, **turn_lock):
    design = design_of("turn_lock", assume=assume or {}, require=require or {}, turn_lock=turn_lock)
    finding = verify(design, design.claims()[claim])
    if finding.verdict == "violated":
        assert finding.replayed and (finding.broken or finding.claim.beyond_timing)
    return finding.verdict


def test_the_safe_example_has_twelve_verdicts():
    code, report, properties = cli_json("check", ROOT / "examples/safe.toml")
    assert (code, len(properties), report["never_fired"]) == (0, 12, [])
    for name in (
        "heartbeat.no-two-live-owners",
        "supervisor.no-double-tick",
        "turn_lock.no-two-turns",
    ):
        assert properties[name]["verdict"] == "proved"


def test_the_cold_sandbox_example_replays():
    code, _, properties = cli_json("check", ROOT / "examples/cold-sandbox.toml")
    assert (code, properties["turn_lock.no-two-turns"]["replayed"]) == (1, True)


@pytest.mark.parametrize(
    ("assume", "key", "least_ms"),
    [
        (HONEST_PROBES, "terminal_grace", 200_522),
        (HONEST_PROBES, "grace", 180_520),
        ({}, "grace", 1_200_622),
        ({}, "ttl", 1_200_122),
        ({"longest_turn": "1m"}, "terminal_grace", 60_508),
    ],
)
def test_each_grace_is_tight_to_the_millisecond(assume, key, least_ms):
    roomy = {"guard": "none", "grace": "25m", "terminal_grace": "25m"}
    assert judged(EXCLUSION, assume, **roomy | {key: f"{least_ms}ms"}) == "proved"
    assert judged(EXCLUSION, assume, **roomy | {key: f"{least_ms - 1}ms"}) == "violated"


@pytest.mark.parametrize(
    ("assume", "turn_lock", "verdict"),
    [
        ({"stop": "3993ms", "longest_turn": "unbounded"}, {"grace": "0s", "ttl": "1s"}, "proved"),
        ({"stop": "3994ms"}, {}, "violated"),
        ({"stop": "1m", **HONEST_PROBES}, {"terminal_grace": "4m"}, "proved"),
        ({"turn_outlives_holder": True}, {}, "violated"),
        ({"turn_outlives_holder": True, **HONEST_PROBES}, {"terminal_grace": "4m"}, "proved"),
        (
            {"turn_outlives_holder": True, **HONEST_PROBES},
            {"terminal_grace": "4m", "ttl": "10m"},
            "violated",
        ),
    ],
)
def test_either_the_guard_or_the_graces_are_enough(assume, turn_lock, verdict):
    assert judged(EXCLUSION, assume, **turn_lock) == verdict


@pytest.mark.parametrize("guard", ["none", "heartbeat"])
def test_a_timestamp_fence_is_unsafe_even_with_perfect_clocks(guard):
    assert judged(SUCCESSOR, {"clock_skew": "0s"}, guard=guard, fence="timestamp") == "violated"


@pytest.mark.parametrize(
    ("turn_lock", "bound_ms"),
    [
        ({}, 300_531),
        ({"guard": "none"}, 300_531),
        ({"guard": "none", "ttl": "100s"}, 100_011),
        ({"ttl": "100s"}, 100_261),
        ({"grace": "1s", "terminal_grace": "1s"}, 30_254),
    ],
)
def test_the_recovery_bound_is_proved_and_exact(turn_lock, bound_ms):
    assert design_of("turn_lock", turn_lock=turn_lock).policy().recovery == bound_ms
    assert judged(RECOVERY, **turn_lock) == "proved"
    # A replay's store has one clock for the guard and the TTL, so it needs a little room for drift.
    assert judged(RECOVERY, require={"recovery": f"{bound_ms - 10}ms"}, **turn_lock) == "violated"
    tighter = design_of("turn_lock", turn_lock=turn_lock, require={"recovery": f"{bound_ms - 2}ms"})
    assert search_claim(tighter.claims()[RECOVERY], 2, Budget()).counterexample


def test_a_guard_that_renews_for_a_dead_turn_wedges_the_scope():
    design = design_of("turn_lock", heartbeat={"flaws": ["orphan-renewer"]})
    finding = verify(design, design.claims()[RECOVERY])
    assert (finding.verdict, finding.replayed) == ("violated", False)


@pytest.mark.parametrize("guard", ["none", "heartbeat"])
@pytest.mark.parametrize("outlives", [False, True])
@pytest.mark.parametrize(
    ("can_fail", "longest_turn", "ttl"),
    [(True, "20m", "1m"), (False, "190s", "30m"), (False, "1m", "1m")],
)
def test_every_shape_of_theorem_is_proved(guard, outlives, can_fail, longest_turn, ttl):
    assume = {
        "turn_outlives_holder": outlives,
        "probes_can_fail": can_fail,
        "longest_turn": longest_turn,
    }
    design = design_of("turn_lock", assume=assume, turn_lock={"guard": guard, "ttl": ttl})
    assert not any(prove_theorem(claim, Budget()).open for claim in design.claims())


def test_a_step_of_the_stores_clock_is_charged_to_the_graces():
    assume = {"cold_start": "10s", "store_clock_step": "50s", **HONEST_PROBES}
    assert judged(EXCLUSION, assume, guard="none") == "violated"


@pytest.mark.parametrize("claim", [EXCLUSION, SUCCESSOR])
def test_a_store_that_forgets_breaks_the_guard_and_the_fence(claim):
    design = design_of("turn_lock", heartbeat={"flaws": ["store-forgets"]})
    finding = verify(design, design.claims()[claim])
    assert (finding.verdict, "durable" in finding.claim.beyond_timing) == ("violated", True)
