"""What a tick is given, and how a registered command or function is run as one."""

import contextlib
import functools
import inspect
import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from leaseproof.supervisor.attendance import Loop
from leaseproof.supervisor.root import Root

RunTick = Callable[..., object]
"""`f(root, loop_id, ...)`, sync or async. It gets those of `execute`, `signal`, `fencing_token`
and `write` that it has keywords for."""


class StopSignal(threading.Event):
    """Set when the tick must stop: it has timed out, or the supervisor is draining."""

    on_set: Callable[[], None] | None = None

    def set(self) -> None:
        super().set()
        if on_set := self.on_set:
            on_set()


@dataclass(frozen=True)
class Tick:
    root: Root
    loop: Loop
    fencing_token: int
    signal: StopSignal
    write: Callable[[str], None]
    remaining_ms: Callable[[], float]
    kill_after_ms: int

    def run(self, function: RunTick | None) -> object:
        if function is None and self.loop.command:
            self._run_command()
            return None
        function = function or self._registered_function()
        offered = {
            "execute": True,
            "signal": self.signal,
            "fencing_token": self.fencing_token,
            "write": self.write,
        }
        return function(self.root, self.loop.id, **_accepted(function, offered))

    def _registered_function(self) -> RunTick:
        if not self.loop.call:
            raise ValueError("the loop has no command or call, and no run_tick_fn was given")
        if self.loop.folder and self.loop.folder not in sys.path:
            sys.path.append(self.loop.folder)
        function: RunTick = pkgutil.resolve_name(self.loop.call)
        return function

    def _run_command(self) -> None:
        from leaseproof.guardian import Guarded

        env = os.environ | {
            "LEASEPROOF_TOKEN": str(self.fencing_token),
            "LEASEPROOF_LOOP": self.loop.id,
        }
        command = Guarded(
            self.loop.command, self.loop.folder, env, self.remaining_ms, self.kill_after_ms
        )
        self.signal.on_set = command.ask_to_stop
        if self.signal.is_set():
            command.ask_to_stop()
        if code := command.wait():
            raise ChildProcessError(f"{self.loop.command[0]} exited with {code}")


def _accepted(function: RunTick, offered: Mapping[str, object]) -> Mapping[str, object]:
    names = _keywords(function) if inspect.isfunction(function) else _keywords.__wrapped__(function)
    return offered if names is None else {k: v for k, v in offered.items() if k in names}


@functools.lru_cache(maxsize=64)
def _keywords(function: RunTick) -> frozenset[str] | None:
    """None if it takes any."""
    with contextlib.suppress(ValueError):  # a built-in with no signature
        parameters = inspect.signature(function).parameters.values()
        if all(each.kind is not each.VAR_KEYWORD for each in parameters):
            return frozenset(each.name for each in parameters)
    return None
