"""`run`, on real servers."""

import subprocess
import sys
from urllib.parse import urlsplit

import pytest


@pytest.mark.parametrize(
    ("server", "login", "database", "complaint"),
    [
        ("redis", "nobody:sesame@", "/0", "password"),
        ("redis", "", "/99", "out of range"),
        ("postgres", None, "/nowhere", "does not exist"),
        ("postgres", "nobody:sesame@", "/postgres", "nobody"),
        ("etcd", "nobody:sesame@", "", "authentication"),
    ],
)
def test_a_store_that_turns_us_away_ends_the_wait(
    request, timing_file, server, login, database, complaint
):
    url = urlsplit(request.getfixturevalue(f"{server}_server").url)
    place = url.netloc if login is None else login + url.netloc.rpartition("@")[2]
    options = ["--store", f"{url.scheme}://{place}{database}", "--file", timing_file(), "--wait"]
    command = [sys.executable, "-m", "leaseproof", "run", "--lease", "job", *options, "--", "true"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, complaint in done.stderr, "sesame" in done.stderr) == (2, True, False)
