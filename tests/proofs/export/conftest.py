import functools
import tomllib

from leaseproof.timing.file.schema import OTHER_SYSTEMS
from leaseproof.timing.file.validation import validated
from leaseproof_proofs.sources.designs import packaged
from leaseproof_proofs.sources.timing_file import TimingSubject
from leaseproof_proofs.verify.goals import theorem_key

# Settings under which a claim rests on another theorem.
VARIANTS = {
    "no guard": {"turn_lock": {"guard": "none", "terminal_grace": "4m", "grace": "25m"}},
    "sure probes": {
        "assume": {"probes_can_fail": False, "turn_outlives_holder": True},
        "turn_lock": {"guard": "none", "terminal_grace": "4m"},
    },
    "watchdog": {"patroni": {"watchdog": "required", "safety_margin": "half-ttl"}},
}


@functools.cache
def claims():
    """Of every registered protocol."""
    example = tomllib.loads(packaged("example.toml").read_text())
    example |= {section: {} for section in OTHER_SYSTEMS}
    found = {claim.id: claim for claim in TimingSubject(validated(example)).every_claim()}
    known = {theorem_key(claim) for claim in found.values() if claim.theorem}
    for name, changes in VARIANTS.items():
        document = {section: keys | changes.get(section, {}) for section, keys in example.items()}
        for claim in TimingSubject(validated(document)).every_claim():
            if claim.theorem and theorem_key(claim) not in known:
                known.add(theorem_key(claim))
                found[f"{claim.id}, {name}"] = claim
    return found


def pytest_generate_tests(metafunc):
    if "claim" in metafunc.fixturenames:
        metafunc.parametrize("claim", claims().values(), ids=claims())
