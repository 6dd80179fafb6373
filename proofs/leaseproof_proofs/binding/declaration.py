"""What a binding says about the code: how to take each action, pass time and read its state."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from leaseproof_model import ModelError, Record
from leaseproof_model.semantics.layout import Layout

Action = Callable[..., Any] | str
"""One of the model's `@action` methods, such as `model.acquire`, or its name."""


class Input(NamedTuple):
    """Something to do to the code, such as firing a timer. The code decides what comes of it."""

    give: Callable[[], object]
    explanations: Sequence[Sequence[Action]]
    """Each lists the actions that the code may take in answer. The first that fits is believed."""
    members: tuple[Record, ...] = ()
    """For those of the actions that have parameters."""


@dataclass(frozen=True, kw_only=True)
class Binding:
    """One fresh instance of the code. Each action goes in exactly one of the first four, unless it
    explains an input. Any of the functions may be async.
    """

    attempts: Mapping[Action, Callable[..., bool | Awaitable[bool]]] = field(default_factory=dict)
    """Called in any state, with the action's members. True if the code did it and False if it
    refused, which it must do exactly when the model does."""
    commands: Mapping[Action, Callable[..., object]] = field(default_factory=dict)
    """Called only when the model allows it, so the code need not refuse."""
    scripted: Mapping[Action, Callable[..., object]] = field(default_factory=dict)
    """Commands whose outcome the model chooses. Called with the model's step, whose `tags` say what
    is to happen, and then the members. The model's fields read as they are after the step."""
    spontaneous: Collection[Action] = ()
    """What the code does by itself, such as an expiry. `read` shows whether it has."""
    inputs: Mapping[str, Callable[[], list[Input]]] = field(default_factory=dict)
    """For each kind of input, under any name, those that can be given now."""
    read: Callable[[], Mapping[str, object] | Awaitable[Mapping[str, object]]]
    """The code's state, under the names of any of the model's fields: "holder", "a.phase".
    A member may be given by its name."""
    check: Callable[[], object] | None = None
    """Called after each `read`, to assert more about the code and the model's fields."""
    wait: Callable[[int], object] | None = None
    """Lets that many milliseconds pass. Only a model with no clocks can do without it."""
    timers: Callable[[], Iterable[int]] | None = None
    """In how many milliseconds each of the code's timers is due. Time then stops at those and at
    the model's deadlines, and not at every timing."""
    rare: Collection[Action] = ()
    """Actions and inputs to choose seldom, such as a crash, which would keep runs shallow."""
    close: Callable[[], object] | None = None
    """Called at the end of each run."""


def name_of(action: Action) -> str:
    return action if isinstance(action, str) else getattr(action, "__name__", repr(action))


def require_complete(layout: Layout, binding: Binding) -> None:
    parts = binding.attempts, binding.commands, binding.scripted, binding.spontaneous
    bound = Counter(name_of(action) for part in parts for action in part)
    actions = dict.fromkeys(call.name for call in layout.calls("action"))
    for name in bound.keys() - actions:
        markings = (getattr(vars(x).get(name), "marking", None) for x in type(layout.model).__mro__)
        if not any(each and each.role == "action" for each in markings):  # `when` can leave it out
            raise ModelError(f"{name} is bound, but is not an action of the model")
    for name in actions:
        if bound[name] > 1 or not (bound[name] or binding.inputs):
            raise ModelError(
                f"put {name} in exactly one of attempts, commands, scripted and spontaneous"
            )
    if binding.wait is None and any(slot.kind == "clock" for slot in layout.slots):
        raise ModelError("the model has clocks, so the binding needs `wait`")
