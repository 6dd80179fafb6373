"""One run of the code beside its model, compared after every step."""

import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NoReturn

from leaseproof_model import ModelError, Record
from leaseproof_model.semantics.concrete import Concrete, State, Step
from leaseproof_model.semantics.layout import Call
from leaseproof_proofs.binding.calling import Caller, NotRunError
from leaseproof_proofs.binding.declaration import Binding, Input, name_of, require_complete
from leaseproof_proofs.binding.follower import Candidates, Follower
from leaseproof_proofs.binding.story import (
    START,
    TIME_PASSES,
    Line,
    MismatchError,
    as_table,
    described,
)
from leaseproof_proofs.trace import Event

_MOST_STATES_SHOWN = _MOST_FIELDS_SHOWN = 4

Bind = Callable[[Any], Binding | Awaitable[Binding]]
Choice = Call | str
"""An action with its members, or a kind of input."""
Tell = Callable[[Sequence[Line], str], str]


@dataclass
class Coverage:
    """How often, over all runs, the code took each action and refused each attempt."""

    taken: Counter[str] = field(default_factory=Counter)
    refused: Counter[str] = field(default_factory=Counter)
    runs: int = 0


@contextlib.contextmanager
def running(
    concrete: Concrete, bind: Bind, coverage: Coverage, tell: Tell = as_table
) -> Iterator[Run]:
    coverage.runs += 1
    with contextlib.closing(Caller()) as caller:
        binding = caller(bind, concrete.layout.model)
        try:
            yield Run(concrete, binding, caller, coverage, tell)
        finally:
            if binding.close:
                caller(binding.close)


