"""One run of the code beside its model, compared after every step."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from typing import Any, NoReturn

from leaseproof_model import ModelError, Record
from leaseproof_model.claims import seconds
from leaseproof_model.semantics.concrete import Concrete, State
from leaseproof_model.semantics.layout import Call, Layout
from leaseproof_proofs.binding.calling import Caller, NotRunError
from leaseproof_proofs.binding.declaration import Action, Binding
from leaseproof_proofs.binding.follower import Candidates, Follower

_MOST_STATES_SHOWN = 4


class MismatchError(Exception):
    """The message is the run, and then how the code departed from the model."""


class Run:
    def __init__(self, concrete: Concrete, binding: Binding, caller: Caller) -> None:
        self._layout, self._binding, self._caller = concrete.layout, binding, caller
        _require_complete(concrete.layout, binding)
        self._attempts = {_name(each): code for each, code in binding.attempts.items()}
        self._commands = {_name(each): code for each, code in binding.commands.items()}
        self._follower = Follower(concrete, set(map(_name, binding.spontaneous)))
        self._now_ms = 0
        self._story: list[tuple[int, str, str]] = []
        self.taken = Counter[str]()
        self.refused = Counter[str]()
        self._story.append((0, "start", ""))
        self._compare(self._follower.candidates)

    def allowed(self) -> list[Call]:
        calls = self._layout.calls("action")
        driven = (c for c in calls if c.name in self._attempts or c.name in self._commands)
        return [call for call in driven if self._follower.is_sure_to_allow(call)]

    def take(self, call: Call) -> None:
        """Nothing happens if it is spontaneous, or a command that the model may not allow."""
        if call.name in self._attempts:
            self._story.append((self._now_ms, repr(call), ""))
            done = self._code(self._attempts[call.name], *call.members)
            if not isinstance(done, bool):
                raise ModelError(f"the attempt at {call.name} returned {done!r}, not True or False")
        elif call.name in self._commands and self._follower.is_sure_to_allow(call):
            self._story.append((self._now_ms, repr(call), ""))
            self._code(self._commands[call.name], *call.members)
            done = True
        else:
            return
        candidates = self._follower.after(call) if done else self._follower.refusing(call)
        if not candidates:
            verbs = ("did", "refuses") if done else ("refused", "allows")
            self._fail(f"the code {verbs[0]} {call!r}, which the model {verbs[1]}")
        if not done:
            self._story[-1] = (self._now_ms, f"{call!r} is refused", "")
        (self.taken if done else self.refused)[call.name] += 1
        self._compare(candidates)

    def wait(
        self, timings: Mapping[int, Collection[int]], step_ms: int, most_ms: int | None = None
    ) -> None:
        """Up to the next moment that is worth a look, unless a deadline holds time up."""
        if self._binding.wait is None or not self._follower.can_wait():
            return
        stride_ms = self._follower.stride_ms(timings, step_ms)
        delay_ms = min(stride_ms, most_ms or stride_ms)
        self._now_ms += delay_ms
        self._story.append((self._now_ms, "time passes", ""))
        self._code(self._binding.wait, delay_ms)
        self._compare(self._follower.after_waiting(delay_ms))

    def _compare(self, candidates: Candidates) -> None:
        seen = self._code(self._binding.read)
        slots = {name: self._slot(name) for name in seen}

        def shown(state: State) -> str:
            return _described({name: state[slot] for name, slot in slots.items()})

        def explains(state: State) -> bool:
            return all(_is_same(state[slot], seen[name]) for name, slot in slots.items())

        self._story[-1] = (*self._story[-1][:2], _described(seen))
        possible = self._follower.drifted(candidates)
        fitting = {state: history for state, history in possible.items() if explains(state)}
        if not fitting:
            allowed = list(dict.fromkeys(map(shown, possible)))[:_MOST_STATES_SHOWN]
            self._fail(f"the code has {_described(seen)}\nthe model has {' or '.join(allowed)}")
        self.taken.update(self._follower.adopt(fitting))

    def _slot(self, name: str) -> int:
        if name not in self._layout.slot_numbers:
            fields = ", ".join(self._layout.slot_numbers)
            raise ModelError(f"`read` gives {name!r}, and the model's fields are {fields}")
        return self._layout.slot_numbers[name]

    def _code(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return self._caller(function, *arguments)
        except NotRunError:
            raise
        except Exception as error:
            self._fail(f"the code raised {error!r}", error)

    def _fail(self, why: str, cause: Exception | None = None) -> NoReturn:
        # Of several waits that show the same, the last tells it all.
        following = [*self._story[1:], None]
        kept = [
            line
            for line, later in zip(self._story, following, strict=True)
            if not (later and line[1] == "time passes" and line[1:] == later[1:])
        ]
        width = max(len(step) for _, step, _ in kept)
        lines = (
            f"{seconds(at):>10}  {step:<{width}}  {state}".rstrip() for at, step, state in kept
        )
        raise MismatchError("\n".join([*lines, why])) from cause


def _name(action: Action) -> str:
    return getattr(action, "__name__", repr(action))


def _require_complete(layout: Layout, binding: Binding) -> None:
    bound = Counter(map(_name, [*binding.attempts, *binding.commands, *binding.spontaneous]))
    for name in bound:
        marking = getattr(getattr(layout.model, name, None), "marking", None)
        is_action = any(call.name == name for call in layout.calls("action"))
        if not is_action and not (marking and marking.role == "action"):  # `when` can leave it out
            raise ModelError(f"{name} is bound, but is not an action of the model")
    for call in layout.calls("action"):
        if bound[call.name] != 1:
            raise ModelError(
                f"put {call.name} in exactly one of attempts, commands and spontaneous"
            )
    if binding.wait is None and any(slot.kind == "clock" for slot in layout.slots):
        raise ModelError("the model has clocks, so the binding needs `wait`")


def _is_same(in_model: object, in_code: object) -> bool:
    return in_model == in_code or (isinstance(in_model, Record) and repr(in_model) == in_code)


def _described(fields: Mapping[str, object]) -> str:
    def text(value: object) -> str:
        if isinstance(value, Record):
            return repr(repr(value))
        return value.name if isinstance(value, Enum) else repr(value)

    return ", ".join(f"{name} = {text(value)}" for name, value in fields.items())
