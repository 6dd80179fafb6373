"""`leaseproof audit`, on written histories and on those of real processes."""

import gzip
import json
import os
import random
import signal
import subprocess
import sys
import threading
import typing

import msgspec
import pytest

import leaseproof
from leaseproof.stores.requests import WhileLocked
from leaseproof_proofs.audit import schema, sources
from leaseproof_proofs.audit.findings import Report
from leaseproof_proofs.audit.logs import read_logs
from support import ROOT, cli, cli_json, eventually

SAFE = ROOT / "examples/safe.toml"  # pause 1 s, stop 2 s, latency 250 ms, outage 5 s, skew 500 ms
TIMING = {
    "lease_ms": 30_000,
    "margin_ms": 5000,
    "interval_ms": 10_000,
    "retry_ms": 1000,
    "attempt_ms": 2500,
    "pace": "sent",
}
DETAILS = {
    "acquire": {"timing": TIMING},
    "renew": {"timing": TIMING},
    "released": {"freed": True},
    "write": {"outcome": "accepted"},
    "lost": {"cause": "deadline"},
}
BEGIN = "acquire 0, granted 0, start 0"
HANG = ", ".join(f"renew {10 + 2.5 * n}, failed {12.5 + 2.5 * n}" for n in range(2))

BROKEN = f"{BEGIN}, renew 10, lost 10, stop 10, release 10, released 10"
REFUSED = {"lost": {"cause": "refused"}, "released": {"freed": False}}
UNHEARD = "acquire 2, failed 4, release 4, released 4"
CLOCK_TOKEN = 18 * 10**14  # the wall clock at 0 s, in microseconds


def waits(first_s, last_s, granted_s):
    tries = [f"acquire {at_s}, refused {at_s}" for at_s in (first_s, last_s)]
    return ", ".join([*tries, f"acquire {granted_s}, granted {granted_s}"])


def hold(source, token, script, *, clock="one", shift=0, **details):
    """A script is "kind seconds, ...". A reply or write answers the last request, or "@seconds"."""
    events, sent_ms, has_token = [], 0, False
    for seq, step in enumerate(script.split(", ")):
        kind, at_s, *sent = step.split()
        at_ms = (float(at_s) + shift) * 1000
        sent_ms = at_ms if kind in ("acquire", "renew") else sent_ms
        has_token |= kind in ("granted", "start")
        events.append(
            {"v": 1, "source": source, "seq": seq, "event": kind, "lease": "job", "hold": source}
            | {"clock": clock, "at_ms": at_ms, "wall_ms": 1.8e12 + at_ms}
            | {"sent_ms": float(sent[0][1:]) * 1000 if sent else sent_ms}
            | ({"token": token} if has_token else {})
            | DETAILS.get(kind, {})
            | details.get(kind, {})
        )
    return events


def whole(source, token, start_s, length_s=1, **options):
    script = f"{BEGIN}, stop {length_s}, release {length_s}, released {length_s}"
    return hold(source, token, script, shift=start_s, **options)


def text(events):
    return "".join(json.dumps(event) + "\n" for event in events)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "events.jsonl"


def audited(*logs, file=SAFE):
    code, report, _ = cli_json("audit", *logs, "--file", file)
    assert code == {"safe": 0, "violated": 1, "unknown": 3}[report["verdict"]]
    return report


@pytest.fixture
def checks(log):
    def of(events, **options):
        log.write_text(text(events))
        report = audited(log, **options)
        return sorted(f"{each['kind']} {each['check']}" for each in report["counts"])

    return of


