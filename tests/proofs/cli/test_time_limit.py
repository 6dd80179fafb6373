"""`--timeout` ends any work, and a proof that was finished by then still counts."""

import signal
import time

import pytest

from leaseproof_proofs.budget import Budget, OutOfTime
from leaseproof_proofs.cli import shared_options
from leaseproof_proofs.search import native
from leaseproof_proofs.search.explore import search
from leaseproof_proofs.sources.models.loader import load_model
from leaseproof_proofs.verify import background
from support import cli, cli_json

GATE = """
from leaseproof_model import *
{loading}

class Guest(Record):
    ticket: Token = 0
    inside: bool = False

class Gate(Model):
    latest: Token = 0
    admitted: Guest | None = None

    def __init__(self, guests: Count = 2):
        self.guests = Guest.named(f"guest {{n}}" for n in range(guests))

    @action
    def enter(self, guest: Guest):
        {entering}
        require(self.admitted is None)
        self.latest += 1
        self.admitted, guest.ticket, guest.inside = guest, self.latest, True

    @action
    def leave(self, guest: Guest):
        require(guest.inside and guest.ticket > 0)
        self.admitted, guest.inside = None, False

    @invariant
    def alone(self, one: Guest, other: Guest) -> bool:
        return not (one.inside and other.inside)
{more}
"""
LEMMA = """
    @lemma
    def is_admitted(self, guest: Guest) -> bool:
        return not guest.inside or self.admitted is guest
"""
WITNESS = """
    @witness
    def seen(self, guest: Guest) -> bool:
        return guest.inside and {}
"""
CROWD = ("--set", "guests=16", "--max-states", "1000")


@pytest.fixture
def gate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(loading="", entering="", more=""):
        path = tmp_path / "gate.py"
        path.write_text(GATE.format(loading=loading, entering=entering, more=more))
        return path

    return write


@pytest.mark.parametrize("command", ["check", "limits", "prove", "report", "export"])
@pytest.mark.parametrize(
    "endless", [{"loading": "while True: pass"}, {"entering": "while True: pass"}]
)
def test_a_model_that_never_returns_is_unknown(gate, command, endless, monkeypatch):
    monkeypatch.setattr(shared_options, "_REPORTING_S", 0.1)
    handler, began = signal.getsignal(signal.SIGALRM), time.monotonic()
    code, out, err = cli(command, gate(**endless), "--timeout", "100ms")
    assert (code, err) == (3, "")
    assert "ran out of its 0.1 s" in out
    assert time.monotonic() - began < 20
    assert signal.getsignal(signal.SIGALRM) == handler


def test_work_on_a_timing_file_that_never_looks_at_the_time_is_ended(timing_file, monkeypatch):
    monkeypatch.setattr(shared_options, "_REPORTING_S", 0.1)
    monkeypatch.setattr("leaseproof_proofs.cli.limits.one_subject", lambda *_: time.sleep(60))
    code, report, _ = cli_json("limits", timing_file(), "--timeout", "100ms")
    assert (code, report["verdict"]) == (3, "unknown")


def test_code_that_swallows_the_interruption_is_interrupted_again():
    with pytest.raises(OutOfTime), Budget(0.05).enforced():
        try:
            time.sleep(60)
        except BaseException:
            time.sleep(60)


def test_an_interruption_that_a_library_rewraps_is_still_one():
    with pytest.raises(OutOfTime), Budget(0.05).enforced():
        try:
            time.sleep(60)
        except BaseException as error:
            raise TypeError("argument 1") from error


def test_an_outer_limit_outlives_an_inner_one():
    with pytest.raises(OutOfTime), Budget(0.2).enforced():
        with Budget(60).enforced():
            pass
        time.sleep(60)


def test_compiling_the_search_is_within_the_time(tmp_path, monkeypatch):
    monkeypatch.setenv("LEASEPROOF_CACHE", str(tmp_path))
    monkeypatch.setattr(native, "_loaded", {})
    with pytest.raises(OutOfTime):
        native.stages("int32", Budget(0.05))


@pytest.mark.parametrize(("whole_s", "is_cut_short"), [(3000, False), (900, True)])
def test_compiling_counts_against_the_whole_and_not_a_share(
    gate, monkeypatch, whole_s, is_cut_short
):
    model, stages, now = load_model(gate()).build(), native.stages, time.monotonic

    def slowly(*arguments):
        compiled = stages(*arguments)
        monkeypatch.setattr(time, "monotonic", lambda: now() + 1000)
        return compiled

    monkeypatch.setattr(native, "stages", slowly)
    result = search(model, "alone", budget=Budget(whole_s).share(60))
    assert bool(result.cut_short) == is_cut_short


@pytest.mark.parametrize("command", ["check", "prove", "report"])
@pytest.mark.parametrize("witness", ["", WITNESS.format("guest.ticket > 0")])
def test_a_proof_stands_when_the_search_is_cut_short(gate, command, witness):
    code, _, properties = cli_json(command, gate(more=LEMMA + witness), *CROWD)
    assert (code, properties["Gate.alone"]["verdict"]) == (0, "proved")


def test_without_a_second_process_the_search_does_not_take_the_time_of_the_proof(gate, monkeypatch):
    monkeypatch.setattr(background, "_can_fork", lambda: False)

    def spend(_, budget):
        monkeypatch.setattr(Budget, "seconds_left", lambda _: 0)
        return "the search ran out of time"

    monkeypatch.setattr("leaseproof_proofs.search.graph.ZoneGraph.explore", spend)
    code, out, _ = cli("check", gate(more=LEMMA), "--verbose")
    assert code == 0
    assert "alone: the search ran out of time" in " ".join(out.split())


@pytest.mark.parametrize(
    ("more", "reason"),
    [("", "more than 1,000 states"), (LEMMA + WITNESS.format("guest.ticket == 0"), "reach seen")],
)
def test_without_a_theorem_or_a_witness_it_is_unknown(gate, more, reason):
    code, _, properties = cli_json("check", gate(more=more), *CROWD)
    assert code == 3
    assert reason in properties["Gate.alone"]["reason"]


def test_a_proof_does_not_stand_where_nothing_was_seen_to_happen(gate, monkeypatch):
    monkeypatch.setattr("leaseproof_proofs.search.graph.ZoneGraph.explore", lambda *_: "spent")
    path = gate(entering="require(guest.inside)", more=LEMMA)
    code, _, properties = cli_json("check", path)
    assert code == 3
    assert "no run was seen to reach any action" in properties["Gate.alone"]["reason"]


@pytest.mark.parametrize(("more", "code"), [("", 3), (LEMMA, 0)], ids=["no proof", "proof"])
def test_more_tokens_than_a_search_can_hold_leave_the_verdict_to_the_proof(gate, more, code):
    found, out, _ = cli("report", gate(more=more), "--set", "guests=31")
    assert (found, "at most 30 tokens" in out) == (code, True)


def test_an_export_that_has_no_time_for_its_obligations_says_so(timing_file, tmp_path):
    code, out, err = cli(
        "export", timing_file(), "--to", "smt-lib", "-o", tmp_path, "--timeout", "0s"
    )
    assert (code, "ran out of its 0 s" in out, err) == (3, True, "")


def test_limits_need_the_search(gate):
    assert cli("limits", gate(more=LEMMA), *CROWD)[0] == 3
