"""The model picks steps, the real runtime takes them, and the audit reads its log."""

import json
import random
from fractions import Fraction

import pytest

import leaseproof
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.heartbeat.reductions import NoEarlyEnd
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.audit import audit
from leaseproof_proofs.binding.run import Coverage, running
from leaseproof_proofs.conformance.bindings import simulate
from leaseproof_proofs.conformance.scratch import scratch
from leaseproof_proofs.trace import Event

# Too slow to stop for its margin, so that owners can overlap.
ASSUME = Assumptions(pause=3, stop=4, clock_drift=Fraction(0), store_latency=float("inf"))
RARE = ("crash", "withdraw", "finish", "answer_with_error", "land_orphan")


def walk(place, design, seed, log):
    """Writes the log of one run, and says whether the model's owners overlapped for a while."""
    model = design.model(design.bounds(), NoEarlyEnd)(2)
    pick, seen, overlapped = random.Random(seed), [], False
    true_ms = {}

    def on_true_time(event):
        """The cluster sets each owner's clock apart, and winds it on to end an untimed wait."""
        true_ms[event["hold"], event["at_ms"]] = real.model_ms
        times = {k: true_ms[event["hold"], v] for k, v in event.items() if k.endswith("_ms")}
        seen.append(event | times)

    with leaseproof.observe(print) as observer:
        observer.offer = on_true_time
        concrete, real = Concrete(model), simulate(design, model, place.setting())
        # A log cannot show when a thread died without leaving its block.
        actions = [call for call in concrete.layout.calls("action") if call.name != "work_dies"]
        state = concrete.initial
        with running(concrete, lambda _: real.binding(), Coverage()) as run:
            for _ in range(150):
                steps = [(c, step) for c in actions for step in concrete.steps(state, c)]
                weights = [0.03 if call.name.startswith(RARE) else 1 for call, _ in steps]
                delay_ms = min(pick.randint(1, 3), concrete.longest_delay(state))
                if delay_ms and pick.random() < 0.3:
                    overlapped |= not all(concrete.answers(state, "no_two_live_owners"))
                    run.wait(delay_ms)
                    state = concrete.delayed(state, delay_ms)
                    continue
                ((call, step),) = pick.choices(steps, weights)
                run.follow([Event.of(concrete.layout, call, run.now_ms, state, step)])
                state = step.state
    with log.open("w") as file:
        for seq, event in enumerate(seen):
            print(json.dumps({"v": 1, "source": "cluster", "seq": seq} | event), file=file)
    return overlapped


@pytest.mark.parametrize("pace", ["sent", "settled"])
def test_the_audit_allows_what_the_model_does_and_its_bounds_are_as_tight(pace, tmp_path):
    design = HeartbeatDesign(ASSUME, 12, 5, 2, 3, 4, pace)
    log, overlaps, exceeded = tmp_path / "events.jsonl", 0, set()
    with scratch() as place:
        for seed in range(25):
            overlapped = walk(place, design, seed, log)
            found = [each for each in audit([log], ASSUME).findings if each.check != "empty"]
            assert {(each.check, each.within_assumptions) for each in found} == (
                {("overlap", True)} if overlapped else set()
            ), seed
            overlaps += overlapped
            stricter = audit([log], ASSUME._replace(pause=2, stop=3))
            exceeded |= {check for kind, check in stricter.counts if kind == "assumption"}
    assert overlaps
    assert exceeded == {"pause", "stop"}
