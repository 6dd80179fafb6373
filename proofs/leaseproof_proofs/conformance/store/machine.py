"""The Hypothesis state machine that chooses a store's requests, and when they are sent."""

from collections.abc import Callable
from typing import ClassVar

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from leaseproof_proofs.conformance.store.dialogue import Ask, Dialogue, Kind

CLIENTS, NAMES = 3, 2
_CLIENT = st.integers(0, CLIENTS - 1)
_NAME = st.sampled_from([0, 0, 0, 1])


def _asks(*kinds: Kind) -> st.SearchStrategy[Ask]:
    return st.builds(
        Ask,
        st.sampled_from(kinds),
        _CLIENT,
        st.sampled_from(["a", "a", "b"]),
        st.sampled_from(["latest", "latest", "latest", "earlier", "unissued"]),
        st.booleans(),
        st.booleans(),
        st.sampled_from([None, None, "p", "q"]),
    )


_ANY = _asks("acquire", "acquire", "renew", "release", "write", "break", "revoke", "read")
_SOME = st.lists(_ANY, min_size=2, max_size=5)


class StoreMachine(RuleBasedStateMachine):
    """Real time cannot be replayed. So no choice depends on a reply, and a failure is set aside
    rather than raised, which would have Hypothesis run it again and call it flaky."""

    dialogue: ClassVar[Dialogue]
    failures: ClassVar[list[Exception]]

    @rule(name=_NAME, asks=_SOME)
    def send_requests(self, name: int, asks: list[Ask]) -> None:
        for ask in asks:
            self._do(self.dialogue.ask, name, ask)

    @rule(name=_NAME, first=_asks("acquire"), asks=_SOME)
    def use_a_lease(self, name: int, first: Ask, asks: list[Ask]) -> None:
        self.send_requests(name, [first, *(ask._replace(lease_id=first.lease_id) for ask in asks)])

    @rule(name=_NAME, first=_asks("acquire", "renew", "release", "write", "break"))
    def race(self, name: int, first: Ask) -> None:
        self._do(self.dialogue.race, name, first)

    @rule(name=_NAME, leases=st.sampled_from([0.3, 0.8, 1, 1.1]), asks=_SOME)
    def come_back_later(self, name: int, leases: float, asks: list[Ask]) -> None:
        self._do(self.dialogue.wait, leases)
        self.send_requests(name, asks)

    @rule(name=_NAME, ask=_asks("read", "write"))
    def watch_the_end(self, name: int, ask: Ask) -> None:
        self._do(self.dialogue.watch, name, ask)

    @rule(client=_CLIENT)
    def list_holders(self, client: int) -> None:
        self._do(self.dialogue.list_holders, client)

    def _do(self, move: Callable[..., None], *arguments: object) -> None:
        if not self.failures:
            try:
                move(*arguments)
            except Exception as error:
                self.failures.append(error)
