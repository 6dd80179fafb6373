"""The exact state machine of the heartbeat, with a real server under it in place of SQLite."""

import dataclasses

import pytest

from leaseproof.stores.remote import decisions
from leaseproof.stores.remote.connect import open_remote
from leaseproof_proofs.conformance.run import Effort, hypothesis_home, jobs
from leaseproof_proofs.conformance.scratch import Scratch


class OnServer(Scratch):
    def __init__(self, folder, url):
        super().__init__(folder)
        self.url = url

    def open_store(self, clock):
        store = open_remote(self.url, clock=clock)
        submit = store.submit
        # A request's timeout is a few virtual milliseconds, which a real round trip can outlast.
        store.submit = lambda request: submit(dataclasses.replace(request, timeout_ms=30_000))
        return store


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_the_heartbeat_agrees_with_the_model_to_the_millisecond(
    kind, request, tmp_path, monkeypatch
):
    # A server starts a name's tokens from its clock, and the model starts them from 1.
    monkeypatch.setattr(decisions, "_floor", lambda known, _: known.record.token)
    url = f"{request.getfixturevalue(f'{kind}_server').url}?namespace=virtual-time"
    place = OnServer(tmp_path, url)
    with place.open_store(float) as first, hypothesis_home(place):
        first.declare_new()
        suite = next(jobs(["heartbeat"], Effort(runs=3))).run(place)
        first.erase()
    assert suite.mismatch is None
    assert {"expire", "land_write", "hear_renewal"} <= set(suite.reached)