GOOD = {
    "tokens jump": whole("a", 1, 0) + whole("b", 2**53 - 1, 1) + whole("c", 2**53, 2),
    "a holder is killed": hold("a", 1, BEGIN) + whole("b", 2, 30),
    "a rival waits out a killed holder": hold("a", 1, BEGIN) + hold("b", 2, waits(1, 29, 30)),
    "a rival waits for a release": whole("a", 1, 0, 5) + hold("b", 2, waits(1, 4, 5)),
    "a latecomer watches a dead lease": hold("a", 1, BEGIN) + hold("b", 2, waits(500, 529, 530)),
    "a new store makes it wait": hold("a", CLOCK_TOKEN + 120_000_000, waits(0, 119, 120)),
    "a break uses up a token": hold("a", 1, BROKEN, **REFUSED) + whole("b", 3, 30),
    "an unheard grant runs out": whole("a", 1, 0)
    + hold("b", 2, UNHEARD, **REFUSED)
    + hold("c", 3, waits(5, 31, 32)),
    "a grant goes unheard": whole("a", 1, 0) + hold("b", 2, UNHEARD) + whole("c", 3, 5),
    "a retry": hold("a", 1, f"{BEGIN}, renew 10, failed 10, renew 11, renewed 11, stop 12"),
    "a stale write is refused": whole("b", 2, 2)
    + hold("a", 1, f"{BEGIN}, stop 1, release 1, write 3 @3", write={"outcome": "refused"}),
    "a write is heard late": whole("b", 2, 2)
    + hold("a", 1, f"{BEGIN}, stop 1, release 1, write 3 @0.5"),
    "hosts are further apart than the skew": hold("a", 1, f"{BEGIN}, stop 1, release 1")
    + whole("b", 2, 1.6, clock="two"),
    "the store confirmed the handover": whole("a", 1, 0) + whole("b", 2, 1.1, clock="two"),
}
BAD = {
    "property token-not-growing": [
        whole("a", 2, 0) + whole("b", 1, 2),
        whole("a", 1, 0) + whole("b", 1, 1.1, clock="two", released={"freed": False})[:3],
        whole("a", 2**53, 0) + whole("b", 2**53 - 1, 2, clock="two"),
    ],
    "property stale-write": [
        hold("a", 1, f"{BEGIN}, stop 1, release 1, write 3 @3") + whole("b", 2, 2, clock=clock)
        for clock in ("one", "two")
    ],
    "property overlap": [
        whole("a", 1, 0, 5) + whole("b", 2, 4.999),
        whole("a", 1, 0, 5) + whole("b", 2, 4, clock="two"),
        hold("a", 1, f"{BEGIN}, renew 10") + whole("b", 2, 5),
        hold("a", 1, f"{BEGIN}, renew 10, renewed 10, renew 20")[3:] + whole("b", 2, 15),
        whole("a", 1, 0, 9) + whole("b", 2, 1) + whole("c", 3, 5),
    ],
    "model order": [
        hold("a", 1, script)
        for script in (
            f"{BEGIN}, renewed 0",
            f"{BEGIN}, renew 10, renew 12.5",
            f"{BEGIN}, stop 1, release 1, renew 10",
            f"{BEGIN}, stop 1, leave 1, acquire 2",
            f"{BEGIN}, start 1",
            "acquire 0, start 1",
            "acquire 0, granted 0, stop 1",
        )
    ],
    "model release-before-stop": [hold("a", 1, f"{BEGIN}, release 1, stop 2")],
    "model early-timer": [hold("a", 1, f"{BEGIN}, {step} 9.99") for step in ("renew", "lost")],
    "model past-deadline": [
        hold("a", 1, script)
        for script in (
            "acquire 0, granted 25.01",
            f"{BEGIN}, renew 25.01",
            f"{BEGIN}, renew 10, renewed 25.01",
        )
    ],
    "model reply": [hold("a", 1, f"{BEGIN}, {HANG}, renew 15, renewed 15 @10")],
    "model identity": [whole("a", 1, 0, stop={"token": 2}), whole("a", 1, 0, stop={"lease": "x"})],
    "model early-grant": [hold("a", 1, f"{BEGIN}, stop 1, leave 1") + whole("b", 2, 29)],
    "assumption pause": [hold("a", 1, f"{BEGIN}, renew 11.01"), whole("a", 1, 0, 11.01)],
    "assumption stop": [hold("a", 1, f"{BEGIN}, lost 1, stop 3.01", lost={"cause": "max_hold"})],
    "assumption store_latency": [hold("a", 1, "acquire 0, granted 1.26")],
    "assumption store_outage": [
        hold("a", 1, f"{BEGIN}, {HANG}, renew 15, failed 17.5, renew 17.5, failed 18")
    ],
}
OTHER = {"lease": "other"}
UNKNOWN = {
    "doubt empty": [[], hold("a", 1, "acquire 0, refused 0, leave 0")],
    "doubt gap": [
        [event for event in whole("a", 1, 0) if event["event"] != "stop"] + whole("b", 2, 2),
        hold("a", 1, f"{BEGIN}, dropped 0"),
        hold("a", 1, f"{BEGIN}, close 0", close={"exiting": False}) + whole("b", 2, 30),
        hold("a", 1, "start 0, stop 1"),
    ],
    "doubt missing": [
        # Tokens that no hold accounts for
        whole("a", 1, 0) + whole("c", 3, 4),
        whole("a", 1, 0) + whole("c", 10**9, 4),
        whole("a", CLOCK_TOKEN, 0) + whole("c", CLOCK_TOKEN + 2, 4),
        whole("a", 1, 0) + hold("b", 2, "acquire 2") + whole("c", 3, 4),
        whole("a", 1, 0) + hold("b", 2, UNHEARD, **REFUSED) + whole("c", 3, 5),
        whole("a", 1, 0) + hold("b", 2, UNHEARD) + whole("c", 4, 5),
        hold("a", 1, BROKEN, **REFUSED) + whole("b", 4, 40),
        # A log that lacks its beginning or its end
        hold("a", 1, f"{BEGIN}, renew 10, renewed 10, stop 11, release 11")[4:],
        hold("a", 1, BEGIN) + whole("b", 2, 1),
        hold("a", 1, f"{BEGIN}, stop 1") + whole("b", 2, 2),
        hold("a", 1, BEGIN) + hold("b", 2, waits(1, 99, 100)),
        # A rival that has no log
        hold("b", 2, waits(1, 4, 5)),
        hold("b", CLOCK_TOKEN + 1, waits(1, 4, 5)),
        whole("a", 1, 0) + hold("c", 3, "acquire 3, refused 3, leave 3"),
        whole("a", 1, 0) + [each | OTHER for each in hold("c", 3, "acquire 0, refused 0")],
    ],
    "doubt order": [whole("a", 1, 0) + whole("a", 2, 0.5)],
    "doubt clocks": [
        whole("a", 1, 0) + whole("b", 2, 0.9, clock="two"),
        whole("a", 1, 0, released={"freed": False}) + whole("b", 2, 1.1, clock="two"),
    ],
}


