import contextlib
import os
import signal
import threading

import hypothesis
import pytest

from leaseproof.system import leftovers
from leaseproof_proofs.servers import SERVERS, MissingProgramError
from support import timing_text

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, and the tests' children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def without_earlier_threads(monkeypatch):
    """A cancelled block's release waits for any busy thread, even one that another test left."""
    earlier, counts = set(threading.enumerate()), leftovers._runs_users_code
    monkeypatch.setattr(leftovers, "_runs_users_code", lambda x: x not in earlier and counts(x))


@pytest.fixture
def timing_file(tmp_path):
    """Writes the safe example with some keys changed; see `timing_text`."""

    def write(name="leaseproof.toml", **changes):
        path = tmp_path / name
        path.write_text(timing_text(**changes))
        return path

    return write


@contextlib.contextmanager
def _running(kind, *arguments, **options):
    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(SERVERS[kind](*arguments, **options))
        except MissingProgramError as missing:
            (pytest.fail if os.environ.get("LEASEPROOF_SKIP_NOTHING") else pytest.skip)(
                str(missing)
            )
        yield server


@pytest.fixture
def start_server():
    """Starts a server for this test alone, which it may freeze, kill or wipe.

    `start_server("redis", "--maxmemory", "9mb")`, `start_server("etcd", nodes=3)`,
    `start_server("pgbouncer", start_server("postgresql"))`.
    """
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(_running(*arguments, **options))


@pytest.fixture(scope="session")
def postgres_server():
    with _running("postgresql") as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with _running("redis") as server:
        yield server


@pytest.fixture(scope="session")
def etcd_server():
    with _running("etcd") as server:
        yield server
