import dataclasses
import random
from fractions import Fraction

import pytest

from answers import decided
from leaseproof.timing.file.reader import read_timing_file
from leaseproof_model.protocols.heartbeat.flaws import Flaw
from leaseproof_model.protocols.heartbeat.model import Heartbeat
from leaseproof_model.protocols.heartbeat.networks import Healthy, Timely
from leaseproof_model.protocols.heartbeat.reductions import FoldedRetries
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.conformance.flawed_runtime import flawed_runtime
from leaseproof_proofs.conformance.replay import replays
from leaseproof_proofs.search.explore import search
from leaseproof_proofs.sources.designs import heartbeat_design
from leaseproof_proofs.verify.goals import DisagreementError, prove_theorem, theorem_covers
from support import design_of, verify

EXAMPLE_HEARTBEAT = design_of("heartbeat")
EXCLUSION, FENCING, NO_FALSE_LOSS, TAKEOVER = range(4)


def run_search(claim):
    return decided(search(claim.model(2), claim.invariant, close_call=claim.close_call))


@pytest.mark.parametrize(
    ("flaw", "claim"),
    [
        (Flaw.RELEASE_BEFORE_STOP, EXCLUSION),
        (Flaw.SILENT_RENEWER, EXCLUSION),
        (Flaw.STORE_FORGETS, FENCING),
        (Flaw.SINGLE_ATTEMPT, NO_FALSE_LOSS),
        (Flaw.ORPHAN_RENEWER, TAKEOVER),
    ],
)
def test_a_runtime_with_the_flaw_does_show_it(flaw, claim):
    design = dataclasses.replace(EXAMPLE_HEARTBEAT, flaws=frozenset([flaw]))
    claim = design.claims()[claim]
    with flawed_runtime(flaw.value):
        assert replays(design, claim, 2, run_search(claim).counterexample)


def test_fencing_is_not_true_by_construction(monkeypatch):
    monkeypatch.setattr(Heartbeat, "_accepts_write", lambda self, token: self.holder is not None)
    claim = EXAMPLE_HEARTBEAT.claims()[FENCING]
    assert run_search(claim).counterexample.events[-1].outcome == "accepts the write with token 1"
    with pytest.raises(DisagreementError, match="land_write keeps no_stale_write"):
        prove_theorem(claim, Budget())


def test_a_theorem_that_the_search_refutes_is_an_error():
    slow = dataclasses.replace(EXAMPLE_HEARTBEAT, margin=1).claims()[EXCLUSION]
    mixed = dataclasses.replace(EXAMPLE_HEARTBEAT.claims()[EXCLUSION], model=slow.model)
    with pytest.raises(DisagreementError):
        verify(EXAMPLE_HEARTBEAT, mixed)


def test_an_unreachable_witness_is_not_a_pass():
    assume = EXAMPLE_HEARTBEAT.assume._replace(store_outage=0)
    design = dataclasses.replace(EXAMPLE_HEARTBEAT, assume=assume)
    claim = dataclasses.replace(design.claims()[NO_FALSE_LOSS], witnesses=["outage_hits_a_renewal"])
    assert verify(design, claim).verdict == "unknown"


