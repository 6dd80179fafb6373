"""The judge, on made-up journals. The lease is 2,000 ms, its margin 700 and the pause 400."""

import pytest

from leaseproof_proofs.torture.history import History
from leaseproof_proofs.torture.journal import (
    Began,
    Confirmed,
    Ended,
    Injected,
    Journal,
    Saw,
    Stalled,
    Stopped,
    Told,
    Trouble,
    Wrote,
)
from leaseproof_proofs.torture.judge import judge


def hold(token, from_ms, to_ms, *during, name="job", label=None):
    """Its process id is its token, and it never renews."""
    label = label or f"h{token}"
    began = Began(label, name, token, 0, token, from_ms, False)
    return [Confirmed(label, from_ms), began, *during, Ended(label, to_ms)]


EXERCISE = [
    *hold(8, 0, 1450, Wrote("h8", 1, 2, "accepted"), Told("h8", 1300), name="calm"),
    *hold(9, 3000, 3100, Wrote("h8", 3001, 3002, "refused"), name="calm"),
    Injected("frozen-server", None, 100, 2500),
]


def judged(*entries):
    return judge(History([*EXERCISE, *entries]), planned=1)


def test_an_exercised_run_with_nothing_wrong_is_safe():
    found = judged()
    assert (found.verdict, found.frozen_told_in_time, found.stale_writes_tried) == ("safe", 1, 1)


@pytest.mark.parametrize("left_out", [Wrote, Told, Injected])
def test_a_run_that_did_not_try_a_promise_is_unknown(left_out):
    entries = [entry for entry in EXERCISE if not isinstance(entry, left_out)]
    assert judge(History(entries), planned=1).verdict == "unknown"


def test_a_run_that_went_wrong_or_was_cut_short_is_unknown():
    assert judged(Trouble("a worker failed")).verdict == "unknown"
    assert judge(History(EXERCISE), planned=2).verdict == "unknown"


@pytest.mark.parametrize(
    ("pauses", "rival_ms", "end_ms", "verdict", "within", "beyond"),
    [
        ([], 2100, 2200, "violated", 1, 0),
        ([Stopped(1, 1300, 1690), Stalled(1, 1295, 1694)], 2100, 2200, "violated", 1, 0),
        ([Stopped(1, 1000, 3000)], 2100, 3150, "safe", 0, 1),
        ([Stopped(1, 100, 1200)], 2100, 2200, "violated", 1, 0),
        ([Stopped(1, 1000, 3000)], 1900, 3150, "violated", 1, 0),
        ([Stopped(1, 1000, 3000)], 2100, 4000, "violated", 1, 0),
        ([Stopped(2, 1000, 3000)], 2100, 3150, "violated", 1, 0),
        ([Stalled(1, 1000, 3000)], 2100, 3150, "unknown", 0, 1),
    ],
    ids=[
        "no pause",
        "an assumed pause",
        "a long pause",
        "a long pause that was over in time",
        "a grant before expiry",
        "it woke and carried on",
        "another process paused",
        "the machine stalled",
    ],
)
def test_only_a_long_pause_at_the_deadline_excuses_an_overlap(
    pauses, rival_ms, end_ms, verdict, within, beyond
):
    found = judged(*hold(1, 0, end_ms), *hold(2, rival_ms, rival_ms + 10), *pauses)
    assert (found.verdict, found.overlaps_within, found.overlaps_beyond) == (
        verdict,
        within,
        beyond,
    )


def test_a_late_warning_is_a_violation_even_with_no_rival():
    found = judged(*hold(1, 0, 2600, Told("h1", 2500)))
    assert (found.verdict, found.frozen_told_late, found.overruns_within) == ("violated", 1, 1)


def test_a_killed_holder_keeps_its_lease_until_it_expires():
    *killed, _ = hold(1, 0, 10)
    assert judged(*killed, *hold(2, 2000, 2010)).verdict == "safe"
    found = judged(*killed, *hold(2, 1990, 2010))
    assert (found.verdict, found.early_takeovers) == ("violated", 1)


@pytest.mark.parametrize("token", [1, 2])
def test_a_token_must_rise(token):
    found = judged(*hold(2, 0, 10), *hold(token, 20, 30, label="later"))
    assert (found.verdict, found.tokens_out_of_order) == ("violated", 1)


def test_no_pause_excuses_a_stale_write():
    paused = hold(1, 0, 3150, Stopped(1, 1000, 3000), Wrote("h1", 3001, 3002, "accepted"))
    found = judged(*paused, *hold(2, 2100, 2200))
    assert (found.verdict, found.stale_writes_accepted) == ("violated", 1)


def test_a_write_that_lands_late_is_stale_unless_the_server_was_rolled_back():
    second = hold(2, 20, 90, Wrote("h2", 30, 40, "accepted"), Saw("h2", 70, 80, "h1"))
    entries = [*hold(1, 0, 10), *second]
    assert judged(*entries).stale_writes_accepted == 1
    assert judged(*entries, Injected("restored-restart", None, 50, 60)).verdict == "safe"


def test_a_torn_entry_spoils_no_other(tmp_path):
    journal = Journal(tmp_path)
    journal.add(Ended("a", 1))
    with (tmp_path / "journal.jsonl").open("a") as file:
        file.write('\n{"kind": "Ended", "ho')
    assert journal.news() == [Ended("a", 1)]
    journal.add(Ended("b", 2))
    assert journal.news() == [Ended("b", 2)]
    journal.close()