def cases(table):
    return [pytest.param(name, each, id=name) for name in table for each in table[name]]


@pytest.mark.parametrize("name", GOOD)
def test_a_good_history_is_safe(checks, name):
    assert checks(GOOD[name]) == []


@pytest.mark.parametrize(("check", "events"), cases(BAD))
def test_each_check_fails_on_a_broken_history(checks, check, events):
    assert check in checks(events)


@pytest.mark.parametrize(("check", "events"), cases(UNKNOWN))
def test_what_cannot_be_told_is_unknown(checks, check, events):
    assert checks(events) == [check]


@pytest.mark.parametrize("content", ["", "\n", "\0" * 100, '{"v":1,"sou'])
def test_one_log_with_nothing_in_it_is_unknown(tmp_path, log, content):
    log.write_text(text(whole("a", 1, 0)))
    (tmp_path / "other").write_text(content)
    report = audited(log, tmp_path / "other")
    assert report["verdict"] == "unknown"
    assert {each["file"] for each in report["findings"]} == {str(tmp_path / "other")}


def test_a_live_process_is_no_proof_that_a_hold_without_a_stop_still_works(checks):
    later = [each | OTHER | {"source": "a", "seq": 4 + each["seq"]} for each in whole("x", 1, 40)]
    events = hold("a", 1, f"{BEGIN}, lost 25") + later + whole("b", 2, 30)
    assert checks(events) == ["assumption pause", "assumption stop", "doubt missing"]


def test_a_stored_log_of_format_1_opens_whole():
    path = ROOT / "tests/formats/events-1.jsonl"
    written = [json.loads(line) for line in path.read_text().splitlines()]
    events = list(read_logs([str(path)], Report()))
    assert {type(each) for each in events} == set(typing.get_args(schema.Event))
    for line, read in zip(written, msgspec.to_builtins(events), strict=True):
        assert line.pop("timing", {}).items() <= read.get("timing", {}).items()
        assert line.items() <= read.items()
    report = audited(path)
    assert (report["events"], report["tally"]["grants"]) == (29, 3)
    assert [(each["check"], each["line"]) for each in report["findings"]] == [("gap", 28)]


def test_two_clocks_need_a_stated_skew(checks, timing_file):
    events = whole("a", 1, 0) + whole("b", 2, 3600, clock="two")
    assert checks(events, file=timing_file()) == ["doubt clocks"]


@pytest.mark.parametrize(
    ("script", "rival_s", "within"),
    [
        (f"{BEGIN}, lost 40, stop 40", 30, False),
        (f"{BEGIN}, lost 25, stop 40", 30, False),
        (f"{BEGIN}, lost 25, stop 40", 26, True),
        (f"{BEGIN}, renew 20, renewed 20, stop 31", 30, True),  # that pause excuses nothing
    ],
)
def test_an_overlap_says_whether_it_began_within_the_assumptions(log, script, rival_s, within):
    log.write_text(text(hold("a", 1, script) + whole("b", 2, rival_s)))
    (overlap,) = [each for each in audited(log)["findings"] if each["check"] == "overlap"]
    assert overlap["within_assumptions"] is within


def test_the_first_departure_is_shown_with_its_line_and_then_its_consequence(log):
    log.write_text(text(whole("b", 2, 30) + hold("a", 1, f"{BEGIN}, lost 40, stop 40")))
    _, out, _ = cli("audit", log, "--file", SAFE)
    assert [line for line in out.splitlines() if line.startswith(str(log))] == [
        f"{log}:10: an assumption is exceeded (pause)",
        f"{log}:3: a property is violated (overlap)",
    ]
    assert "beyond the assumptions" in out


