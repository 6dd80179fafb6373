"""What a tick is given, and how a registered command or function is run as one."""

import contextlib
import functools
import importlib
import inspect
import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from leaseproof.supervisor.attendance import Loop
from leaseproof.supervisor.root import Root
lazy from leaseproof.system.guardian import Guarded

RunTick = Callable[..., object]
"""`f(root, loop_id, ...)`, sync or async. It gets those of `execute`, `signal`, `fencing_token`
and `write` that it has keywords for."""

_LOOP_FOLDERS: set[str] = set()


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
    on_command_gone: Callable[[float | None], None] | None = None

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
        try:
            result = function(self.root, self.loop.id, **_accepted(function, offered))
        except SystemExit as exit:  # as from a script's main()
            if exit.code in (0, None):
                return None
            raise RuntimeError(f"the tick exited with {exit.code}") from None
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise TypeError("the tick is a generator, so calling it ran none of its code")
        return result

    def _registered_function(self) -> RunTick:
        call, folder = self.loop.call, self.loop.folder
        if not call:
            raise ValueError("the loop has no command or call, and no run_tick_fn was given")
        if folder:
            _LOOP_FOLDERS.add(folder)
            if folder not in sys.path:
                sys.path.append(folder)
        name = call.partition(":")[0]
        found_in = _imported_from(importlib.import_module(name))
        if found_in != folder and found_in in _LOOP_FOLDERS:
            raise ImportError(
                f"the module {name} is another loop's, from {found_in}, and a process can have "
                "only one of that name; rename one, or run this loop as a command"
            )
        function: RunTick = pkgutil.resolve_name(call)
        return function

    def _run_command(self) -> None:
        env = os.environ | {
            "LEASEPROOF_TOKEN": str(self.fencing_token),
            "LEASEPROOF_LOOP": self.loop.id,
        }
        command = Guarded(
            self.loop.command, self.loop.folder, env, self.remaining_ms, self.kill_after_ms
        )
        self.signal.on_set = command.send
        if self.signal.is_set():
            command.send()
        code = command.wait()
        if self.on_command_gone:
            self.on_command_gone(command.gone_ms)
        if code:
            raise ChildProcessError(f"{self.loop.command[0]} exited with {code}")


def _imported_from(module: ModuleType) -> str | None:
    """The entry of `sys.path` that it was found under."""
    file = getattr(module, "__file__", None)
    depth = module.__name__.count(".") + hasattr(module, "__path__")
    return str(Path(file).parents[depth]) if file and depth < len(Path(file).parents) else None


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
