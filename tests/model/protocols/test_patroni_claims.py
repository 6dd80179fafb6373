import csv
import math
import random

import pytest

from answers import decided
from leaseproof.timing.file.validation import validated
from leaseproof.timing.heartbeat import InvalidTimingError
from leaseproof_model.protocols.patroni.failover import Failover
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.explore import search
from leaseproof_proofs.sources.designs import design_of
from leaseproof_proofs.sources.keys import changed
from leaseproof_proofs.sources.timing_file import TimingSubject
from leaseproof_proofs.tuning.conditions import Line, meets_conditions
from leaseproof_proofs.tuning.diff import mixes
from leaseproof_proofs.verify.checker import Checker
from support import ROOT

CHECKER = Checker(budget=Budget(seconds=math.inf))  # its time would run from collection
ASSUME = {"pause": "500ms", "stop": "2s", "clock_drift": "100ppm", "store_latency": "100ms"}
WATCHED = {"ttl": "70s", "watchdog": "required", "safety_margin": "35s"}
UNWATCHED = {"ttl": "40s", "retry_timeout": "3s", "postgres_outlives_patroni": False}
PRIMARIES, ORPHAN = "patroni.no-two-primaries", "patroni.no-orphan-primary"
DEMOTION, TAKEOVER = "patroni.no-false-demotion", "patroni.takeover"
MEASURED = list(csv.DictReader((ROOT / "benchmarks/patroni_cutoff.csv").read_text().splitlines()))


def file_with(patroni, require=None, **assume):
    return validated({"assume": ASSUME | assume, "patroni": patroni, "require": require or {}})


def claims(file):
    return {claim.id: claim for claim in design_of(file, "patroni").claims()}


def verdicts(file):
    return {each.claim.id: each.verdict for each in CHECKER.verify([design_of(file, "patroni")])}


def story(claim):
    return [event.outcome for event in CHECKER.search(claim).counterexample.events]


def test_a_watchdog_with_enough_margin_is_proved_however_slow_the_stop():
    assert verdicts(file_with(WATCHED, stop="unbounded")) == {
        PRIMARIES: "proved",
        ORPHAN: "proved",
        DEMOTION: "holds",
        TAKEOVER: "holds",
    }


def test_a_short_loop_is_proved_without_a_watchdog_only_if_the_stop_is_bounded():
    assert verdicts(file_with(UNWATCHED))[PRIMARIES] == "proved"
    assert "tells PostgreSQL to stop" in " ".join(
        story(claims(file_with(UNWATCHED, stop="unbounded"))[PRIMARIES])
    )


@pytest.mark.parametrize("mode", ["off", "automatic"])
def test_only_a_required_watchdog_covers_the_death_of_patroni(mode):
    claim = claims(file_with(WATCHED | {"ttl": "1h", "watchdog": mode}))[ORPHAN]
    assert "Patroni is killed, and PostgreSQL goes on taking writes" in story(claim)
    assert 'watchdog = "required"' in claim.beyond_timing


def test_failsafe_mode_is_never_safe():
    findings = CHECKER.verify([design_of(file_with(WATCHED | {"failsafe_mode": True}), "patroni")])
    assert {(each.verdict, "failsafe" in each.reason) for each in findings} == {("unknown", True)}


@pytest.mark.parametrize(
    ("written", "running"),
    [
        ((30, 10, 10), (30, 10, 10)),
        ((30, 10, 20), (30, 1, 14)),
        ((30, 10, 12), (30, 6, 12)),
        ((10, 0, 1), (20, 1, 3)),
        ((30.9, 10, 10), (30, 10, 10)),
    ],
)
def test_the_values_that_run_are_judged_and_a_rewrite_is_told(written, running):
    keys = dict(zip(("ttl", "loop_wait", "retry_timeout"), (f"{s}s" for s in written), strict=True))
    file = file_with(keys)
    assert design_of(file, "patroni").settings[:3] == tuple(s * 1000 for s in running)
    assert (file.patroni.rewriting() is None) == (written == running)


def test_a_required_watchdog_that_is_shorter_than_the_loop_is_refused():
    with pytest.raises(InvalidTimingError, match="promotes no member"):
        design_of(file_with({"watchdog": "required", "safety_margin": "21s"}), "patroni")


def at_an_edge(rng, name, setting):
    """The claim with one assumption as bad as its conditions allow, and 1 ms worse."""
    while True:
        ttl = rng.randint(20, 200)
        keys = {
            "ttl": f"{ttl}s",
            "loop_wait": f"{rng.randint(1, ttl // 2)}s",
            "retry_timeout": f"{rng.randint(3, 15)}s",
            "watchdog": rng.choice(["off", "required"]),
            "safety_margin": rng.choice([-1, f"{rng.randint(0, ttl // 2)}s"]),
            "use_proxies": rng.random() < 0.5,
        }
        file = file_with(
            keys,
            pause=rng.choice(["0s", "300ms"]),
            store_latency=rng.choice(["0s", "200ms"]),
            store_outage=rng.choice(["0s", "500ms"]),
            clock_drift=rng.choice(["0ppm", "1%"]),
        )
        if meets_conditions(claims(file)[name]):
            line = Line(TimingSubject(file), setting, ["patroni"])
            if (most := line.range_around(line.start, [name]).most) is not None:
                return [claims(changed(file, {setting: most + more}))[name] for more in (0, 1)]


@pytest.mark.parametrize("name", [PRIMARIES, ORPHAN])
@pytest.mark.parametrize("seed", range(6))
def test_the_conditions_for_exclusion_are_exact(name, seed):
    inside, outside = at_an_edge(random.Random(seed), name, "assume.pause")
    assert not decided(CHECKER.search(inside)).counterexample
    assert decided(CHECKER.search(outside)).counterexample