def test_lines_may_be_shuffled_repeated_rotated_and_compressed(tmp_path):
    events = [event for token in range(1, 20) for event in whole(f"s{token}", token, token)] * 2
    random.Random(0).shuffle(events)
    new, old = tmp_path / "events.jsonl", tmp_path / "events.jsonl.1.gz"
    new.write_text("\ufeff" + text(events[:50]), newline="\r\n")
    old.write_bytes(gzip.compress(text(events[50:]).encode()))
    report = audited(new, old)
    assert (report["verdict"], report["events"]) == ("safe", 114)


def test_files_are_read_oldest_first_and_a_line_too_far_astray_is_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MOST_WAITING", 2)
    events, new, old = whole("a", 1, 0), tmp_path / "new", tmp_path / "old"
    new.write_text(text(events[3:]))
    old.write_text(text(events[:3]))
    assert audited(new, old)["verdict"] == "safe"
    new.write_text(text(events[3:] + events[:3]))
    assert audited(new)["verdict"] == "unknown"


def test_a_line_may_be_torn_anywhere_and_the_next_one_survives(log):
    killed, rival = hold("a", 1, f"{BEGIN}, renew 10"), text(whole("b", 2, 50))
    last = json.dumps(killed.pop())
    log.write_text(text(killed) + "".join(last[:cut] + rival for cut in range(1, len(last))))
    report = audited(log)
    assert (report["verdict"], report["events"]) == ("unknown", 9)
    assert report["tally"]["torn_lines"] == len(last) - 1


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\nhello\n", ":2: this is not an event"),
        (b"[]", ":1: this is not an event"),
        (b"\x89PNG\xff", ":1: this is not an event"),
        (b'{"x":' + b"[" * 30_000 + b"}", ":1: this is not an event"),
        (b"x" * 70_000, "longer than 64 KiB"),
        (text(whole("a", 1, 0)).encode("utf-16"), "UTF-16"),
        (text(whole("a", 1, 0, stop={"v": 2})).encode(), "`$.v`"),
        (text(whole("a", 1, 0, stop={"at_ms": "soon"})).encode(), "`$.at_ms`"),
        (text(whole("a", 1, 0, stop={"at_ms": float("nan")})).encode(), ":4:"),
        (text(whole("a", 1, 0, stop={"event": "halt"})).encode(), "halt"),
        (text(whole("a", 1, 0, acquire={"timing": {"lease_ms": 1}})).encode(), "margin_ms"),
        (None, "cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(log, content, complaint):
    if content:
        log.write_bytes(content)
    code, _, err = cli("audit", log, "--file", SAFE)
    assert code == 2
    assert complaint in err


def test_a_supervisor_with_an_overdue_tick_passes(tmp_path, log, timing_file):
    for loop_id in ("quick", "slow"):
        leaseproof.add_loop(tmp_path, loop_id)
    renewed = threading.Event()

    def tick(root, loop_id, write):
        write("x")
        renewed.wait(20 * (loop_id == "slow"))

    def supervise(holder):
        options = {"env": {}, "run_tick_fn": tick, "lease_ms": 60_000, "tick_timeout_ms": 500}
        leaseproof.run_supervisor_beat(tmp_path, holder=holder, **options)

    with leaseproof.log_events(log):
        supervise("one")
        supervise("two")
        renewed.set()
        eventually(lambda: log.read_text().count('"released"') == 2)
    report = audited(log, file=timing_file(assume={"pause": "20s", "stop": "20s"}))
    assert (report["verdict"], report["tally"]["losses"]) == ("safe", 1)


WORKER = """
import leaseproof, math, sys, time
timing = leaseproof.resolve_heartbeat_timing(900, 100)
with leaseproof.connect(sys.argv[1]).hold("job", timing, wait_ms=math.inf) as lease:
    lease.write("x")
    sys.stdin.read()
"""


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_real_processes_overlap_after_a_freeze_but_not_after_a_kill(tmp_path, log, fault):
    command = [sys.executable, "-c", WORKER, f"sqlite:///{tmp_path}/leases.db"]
    options = {"env": os.environ | {"LEASEPROOF_EVENTS": str(log)}, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, stdin=subprocess.PIPE, **options) as first:
        eventually(lambda: log.exists() and '"write"' in log.read_text())
        with leaseproof.connect(command[-1]) as store:  # not while it has the file locked
            store.submit(WhileLocked("job", lambda _: first.send_signal(fault))).result()
        try:
            subprocess.run(command, input=b"", timeout=30, **options)
        finally:
            first.send_signal(signal.SIGCONT)
    found = {each["check"] for each in audited(log)["findings"]} - {"pause", "store_latency"}
    assert found == ({"overlap"} if fault == signal.SIGSTOP else set())