def random_sections(rng):
    lease = round(10 ** rng.uniform(2, 6.5))
    margin = rng.randint(lease // 10, lease // 2)
    interval = rng.randint(1, lease - margin - 1)
    heartbeat = {
        "lease": lease,
        "margin": margin,
        "interval": interval,
        "retry_interval": rng.choice([None, rng.randint(1, interval)]),
        "attempt_timeout": rng.choice([None, rng.randint(1, lease)]),
    }
    assume = {
        "pause": rng.randint(0, margin // 2),
        "stop": 0,
        "store_clock_step": rng.choice([0, rng.randint(0, margin // 8)]),
        "store_latency": rng.randint(0, interval // 8),
        "store_outage": rng.randint(0, interval),
    }
    sections = {
        name: {key: None if ms is None else f"{ms}ms" for key, ms in keys.items()}
        for name, keys in {"heartbeat": heartbeat, "assume": assume}.items()
    }
    sections["heartbeat"]["pace"] = rng.choice(["sent", "settled"])
    sections["assume"]["clock_drift"] = rng.choice(["0ppm", "100ppm", "333ppm", "0.5%", "1.3%"])
    return sections


def load(path):
    return heartbeat_design(read_timing_file(path))


@pytest.mark.parametrize("pace", ["sent", "settled"])
def test_the_exclusion_theorem_holds(pace):
    claim = dataclasses.replace(EXAMPLE_HEARTBEAT, pace=pace).claims()[EXCLUSION]
    assert not prove_theorem(claim, Budget()).open


@pytest.mark.parametrize("seed", range(200))
def test_the_condition_is_tight(timing_file, seed):
    """Even seeds are within 1 ms of the boundary, on each side in turn."""
    rng = random.Random(seed)
    sections = random_sections(rng)
    longest_stop = load(timing_file(**sections)).claims()[EXCLUSION].conditions[0].slack_ms
    stop = rng.randint(0, 2 * longest_stop) if seed % 2 else longest_stop + seed // 2 % 2
    sections["assume"]["stop"] = f"{stop}ms"
    design = load(timing_file(**sections))
    claim = design.claims()[EXCLUSION]
    result = run_search(claim)
    assert not result.cut_short
    assert theorem_covers(claim) == (result.counterexample is None) == (stop <= longest_stop)
    assert theorem_covers(claim) or replays(design, claim, 2, result.counterexample)


@pytest.mark.parametrize("seed", range(40))
def test_every_false_loss_replays_and_has_a_broken_inequality(timing_file, seed):
    design = load(timing_file(**random_sections(random.Random(seed))))
    claim = design.claims()[NO_FALSE_LOSS]
    result = run_search(claim)
    if result.counterexample:
        assert min(condition.slack_ms for condition in claim.conditions) < 0
        assert replays(design, claim, 2, result.counterexample)
    else:
        assert result.slack_ms >= 0


@pytest.mark.parametrize("drift", [Fraction(0), Fraction(1, 10_000), Fraction(1, 100)])
def test_the_takeover_bound_is_exact(drift):
    assume = EXAMPLE_HEARTBEAT.assume._replace(clock_drift=drift)
    design = dataclasses.replace(EXAMPLE_HEARTBEAT, assume=assume)
    assert run_search(design.claims()[TAKEOVER]).slack_ms == 0
    design = dataclasses.replace(design, required_takeover=design.bounds().takeover - 1)
    claim = design.claims()[TAKEOVER]
    assert replays(design, claim, 2, run_search(claim).counterexample)


def test_the_slack_of_no_false_loss_is_exact():
    slack_ms = run_search(EXAMPLE_HEARTBEAT.claims()[NO_FALSE_LOSS]).slack_ms
    for extra, violated in [(0, False), (1, True)]:
        design = dataclasses.replace(EXAMPLE_HEARTBEAT, margin=5000 + slack_ms + extra)
        assert bool(run_search(design.claims()[NO_FALSE_LOSS]).counterexample) == violated


@pytest.mark.parametrize("outage", [0, 5000, 8000, 9000, 30_000])
@pytest.mark.parametrize("pause", [1000, 2400])
def test_nameless_rivals_and_folding_change_no_answer(pause, outage):
    assume = EXAMPLE_HEARTBEAT.assume._replace(pause=pause, store_outage=outage)
    design = dataclasses.replace(EXAMPLE_HEARTBEAT, assume=assume)
    claim = design.claims()[NO_FALSE_LOSS]
    plain = dataclasses.replace(claim, model=design.model(design.bounds(), Healthy))
    assert run_search(claim).slack_ms == run_search(plain).slack_ms


@pytest.mark.parametrize("required", [30_000, 30_253, 30_254, 40_000])
def test_nameless_rivals_change_no_takeover(required):
    design = dataclasses.replace(EXAMPLE_HEARTBEAT, required_takeover=required)
    claim = design.claims()[TAKEOVER]
    named = design.model(design.bounds(), FoldedRetries, Timely)
    assert (
        run_search(claim).slack_ms == run_search(dataclasses.replace(claim, model=named)).slack_ms
    )
