import math
import subprocess
import sys
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import leaseproof
from leaseproof import TimingFileError
from leaseproof.timing.file.quantities import (
    LONGEST_MS,
    BadValueError,
    assumed_duration_ms,
    duration_ms,
    rate,
)
from support import timing_text

EXPECTED = leaseproof.resolve_heartbeat_timing(30_000, pace="sent")


@pytest.mark.parametrize(
    ("text", "ms"),
    [
        ("250ms", 250),
        ("1m30s", 90_000),
        ("1.5 s", 1500),
        ("5 min", 300_000),
        (" 30 Seconds ", 30_000),
        ("250 MS", 250),
        ("5 MIN", 300_000),
        ("137.003s", 137_003),
        ("1\u00a0s", 1000),
        ("0s", 0),
        ("2h", 7_200_000),
    ],
)
def test_durations(text, ms):
    assert duration_ms(text) == ms


@given(st.integers(0, LONGEST_MS))
def test_every_millisecond_is_read_exactly(ms):
    assert duration_ms(f"{ms}ms") == duration_ms(f"{ms // 1000}.{ms % 1000:03}s") == ms


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (30, "no unit"),
        ("30", "no unit"),
        (1.5, "no unit"),
        (True, "must be a string"),
        ("5M", "minutes or months"),
        ("1H30M", "minutes or months"),
        ("-5s", "negative"),
        ("1s-2s", "range"),
        ("1,500s", "comma"),
        ("1:30", "hours and minutes"),
        ("1 month", "no fixed length"),
        ("0.5ms", "whole number"),
        ("2m5", "not a duration"),
        ("", "not a duration"),
        ("99999 days", "limit"),
        ("9" * 5000 + "s", "at most 100"),
        ("unbounded", "only an assumption"),
    ],
)
def test_a_doubtful_duration_is_refused_with_its_cause(value, cause):
    with pytest.raises(BadValueError, match=cause):
        duration_ms(value)


def test_rates_and_unbounded():
    assert rate("100ppm") == rate("100 PPM") == rate("0.01 %") == Fraction(1, 10_000)
    assert assumed_duration_ms(" Unbounded") == math.inf
    for bad in (100, "-1%", "100%", "fast"):
        with pytest.raises(BadValueError):
            rate(bad)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.upper(),
        lambda text: text.replace("_", "-"),
        lambda text: text.replace(" = ", "\t=  ").replace('"30s"', "'0.5 min'"),
        lambda text: text.replace("[", "[tool.leaseproof."),
    ],
)
def test_a_file_as_people_save_it(tmp_path, saved):
    (tmp_path / "t.toml").write_bytes(saved(timing_text()).encode())
    assert leaseproof.load_timing(tmp_path / "t.toml") == EXPECTED


def test_the_default_file_is_leaseproof_toml_and_then_pyproject(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = timing_text(heartbeat={"lease": "1m"}).replace("[", "[tool.leaseproof.")
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "app"\n' + other)
    assert leaseproof.load_timing().lease_duration_ms == 60_000
    (tmp_path / "leaseproof.toml").write_text(timing_text())
    with pytest.raises(leaseproof.TimingFileError, match="keep the settings in one"):
        leaseproof.load_timing()
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "app"\n')
    assert leaseproof.load_timing() == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (timing_text().encode("utf-16"), "not UTF-8"),
        (b"", "nothing to check"),
        (b"[heartbeat]\nlease = 30s", "line 2"),
        (b"a = " + b"[" * 100_000, "nested too deeply"),
        (b"#" * 2_000_000, "1 MiB"),
        (b"heartbeat = 3", "must be a section"),
        (timing_text(heartbeat={"Lease": "1s"}).encode(), "two spellings"),
        (timing_text(heartbeat={"flaws": ["late-abort"]}).encode(), "flawed design"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_used(tmp_path, content, cause):
    (tmp_path / "t.toml").write_bytes(content)
    with pytest.raises(TimingFileError, match=cause):
        leaseproof.load_timing(tmp_path / "t.toml")


def test_importing_the_runtime_loads_no_solver_or_driver():
    code = "from leaseproof import *; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "leaseproof.lease.hold" in loaded
    assert not {"z3", "numba", "numpy", "sqlite3", "timelength", "leaseproof_model"} & set(loaded)
