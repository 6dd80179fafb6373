import hypothesis
import pytest

from support import timing_text

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def timing_file(tmp_path):
    """Writes the safe example with some keys changed; see `timing_text`."""

    def write(name="leaseproof.toml", **changes):
        path = tmp_path / name
        path.write_text(timing_text(**changes))
        return path

    return write
