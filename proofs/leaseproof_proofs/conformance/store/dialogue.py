"""Several clients' requests to one store, each timed and put to the oracle."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple

from leaseproof import ExecutionOwnershipError, LeaseStore, StoreError
from leaseproof.stores.requests import (
    Acquire,
    Break,
    Read,
    Release,
    Renew,
    Request,
    Revoke,
    Write,
)
from leaseproof.system.clock import now_ms
from leaseproof_model.protocols.store import Party
from leaseproof_proofs.binding.story import MismatchError
from leaseproof_proofs.conformance.store.oracle import (
    LEASE_IDS,
    Exchange,
    Oracle,
    Terms,
    Window,
)

Kind = Literal["acquire", "renew", "release", "write", "break", "revoke", "read"]

CLIENTS, NAMES = 3, 2
LONGEST_LEASE_MS = 10_000
_LINES_SHOWN = 25
_LOOKS_A_LEASE = 16
_PATIENCE_S = 30
_ODD_VALUES = ("", "naïve ✓", "'\"\\%s\n")


class Ask(NamedTuple):
    """A request, in terms that do not depend on the store's replies so far."""

    kind: Kind
    client: int = 0
    lease_id: str = "a"
    token: Literal["latest", "earlier", "unissued"] = "latest"
    keeps: bool = False
    breakable: bool = False
    party: Party = None


def reply_of(store: LeaseStore, request: Request[Any]) -> object:
    """A refusal is returned. A store that is out of reach says nothing, so that is raised."""
    try:
        return store.submit(request).result(_PATIENCE_S)
    except TimeoutError:
        raise StoreError(f"the store did not answer within {_PATIENCE_S} s") from None
    except ExecutionOwnershipError as refusal:
        return refusal


class Dialogue:
    def __init__(self, clients: Sequence[LeaseStore], names: Sequence[str], terms: Terms) -> None:
        self.terms = terms
        self.requests = 0
        self._clients = clients
        self._names = names
        self._story: deque[tuple[int, str]] = deque(maxlen=_LINES_SHOWN * 10)
        self._began_ms = now_ms()
        self._oracles = [Oracle(terms, *_timed(clients[0].read, name)) for name in names]

    def certain_replies(self) -> set[str]:
        return {reply for oracle in self._oracles for reply in oracle.certain}

    def ask(self, name: int, ask: Ask) -> None:
        request = self._request(name, ask)
        reply, window = _timed(reply_of, self._clients[ask.client], request)
        self._judge(name, [Exchange(ask.client, request, reply)], window)
        if ask.kind == "revoke" and reply:  # only a status tells the token that it skipped to
            self.ask(name, Ask("read", ask.client))

    def race(self, name: int, first: Ask) -> None:
        """Each other client asks for the name at the same time, under a lease id of its own."""
        rivals = [each for each in LEASE_IDS if each != first.lease_id]
        others = [n for n in range(len(self._clients)) if n != first.client]
        asks = [first, *(Ask("acquire", *each) for each in zip(others, rivals, strict=True))]
        stores = [self._clients[ask.client] for ask in asks]
        requests = [self._request(name, ask) for ask in asks]
        with ThreadPoolExecutor(len(asks)) as threads:
            replies, window = _timed(lambda: list(threads.map(reply_of, stores, requests)))
        exchanges = map(Exchange, (ask.client for ask in asks), requests, replies, strict=False)
        self._judge(name, list(exchanges), window)

    def wait(self, leases: float) -> None:
        time.sleep(leases * self.terms.lease_ms / 1000)

    def watch(self, name: int, ask: Ask) -> None:
        """Repeats a request that prolongs nothing until the name must be free, so that some
        fall just before each end and one just after it."""
        while True:
            now = now_ms()
            is_last = self._oracles[name].must_be_free(ask.client, Window(now, now))
            self.ask(name, ask)
            if is_last:
                return
            self.wait(1 / _LOOKS_A_LEASE)

    def list_holders(self, client: int) -> None:
        store = self._clients[client]
        if type(store).holders is LeaseStore.holders:  # a store need not be able to
            return
        holders, window = _timed(store.holders)
        self.requests += 1
        for number, (name, oracle) in enumerate(zip(self._names, self._oracles, strict=True)):
            status = holders.get(name)
            self._note(number, window, f"client {client} lists it as {status}")
            if not oracle.explains_listing(status, window):
                read = Exchange(client, Read(name), status)
                raise self._mismatch(number, oracle.allowed(read, window))

    def _request(self, number: int, ask: Ask) -> Request[Any]:
        name, terms, tokens = self._names[number], self.terms, self._oracles[number].tokens
        known = {"latest": tokens[-1], "earlier": tokens[-2:][0], "unissued": tokens[-1] + 1}
        token = known[ask.token]
        match ask.kind:
            case "acquire":
                keep_ms = terms.keep_ms * ask.keeps
                return Acquire(
                    name, ask.lease_id, terms.lease_ms, keep_ms, ask.breakable, ask.party
                )
            case "renew":
                return Renew(name, ask.lease_id, token, terms.lease_ms)
            case "release":
                reserve_ms = terms.reserve_ms if ask.party else 0
                return Release(name, ask.lease_id, reserve_for=ask.party, reserve_ms=reserve_ms)
            case "write":
                values = (*_ODD_VALUES, *[f"value {self.requests}"] * 4)
                return Write(name, token, values[self.requests % len(values)])
            case "break":
                return Break(name, token)
            case "revoke":
                return Revoke(name, token)
        return Read(name)

    def _judge(self, name: int, exchanges: Sequence[Exchange], window: Window) -> None:
        self.requests += len(exchanges)
        for client, request, reply in exchanges:
            asked = repr(request).replace(f"name={request.name!r}", "").replace("(, ", "(")
            told = reply.code if isinstance(reply, ExecutionOwnershipError) else repr(reply)
            self._note(name, window, f"client {client}: {asked} -> {told}")
        oracle = self._oracles[name]
        if not oracle.explains(exchanges, window):
            if len(exchanges) > 1:
                raise self._mismatch(name, ["gives those replies in no order of the requests"])
            raise self._mismatch(name, oracle.allowed(exchanges[0], window))

    def _note(self, name: int, window: Window, what: str) -> None:
        sent_ms, replied_ms = (each - self._began_ms for each in window)
        self._story.append((name, f"{sent_ms:>9.1f} to {replied_ms:>9.1f} ms  {what}"))

    def _mismatch(self, name: int, allowed: list[str]) -> MismatchError:
        lines = [line for about, line in self._story if about == name][-_LINES_SHOWN:]
        terms = f"leases of {self.terms.lease_ms} ms and a slack of {self.terms.slack_ms:g} ms"
        heading = f"the last requests for {self._names[name]!r}, with {terms}:"
        ending = f"here the model {', or '.join(allowed)}; a grant's token is above all before it"
        return MismatchError("\n".join([heading, *lines, ending]))


def _timed[T](call: Callable[..., T], *arguments: object) -> tuple[T, Window]:
    sent_ms = now_ms()
    return call(*arguments), Window(sent_ms, now_ms())
