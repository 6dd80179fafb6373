import math
import random

import pytest
import z3

from answers import decided
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.sources.designs import claim_of, designs
from leaseproof_proofs.sources.keys import as_written, changed, values
from leaseproof_proofs.sources.timing_file import TimingSubject
from leaseproof_proofs.tuning.conditions import Line, meets_conditions
from leaseproof_proofs.tuning.derived import derived_limits
from leaseproof_proofs.tuning.nearest import tunable
from leaseproof_proofs.tuning.suggest import ConflictError, proposed, todays_bounds
from leaseproof_proofs.tuning.tracked import Tracked
from leaseproof_proofs.verify.checker import Checker
from leaseproof_proofs.verify.judging import search_claim
from support import file_of

SECTIONS = ["heartbeat", "supervisor", "turn_lock"]


def limits_of(file, section):
    subject = TimingSubject(file)
    return derived_limits(subject, subject.sections[section], Checker())


def random_file(seed):
    rng = random.Random(seed)

    def ms(most):
        return f"{rng.randint(0, most)}ms"

    assume = {
        "pause": ms(3000),
        "stop": ms(4000),
        "store_latency": ms(500),
        "store_outage": ms(8000),
        "clock_skew": ms(3000),
        "cold_start": ms(200_000),
        "longest_turn": ms(900_000),
        "clock_drift": rng.choice(["0ppm", "100ppm", "1.3%"]),
        "probes_can_fail": rng.random() < 0.5,
        "turn_outlives_holder": rng.random() < 0.3,
    }
    heartbeat = {"lease": f"{rng.randint(20, 90)}s", **rng.choice([{}, {"margin": "6s"}])}
    return file_of(
        assume=assume, heartbeat=heartbeat, turn_lock={"guard": rng.choice(["none", "heartbeat"])}
    )


@pytest.mark.parametrize("section", SECTIONS)
@pytest.mark.parametrize("seed", range(4))
def test_tracked_formulas_are_the_conditions_wherever_their_path_holds(section, seed):
    file, rng, x = random_file(seed), random.Random(seed), z3.Int("x")

    def at(formula, value):
        [parsed] = z3.parse_smt2_string(
            f"(assert (= y {formula}))", decls={"x": x, "y": sort(formula)}
        )
        return z3.simplify(z3.substitute(parsed.arg(1), (x, z3.IntVal(value))))

    def sort(formula):
        return z3.Bool("y") if formula.startswith("(and") else z3.Int("y")

    compared = 0
    chosen = [each.name for each in tunable(TimingSubject(file), section)]
    for setting in [*chosen, "assume.pause", "assume.clock_skew"]:
        unknown = Tracked(values(file)[setting])
        tracked = TimingSubject(file).claims_with({setting: unknown}, [section])
        other = int(unknown) + rng.randint(1, 50)
        if z3.is_true(at(f"(and true {' '.join(unknown.path)})", other)):
            for name, claim in TimingSubject(file).claims_with({setting: other}, [section]).items():
                for mine, real in zip(tracked[name].conditions, claim.conditions, strict=True):
                    slack = mine.slack_ms
                    slack = at(slack.term, other).as_long() if isinstance(slack, Tracked) else slack
                    assert slack == real.slack_ms
                    compared += 1
    assert compared > 10


def test_a_range_ends_at_the_first_hole_that_rounding_makes():
    name, ragged = "heartbeat.no-false-loss", 0
    for outage in range(5000, 5012):
        file = file_of(assume={"store_outage": f"{outage}ms"})
        least = (
            Line(TimingSubject(file), "heartbeat.lease", ["heartbeat"])
            .range_around(30_000, [name])
            .least
        )
        holds = [
            meets_conditions(claim_of(changed(file, {"heartbeat.lease": lease}), name))
            for lease in range(least + 50, least - 50, -1)
        ]
        assert holds.index(False) == 51
        ragged += any(holds[52:])
    assert ragged


@pytest.mark.parametrize(("section", "seed"), [(s, seed) for s in SECTIONS for seed in (1, 2)])
def test_a_fresh_search_agrees_with_each_limit(section, seed):
    file, edges = random_file(seed), 0
    for limit in limits_of(file, section):
        assert limit.confirmed
        for edge, way in zip(limit.range or (), (-1, 1), strict=False):
            if edge is not None and limit.unit == "ms" and limit.exact:
                claims = (
                    claim_of(changed(file, {limit.setting: x}), limit.property)
                    for x in (edge, edge + way)
                )
                assert [
                    bool(decided(search_claim(c, 2, Budget())).counterexample) for c in claims
                ] == [
                    False,
                    True,
                ]
                edges += 1
    assert edges


def test_the_search_moves_an_edge_that_the_conditions_set_too_cautiously():
    # With no pause or latency, retries keep their phase, and the worst one need not come up.
    still = {"pause": "0s", "store_latency": "0s", "clock_drift": "0ppm"}
    file = file_of(assume=still, heartbeat={"retry_interval": "4s", "attempt_timeout": "1s"})
    found = {(x.property, x.setting): x.range for x in limits_of(file, "heartbeat")}
    name = "heartbeat.no-false-loss"
    derived = Line(TimingSubject(file), "assume.store_outage", ["heartbeat"]).range_around(
        5000, [name]
    )
    assert (derived.most, found[name, "assume.store_outage"].most) == (10_999, 11_999)


def test_a_range_never_jumps_a_gap():
    name, setting = "heartbeat.no-false-loss", "heartbeat.retry_interval"
    file = file_of(
        assume={"pause": "10ms", "store_latency": "10ms", "store_outage": "9s"},
        heartbeat={"attempt_timeout": "100ms", "retry_interval": "5s"},
    )
    fails = [
        bool(
            decided(
                search_claim(claim_of(changed(file, {setting: ms}), name), 2, Budget())
            ).counterexample
        )
        for ms in (8000, 14_000)
    ]
    found = {(x.property, x.setting): x for x in limits_of(file, "heartbeat")}
    assert fails == [True, False]
    assert found[name, setting].range.most < 8000 and not found[name, setting].exact


def test_even_a_long_period_needs_some_ticks():
    file = file_of(supervisor={"tick_period": "10m"})
    found = {(x.property, x.setting): x for x in limits_of(file, "supervisor")}
    limit = found["supervisor.no-false-alarm", "supervisor.unattended_ticks"]
    assert (limit.range, limit.confirmed) == ((1, None), True)


@pytest.mark.parametrize("seed", range(40))
def test_a_suggestion_meets_every_condition_or_names_a_bound_that_would(seed):
    file = random_file(seed)
    file = changed(file, todays_bounds(TimingSubject(file)))
    try:
        changes = proposed(TimingSubject(file), SECTIONS, {})
    except ConflictError as conflict:
        assert conflict.requirements[0].startswith("require.")
        file = changed(file, {"require.takeover": 10**6, "require.recovery": 10**7})
        changes = proposed(TimingSubject(file), SECTIONS, {})
    suggested = changed(file, changes)
    assert all(meets_conditions(c) for d in designs(suggested).values() for c in d.claims())
    slower = changed(suggested, {"heartbeat.interval": changes["heartbeat.interval"] * 3 // 2})
    claims = TimingSubject(slower).claims_with({}, ["heartbeat"])
    assert not claims or not meets_conditions(claims["heartbeat.no-false-loss"])


@pytest.mark.parametrize(
    "ms", [0, 1, 999, 1000, 1001, 59_990, 90_000, 120_000, 86_400_000, math.inf]
)
def test_a_written_duration_reads_back(ms):
    assert file_of(assume={"pause": as_written("assume.pause", ms)}).assume.pause == ms
