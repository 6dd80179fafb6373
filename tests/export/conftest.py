import tomllib

import pytest

from leaseproof.timing_file.schema import OTHER_SYSTEMS, TimingFile
from leaseproof_proofs.designs import every_claim, packaged


def pytest_generate_tests(metafunc: pytest.Metafunc):
    """`claim` is each claim of each registered protocol."""
    if "claim" in metafunc.fixturenames:
        document = tomllib.loads(packaged("example.toml").read_text())
        document |= {section: {} for section in OTHER_SYSTEMS}
        claims = every_claim(TimingFile.model_validate(document))
        metafunc.parametrize("claim", claims, ids=lambda claim: claim.id)