@pytest.mark.parametrize("setting", ["pause", "store_latency", "store_outage"])
@pytest.mark.parametrize("seed", range(6))
def test_the_conditions_for_riding_out_an_outage_suffice(setting, seed):
    inside, _ = at_an_edge(random.Random(seed), DEMOTION, f"assume.{setting}")
    result = CHECKER.search(inside)
    assert (result.counterexample, result.cut_short, list(result.unreachable)) == (None, None, [])


def test_a_longer_outage_than_is_ridden_out_demotes():
    longest = design_of(file_with(WATCHED), "patroni").outage_ridden_out()
    claim = claims(file_with(WATCHED, store_outage=f"{longest + 1}ms"))[DEMOTION]
    assert story(claim)[-1].startswith("gives up on the")


def test_a_watchdog_that_is_too_short_resets_a_healthy_primary():
    tight = WATCHED | {"safety_margin": "60s"}
    assert verdicts(file_with(tight))[DEMOTION] == "violated"


def test_the_worst_takeover_is_reached():
    worst = design_of(file_with(WATCHED), "patroni").worst_takeover()
    for required, verdict in ((worst, "holds"), (worst - 1, "violated")):
        assert verdicts(file_with(WATCHED, {"takeover": f"{required}ms"}))[TAKEOVER] == verdict


def test_a_primary_whose_requests_still_land_is_not_taken_over(monkeypatch):
    monkeypatch.setattr(Failover, "_can_land", lambda self: True)
    claim = claims(file_with(WATCHED))[TAKEOVER]
    assert decided(search(claim.model(1), claim.invariant)).counterexample


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        (UNWATCHED, UNWATCHED | {"ttl": "120s", "retry_timeout": "10s"}, {PRIMARIES}),
        (UNWATCHED, UNWATCHED | {"ttl": "120s"}, set()),
        (WATCHED | {"ttl": "140s"}, WATCHED, {ORPHAN}),
        (WATCHED | {"ttl": "100s"}, WATCHED, set()),
        (WATCHED | {"postgres_outlives_patroni": False}, UNWATCHED | {"ttl": "70s"}, {PRIMARIES}),
    ],
)
def test_a_rollout_can_break_what_holds_before_and_after_it(old, new, broken):
    old, new = file_with(old), file_with(new)
    assert all(map(meets_conditions, [*claims(old).values(), *claims(new).values()]))
    mixed = [
        claim
        for mix in mixes(TimingSubject(old), TimingSubject(new))
        for claim in mix.design.claims()
    ]
    assert mixed
    assert {claim.id for claim in mixed if decided(CHECKER.search(claim)).counterexample} == broken


# ---- A real Patroni


def measured_file(row, watchdog):
    keys = {key: f"{row[key]}s" for key in ("ttl", "loop_wait", "retry_timeout")}
    margin = -1 if row["safety_margin"] == "-1" else f"{row['safety_margin']}s"
    keys |= {"watchdog": watchdog, "safety_margin": margin, "use_proxies": row["use_proxies"]}
    return file_with(keys, store_slack="1s")


CUT_FOR_GOOD = [row for row in MEASURED if float(row["outage_s"]) == math.inf]


def ms(row, column):
    return float(row[column]) * 1000


@pytest.mark.parametrize("row", CUT_FOR_GOOD, ids=lambda row: " ".join([*row.values()][:7]))
def test_each_measured_stop_and_takeover_lies_within_the_bounds(row):
    design = design_of(measured_file(row, "required"), "patroni")
    assert ms(row, "watchdog_timeout_s") == design.settings.watchdog_timeout
    assert ms(row, "fed_s") + ms(row, "watchdog_timeout_s") <= design.latest_reset()
    assert ms(row, "last_write_s") <= design.latest_demotion()
    assert ms(row, "rival_writes_s") >= design.bounds().expiry.earliest - design.bounds().reply
    # While only replies are lost, updates still land. The bound runs from when they stop.
    cut_ms = ms(row, "demotes_s") if row["phase"] == "reply lost" else 0
    assert ms(row, "rival_writes_s") <= cut_ms + design.worst_takeover()


@pytest.mark.parametrize("watchdog", ["off", "required"])
def test_each_measured_overlap_is_a_violation(watchdog):
    def stop_ms(row):
        timeout_ms, fed_ms = ms(row, "watchdog_timeout_s"), ms(row, "fed_s")
        # The feed of the cycle before can run out first.
        earlier_ms = timeout_ms - measured_file(row, "off").patroni.timing().loop_wait
        reset_ms = earlier_ms if earlier_ms <= fed_ms else fed_ms + timeout_ms
        return min(ms(row, "last_write_s"), reset_ms if watchdog == "required" else math.inf)

    overlaps = [row for row in CUT_FOR_GOOD if stop_ms(row) > ms(row, "rival_writes_s")]
    assert overlaps
    for row in overlaps:
        assert decided(
            CHECKER.search(claims(measured_file(row, watchdog))[PRIMARIES])
        ).counterexample


def test_no_measured_demotion_came_from_an_outage_that_the_model_rides_out():
    brief = [row for row in MEASURED if row not in CUT_FOR_GOOD]
    ideal = {"assume.pause": 0, "assume.store_latency": 0}
    promised = [
        row
        for row in brief
        if ms(row, "outage_s")
        <= design_of(changed(measured_file(row, "required"), ideal), "patroni").outage_ridden_out()
    ]
    assert {row["demoted"] for row in promised} == {"False"}
