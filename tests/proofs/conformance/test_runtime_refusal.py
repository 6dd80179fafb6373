"""The runtime's own inequalities against the theorems' conditions."""

import json
import random

import pytest

import leaseproof
from leaseproof_proofs.sources.designs import claim_of
from leaseproof_proofs.sources.keys import as_written, changed
from leaseproof_proofs.tuning.conditions import margin_ms
from leaseproof_proofs.verify.goals import theorem_covers
from support import ROOT, cli, file_of


def use_heartbeat(path, **options):
    timing = leaseproof.load_timing(path, **options)
    return lambda: leaseproof.connect("memory://").hold("job", timing)


def use_supervisor(path, **options):
    timing = leaseproof.load_supervisor_timing(path, **options)
    return lambda: leaseproof.run_supervisor_beat(path.parent, **timing)


def use_turn_lock(path, **options):
    timing, store = (
        leaseproof.load_turn_lock_timing(path, **options),
        leaseproof.connect("memory://"),
    )
    return lambda: leaseproof.TurnLock(
        store, "s", timing, probe_sandbox=dict, probe_session=dict
    ).hold()


USES = {
    "heartbeat.no-two-live-owners": use_heartbeat,
    "supervisor.no-double-tick": use_supervisor,
    "turn_lock.no-two-turns": use_turn_lock,
}


def random_file(rng):
    def ms(most):
        return f"{rng.choice([0, rng.randint(0, most), rng.randint(0, most)])}ms"

    sizes = {"pause": 3000, "stop": 3000, "store_clock_step": 2000, "clock_skew": 2000}
    sizes |= {"cold_start": 90_000, "registration": 30_000, "longest_turn": 500_000}
    assume = {key: ms(most) for key, most in sizes.items()}
    assume["clock_drift"] = rng.choice(["0ppm", "333ppm", "1.3%"])
    assume |= {key: rng.random() < 0.5 for key in ("probes_can_fail", "turn_outlives_holder")}
    if rng.random() < 0.15:
        assume[rng.choice(list(sizes))] = "unbounded"
    return file_of(
        assume=assume,
        heartbeat={"lease": f"{rng.randint(9000, 90_000)}ms"},
        supervisor={"lease": f"{rng.randint(3000, 20_000)}ms"},
        turn_lock={"guard": rng.choice(["none", "heartbeat"]), "ttl": f"{rng.randint(1, 900)}s"},
    )


def written(file, path):
    lines = (
        f"{name}.{key} = {json.dumps(as_written(f'{name}.{key}', value))}"
        for name, keys in file
        for key, value in keys or ()
        if value is not None
    )
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("name", USES)
def test_the_runtime_refuses_exactly_what_the_theorem_does_not_cover(tmp_path, name):
    rng, seen = random.Random(0), []
    for trial in range(400):
        file = random_file(rng)
        if trial % 2:  # to the boundary, or 1 ms past it
            key = rng.choice(
                ["stop", "registration", "longest_turn"] if "turn" in name else ["stop"]
            )
            value = getattr(file.assume, key) + margin_ms(claim_of(file, name)) + rng.randint(0, 1)
            file = changed(file, {f"assume.{key}": value} if value >= 0 else {})
        use = USES[name](written(file, tmp_path / "t.toml"))
        seen.append(theorem_covers(claim_of(file, name)))
        if seen[-1]:
            use()
        else:
            with pytest.raises(leaseproof.UnsafeTimingError, match=name):
                use()
    assert 80 < sum(seen) < 320


def test_the_error_shows_the_numbers_and_can_be_opted_out_of():
    path = ROOT / "examples/slow-stop.toml"
    with pytest.raises(leaseproof.UnsafeTimingError, match=r"= 31\.003 s is not below .*29\.997 s"):
        use_heartbeat(path)()
    with use_heartbeat(path, allow_unsafe=True)() as lease:
        assert lease.token == 1


def test_supervise_refuses_an_unsafe_file(tmp_path):
    path = written(file_of(assume={"stop": "1m"}), tmp_path / "t.toml")
    code, _, error = cli("supervise", path, "--root", tmp_path, "--max", 1)
    assert (code, "supervisor.no-double-tick" in error) == (2, True)