class Run:
    def __init__(
        self, concrete: Concrete, binding: Binding, caller: Caller, coverage: Coverage, tell: Tell
    ) -> None:
        require_complete(concrete.layout, binding)
        self._concrete, self._binding, self._caller = concrete, binding, caller
        self._coverage, self._tell = coverage, tell
        self._attempts, self._commands, self._scripted = (
            {name_of(action): code for action, code in part.items()}
            for part in (binding.attempts, binding.commands, binding.scripted)
        )
        self._calls = concrete.layout.calls("action")
        self._follower = Follower(concrete, set(map(name_of, binding.spontaneous)))
        driven = self._attempts | self._commands | self._scripted
        self.choices: list[Choice] = [
            *(c for c in self._calls if c.name in driven),
            *binding.inputs,
        ]
        self.rare = set(map(name_of, binding.rare))
        self.now_ms: Any = 0
        self._story = [Line(0, START)]
        self._compare([self._follower.candidates])

    # ---- What a driver may do

    def take(self, choice: Choice, random: Random, *, refusable: bool = False) -> bool:
        """False if it is not possible now. If `refusable`, an attempt is always possible."""
        if isinstance(choice, str):
            self._concrete.look_at(self._follower.state)
            inputs = self._code(self._binding.inputs[choice])
            if inputs:
                self._give(choice, random.choice(inputs))
            return bool(inputs)
        steps = self._follower.sure_steps(choice)
        if choice.name in self._attempts and (steps or refusable):
            self._attempt(choice)
            return True
        if steps:
            self._command(choice, random.choice(steps))
        return bool(steps)

    def follow(self, events: Iterable[Event]) -> None:
        """Takes the steps of a run of the model. Each must be bound as scripted."""
        calls = {(call.name, *map(repr, call.members)): call for call in self._calls}
        for event in events:
            self.wait(event.at_ms - self.now_ms)
            step = Step(event.state, event.outcome, event.tags)
            self._command(calls[event.action, *event.members], step)

    def stride_ms(self, step_ms: int) -> int:
        """To the next moment that is worth a look; 0 if a deadline holds time up."""
        if self._binding.wait is None or not self._follower.can_wait():
            return 0
        timers = self._binding.timers
        return self._follower.stride_ms(step_ms, self._code(timers) if timers else None)

    def wait(self, delay_ms: Any) -> None:
        if delay_ms > 0 and self._binding.wait:
            self.now_ms += delay_ms
            self._begin(TIME_PASSES)
            self._code(self._binding.wait, delay_ms)
            self._compare([self._follower.after_waiting(delay_ms)])

    def fail(self, why: str, cause: Exception | None = None) -> NoReturn:
        raise MismatchError(self._tell(self._story, why)) from cause

    # ---- One step

    def _attempt(self, call: Call) -> None:
        line = self._begin(call)
        done = self._code(self._attempts[call.name], *call.members)
        if not isinstance(done, bool):
            raise ModelError(f"the attempt at {call.name} returned {done!r}, not True or False")
        candidates = self._follower.after([call]) if done else self._follower.refusing(call)
        if not candidates:
            verbs = ("did", "refuses") if done else ("refused", "allows")
            self.fail(f"the code {verbs[0]} {call!r}, which the model {verbs[1]}")
        if not done:
            line.done = f"{call!r} is refused"
            self._coverage.refused[call.name] += 1
        self._compare([candidates])

    def _command(self, call: Call, step: Step) -> None:
        line = self._begin(call)
        if call.name in self._scripted:
            line.steps = [(call, step)]
            self._concrete.look_at(step.state)
            self._code(self._scripted[call.name], step, *call.members)
            self._compare([self._follower.after_scripted(call, step)])
        else:
            self._code(self._commands[call.name], *call.members)
            self._compare([self._follower.after([call])])

    def _give(self, kind: str, given: Input) -> None:
        def call(name: str) -> Call:
            for each in self._concrete.layout.named(name):
                if each.members in ((), given.members):
                    return each
            raise ModelError(f"the input {kind!r} does not give the members for {name}")

        self._begin(kind)
        self._code(given.give)
        paths = ([call(name_of(action)) for action in each] for each in given.explanations)
        self._compare(map(self._follower.after, paths))

    def _begin(self, done: Choice) -> Line:
        self._story.append(Line(float(self.now_ms), done))
        return self._story[-1]

    # ---- The comparison

    def _compare(self, explanations: Iterable[Candidates]) -> None:
        line, numbers = self._story[-1], self._concrete.layout.slot_numbers
        line.seen = seen = dict(self._code(self._binding.read))
        for name in seen.keys() - numbers.keys():
            fields = ", ".join(numbers)
            raise ModelError(f"`read` gives {name!r}, and the model's fields are {fields}")
        wanted = [(numbers[name], value) for name, value in seen.items()]
        offered: list[State] = []
        objection = None
        for candidates in explanations:
            fitting = {}
            for state, history in self._follower.drifted(candidates).items():
                if not all(_is_same(state[slot], value) for slot, value in wanted):
                    offered.append(state)
                elif objected := self._objection(state):
                    objection = objected
                else:
                    fitting[state] = history
            if fitting:
                certain = self._follower.adopt(fitting)
                line.steps = certain.values()
                self._coverage.taken.update(certain.keys())
                return
        self.fail(objection or self._difference(seen, offered))

    def _difference(self, seen: Mapping[str, object], offered: list[State]) -> str:
        numbers = self._concrete.layout.slot_numbers
        if offered and len(seen) > _MOST_FIELDS_SHOWN:  # then only those that differ
            seen = {
                name: value
                for name, value in seen.items()
                if not all(_is_same(state[numbers[name]], value) for state in offered)
            }
        texts = (described({name: state[numbers[name]] for name in seen}) for state in offered)
        allowed = " or ".join(list(dict.fromkeys(texts))[:_MOST_STATES_SHOWN])
        return f"the code has {described(seen)}\nthe model has {allowed or 'no such step'}"

    def _objection(self, state: State) -> str | None:
        if self._binding.check:
            self._concrete.look_at(state)
            try:
                self._caller(self._binding.check)
            except AssertionError as error:
                return str(error) or "an assertion in `check` failed"
        return None

    def _code(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return self._caller(function, *arguments)
        except NotRunError:
            raise
        except MismatchError as error:
            self.fail(str(error))
        except Exception as error:
            self.fail(f"the code raised {error!r}", error)


def _is_same(in_model: object, in_code: object) -> bool:
    return in_model == in_code or (isinstance(in_model, Record) and repr(in_model) == in_code)
