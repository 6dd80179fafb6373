"""What a user says about their code: how to take each action, pass time and read its state."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

Action = Callable[..., Any]
"""One of the model's `@action` methods, such as `model.acquire`."""


@dataclass(frozen=True, kw_only=True)
class Binding:
    """One fresh instance of the code. Each action goes in exactly one of the first three.

    Any of the functions may be async.
    """

    attempts: Mapping[Action, Callable[..., bool | Awaitable[bool]]] = field(default_factory=dict)
    """Called in any state, with the action's members. True if the code did it and False if it
    refused, which it must do exactly when the model does."""
    commands: Mapping[Action, Callable[..., object]] = field(default_factory=dict)
    """Called only when the model allows it, so the code need not refuse."""
    spontaneous: Collection[Action] = ()
    """What the code does by itself, such as an expiry. `read` shows whether it has."""
    read: Callable[[], Mapping[str, object] | Awaitable[Mapping[str, object]]]
    """The code's state, under the names of any of the model's fields: "holder", "a.phase".
    A member may be given by its name."""
    wait: Callable[[int], object] | None = None
    """Lets that many milliseconds pass. Only a model with no clocks can do without it."""
    close: Callable[[], object] | None = None
    """Called at the end of each run."""
