"""Every state that the model of one name can be in, given a store's replies and when they came.

A request takes effect at an unknown instant of its window, so each of the model's clocks is known
only to lie between two readings. A span may end if the older reading allows it, and must have
ended if the younger one does not. A slow machine therefore widens what is allowed, and never makes
a sound store fail.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from leaseproof import ExecutionOwnershipError, LeaseHeldError, LeaseStatus
from leaseproof.errors import HeartbeatRenewalFailureKind, classify_heartbeat_renewal_error
from leaseproof.stores.requests import (
    REVOKED,
    Acquire,
    Break,
    Read,
    Release,
    Renew,
    Request,
    Revoke,
    Write,
)
from leaseproof_model import Span, drifting
from leaseproof_model.protocols.lease import GONE
from leaseproof_model.protocols.store import Reply, Spans, Store
from leaseproof_model.semantics.concrete import Concrete, State

LEASE_IDS = ["a", "b", "c"]
_DRIFT = Fraction(1, 1000)  # between the store's clock and ours; NTP slews by half of that
_PASSAGES = ("expire", "end_keep", "end_reservation")
_ACTIONS: dict[type, str] = {
    Acquire: "acquire",
    Renew: "renew",
    Release: "release",
    Write: "write_value",
    Break: "force_release",
    Revoke: "revoke",
}


class Terms(NamedTuple):
    """The lengths that every request uses, and what the store declares."""

    lease_ms: int
    slack_ms: float
    has_clock: bool

    @property
    def keep_ms(self) -> int:
        return 2 * self.lease_ms

    @property
    def reserve_ms(self) -> int:
        return 3 * self.lease_ms // 2

    def span(self, length_ms: float) -> Span:
        earliest, latest = drifting(length_ms, _DRIFT)
        return Span(earliest, latest + self.slack_ms)


class Window(NamedTuple):
    sent_ms: float
    replied_ms: float


class Exchange(NamedTuple):
    client: int
    request: Request[Any]
    reply: object


class _Untimed(Concrete):
    def longest_delay(self, state: State) -> float:
        """Steps are taken on the older readings, so deadlines are left to the younger ones."""
        return math.inf


class Oracle:
    """In its states, a clock holds the window of the request that last set it to 0."""

    def __init__(self, terms: Terms, first: LeaseStatus, window: Window) -> None:
        self._terms = terms
        spans = map(terms.span, (terms.lease_ms, terms.keep_ms, terms.reserve_ms))
        self._model = Store(LEASE_IDS, Spans(*spans))
        self._concrete = _Untimed(self._model)
        self._states = {self._stored(self._concrete.initial, self._concrete.initial, window)}
        self._replies_ms: dict[int, list[float]] = {}
        self._values = [first.value]
        self.tokens = [first.token]
        """The store's, by the model's: only their order counts."""
        self.certain: set[Reply] = set()
        """The replies that were seen when no other would have done."""

    def explains(self, exchanges: Sequence[Exchange], window: Window) -> bool:
        """Follows requests that were in flight together, in whichever order fits."""
        self._note_tokens(exchanges)
        reached: set[State] = set()
        for order in itertools.permutations(exchanges):
            states = self._states
            for exchange in order:
                states = self._after(states, exchange, window, alone=len(order) == 1)
            reached |= states
        if not reached:
            return False
        self._states = reached
        for client, request, reply in exchanges:
            if isinstance(request, Revoke) and reply:  # with no clock, it looks like a renewal
                self._replies_ms.clear()
            if len(exchanges) == 1:  # in a race, a client may have looked before the change
                self._replies_ms.setdefault(client, []).append(window.replied_ms)
            if isinstance(request, Write) and reply is None:
                self._values.append(request.value)
        return True

    def explains_listing(self, status: LeaseStatus | None, window: Window) -> bool:
        """What `holders()` says of the name. With no clock, a listing has watched nothing."""
        return any(
            not self._looking_at(view, window).is_taken()
            if status is None
            else status.age_ms is not None and self._shows(view, status, None, window, value=False)
            for state in self._states
            for view in self._views(state, None, window)
        )

    def allowed(self, exchange: Exchange, window: Window) -> list[str]:
        """What the model could have done with that request, for a person to read."""
        views = [v for state in self._states for v in self._views(state, exchange.client, window)]
        if isinstance(exchange.request, Read):
            return sorted({self._described(view, exchange.client, window) for view in views})
        return sorted({self._step(view, exchange.request, window)[1] for view in views})

    def must_be_free(self, client: int, window: Window) -> bool:
        return not any(
            self._concrete.time_left(self._oldest(view, window))
            for state in self._states
            for view in self._views(state, client, window)
        )

    # ---- One request

    def _after(
        self, states: set[State], exchange: Exchange, window: Window, *, alone: bool
    ) -> set[State]:
        """An end that changed nothing is not kept: until it is due, clients may differ on it."""
        client, request, reply = exchange
        reached, outcomes = set(), set()
        for state in states:
            for view in self._views(state, client, window):
                if isinstance(request, Read):
                    if isinstance(reply, LeaseStatus) and self._shows(view, reply, client, window):
                        reached.add(state)
                    continue
                after, outcome = self._step(view, request, window)
                outcomes.add(outcome)
                model = self._looking_at(after, window)
                if self._is_reply(request, reply, model):
                    reached.add(after if model.agreed else state)
        if alone and len(outcomes) == 1:
            self.certain |= outcomes
        return reached

    def _views(self, state: State, client: int | None, window: Window) -> Iterator[State]:
        """`state`, after each number of the ends that can have come by now."""
        time_left = self._concrete.time_left(self._youngest(state, client, window))
        if all(left_ms >= 0 for left_ms in time_left.values()):
            yield state
        oldest = self._oldest(state, window)
        for name in _PASSAGES:
            for step in self._concrete.steps(oldest, self._concrete.layout.named(name)[0]):
                yield from self._views(self._stored(step.state, state, window), client, window)

    def _step(self, state: State, request: Request[Any], window: Window) -> tuple[State, Reply]:
        layout = self._concrete.layout
        arguments = {
            "shown_token": self._rank(getattr(request, "token", 0)),
            "party": getattr(request, "party", None) or getattr(request, "reserve_for", None),
            "asks_keep": bool(getattr(request, "keep_ms", 0)),
            "asks_breakable": getattr(request, "breakable", False),
        }
        before = list(self._oldest(state, window))
        for name, value in arguments.items():
            before[layout.slot_numbers[name]] = value
        ids = [request.lease_id] if isinstance(request, Acquire | Renew | Release) else []
        calls = layout.named(_ACTIONS[type(request)])
        call = next(each for each in calls if list(map(repr, each.members)) == ids)
        [step] = self._concrete.steps(tuple(before), call)
        return self._stored(step.state, state, window), Reply[next(iter(step.tags))]

    def _is_reply(self, request: Request[Any], reply: object, model: Store) -> bool:
        if isinstance(request, Acquire):
            if model.agreed:
                return type(reply) is int and self._rank(reply) == model.token
            return isinstance(reply, LeaseHeldError)
        if not isinstance(request, Renew | Write):
            return reply is model.agreed
        if model.agreed or not isinstance(reply, ExecutionOwnershipError):
            return model.agreed and reply is None
        kind = classify_heartbeat_renewal_error(reply)
        return kind is HeartbeatRenewalFailureKind.DEFINITE_OWNERSHIP_LOSS

    # ---- A status

    def _shows(
        self,
        view: State,
        status: LeaseStatus,
        client: int | None,
        window: Window,
        *,
        value: bool = True,
    ) -> bool:
        left, age = self._ranges(view, client, window)
        model = self._looking_at(view, window)
        if (status.lease_id, self._rank(status.token)) != (_lease_id(model), model.token):
            return False
        if value and status.value != self._values[model.value]:
            return False
        if not left.earliest <= status.expires_in_ms <= left.latest:
            return False
        if status.age_ms is None:
            return not model.is_taken()
        return model.is_taken() and age.earliest <= status.age_ms <= age.latest

    def _ranges(self, view: State, client: int | None, window: Window) -> tuple[Span, Span]:
        """Of what a status may say is left of the lease, and of its age."""
        model = self._model
        self._concrete.look_at(self._youngest(view, client, window))
        most_left_ms, least_age_ms = model.expiry.latest - model.lease_age, model.grant_age
        self._looking_at(view, window)
        left = Span(max(0, model.expiry.earliest - model.lease_age), most_left_ms)
        least_age_ms = drifting(math.floor(least_age_ms), _DRIFT).earliest - self._terms.slack_ms
        age = Span(
            max(0, least_age_ms) if self._terms.has_clock else 0,
            drifting(math.ceil(model.grant_age), _DRIFT).latest,
        )
        return left if model.holder else Span(0, 0), age

    def _described(self, view: State, client: int, window: Window) -> str:
        left, age = self._ranges(view, client, window)
        model = self._looking_at(view, window)
        token = self.tokens[model.token] if model.token < len(self.tokens) else "a higher one"
        aged = f"{age.earliest:.1f} to {age.latest:.1f}" if model.is_taken() else None
        return (
            f"says lease_id={_lease_id(model)!r}, token={token}, expires_in_ms={left.earliest:.1f} "
            f"to {left.latest:.1f}, value={self._values[model.value]!r}, age_ms={aged}"
        )

    # ---- Tokens and clocks

    def _note_tokens(self, exchanges: Sequence[Exchange]) -> None:
        replies = (each.reply for each in exchanges)
        told = {each.token if isinstance(each, LeaseStatus) else each for each in replies}
        self.tokens += sorted(t for t in told if type(t) is int and t > self.tokens[-1])

    def _rank(self, token: int) -> int:
        """One that the store has never named matches none of the model's."""
        return self.tokens.index(token) if token in self.tokens else -1

    def _looking_at(self, state: State, window: Window) -> Store:
        self._concrete.look_at(self._oldest(state, window))
        return self._model

    def _oldest(self, state: State, window: Window) -> State:
        # Above 0 even on a coarse clock, so that only a reset reads 0.
        return _read(state, lambda reset: max(1e-9, window.replied_ms - reset.sent_ms))

    def _youngest(self, state: State, client: int | None, window: Window) -> State:
        def since(reset: Window) -> float:
            if self._terms.has_clock:
                return max(0, window.sent_ms - reset.replied_ms)
            # The client's own count began no later than the first reply that it got after that.
            replies_ms = [] if client is None else self._replies_ms.get(client, [])
            first = bisect.bisect_left(replies_ms, reset.replied_ms)
            return window.sent_ms - replies_ms[first] if first < len(replies_ms) else 0

        return _read(state, since)

    def _stored(self, after: State, before: State, window: Window) -> State:
        slots = self._concrete.layout.slots
        return tuple(
            (window if new == 0 else old) if slot.kind == "clock" else new
            for slot, new, old in zip(slots, after, before, strict=True)
        )


def _read(state: State, reading: Callable[[Window], float]) -> State:
    return tuple(reading(each) if isinstance(each, Window) else each for each in state)


def _lease_id(model: Store) -> str | None:
    if model.holder is None:
        return None
    return REVOKED if model.holder == GONE else repr(model.holder)
