"""The loops under a root: one small JSON file each, changed under the store's lock."""

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from leaseproof.errors import RedactedError
from leaseproof.supervisor.attendance import Loop
from leaseproof.supervisor.records import parse_loop, valid_loop
from leaseproof.supervisor.root import (
    Root,
    folder_name,
    loop_folder,
    read_text,
    replace_text,
    sync_folders,
    while_locked,
)
from leaseproof.supervisor.stamps import loop_executor_heartbeat_path
from leaseproof.timing.heartbeat import whole_ms

FORMAT_VERSION = 1
_FILE = "loop.json"
_LARGEST_FILE = 1024 * 1024


class LoopRegistryError(RedactedError, ValueError):
    """A loop is missing, exists already, or has a file that cannot be read."""


class UnreadableLoop(NamedTuple):
    """Stands in `list_loops` for a loop whose file cannot be read."""

    id: str
    error: str


def add_loop(
    root: Root,
    loop_id: str,
    *,
    command: Sequence[str] = (),
    call: str | None = None,
    tick_ms: int | None = None,
    auto_tick: bool = True,
    status: str = "active",
) -> Loop:
    """Register a loop under `root`. Raises `LoopRegistryError` if the id is taken.

    Give a `command` as a list of words, or a `call` such as `"package.module:function"`. With
    neither, the supervisor needs a `run_tick_fn`. `tick_ms` is the loop's period for
    `loop_attendance`, and is no schedule.
    """
    if isinstance(command, str) or any(not isinstance(w, str) or "\0" in w for w in command):
        raise LoopRegistryError('a command is a list of words, such as ["sh", "-c", "..."]')
    if call is not None and (command or not re.fullmatch(r"[\w.]+:[\w.]+", call)):
        raise LoopRegistryError('give either a command, or a call like "package.module:function"')
    folder = str(Path.cwd()) if command or call else None
    period_ms = None if tick_ms is None else whole_ms("tick_ms", tick_ms)
    loop = _valid(Loop(loop_id, status, auto_tick, period_ms, tuple(command), call, folder))
    path = loop_folder(root, loop_id) / _FILE  # a bad id is refused before anything is made

    def add(_: object) -> Loop:
        if path.exists():
            raise LoopRegistryError(f"the loop {loop_id!r} exists already; remove it first")
        # A stamp from a removed loop of the same id would say that this one is attended.
        loop_executor_heartbeat_path(root, loop_id).unlink(missing_ok=True)
        return _write(root, loop)

    return while_locked(root, loop_id, add)


def update_loop(
    root: Root, loop_id: str, *, auto_tick: bool | None = None, status: str | None = None
) -> Loop:
    """Change a loop, and return it. `auto_tick=False` pauses it; a tick that is running goes on."""

    def update(_: object) -> Loop:
        loop = _existing(root, loop_id)
        changed = dataclasses.replace(
            loop,
            auto_tick=loop.auto_tick if auto_tick is None else auto_tick,
            status=loop.status if status is None else status,
        )
        return _write(root, _valid(changed))

    _existing(root, loop_id)  # before the store is opened, so that a wrong root is not made
    return while_locked(root, loop_id, update)


def remove_loop(root: Root, loop_id: str) -> None:
    """Delete a loop and its stamp. Raises `LoopRegistryError` if there is no such loop.

    Its token counter stays, so that tokens still grow if the id is used again.
    """
    folder = loop_folder(root, loop_id)
    if not (folder / _FILE).exists():
        raise _missing(root, loop_id)

    def remove(_: object) -> None:
        (folder / _FILE).unlink(missing_ok=True)
        loop_executor_heartbeat_path(root, loop_id).unlink(missing_ok=True)
        sync_folders(folder)
        with contextlib.suppress(OSError):  # the user's own files stay
            folder.rmdir()

    while_locked(root, loop_id, remove)


def read_loop(root: Root, loop_id: str) -> Loop | None:
    """The loop with this id, or None. Raises `LoopRegistryError` if its file cannot be read."""
    return _read(loop_folder(root, loop_id))


def list_loops(root: Root) -> list[Loop | UnreadableLoop]:
    """Every loop under `root`, in order of id. A bad file is listed as an `UnreadableLoop`."""
    folder = Path(root, "loops")
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except FileNotFoundError:
        return []
    loops: list[Loop | UnreadableLoop] = []
    for name in names:
        try:
            if loop := _read(folder / name):
                loops.append(loop)
        except LoopRegistryError as error:
            loops.append(UnreadableLoop(unquote(name), str(error)))
    return sorted(loops, key=lambda loop: loop.id)


def _read(folder: Path) -> Loop | None:
    path = folder / _FILE
    try:
        loop = _parse(json.loads(read_text(path, _LARGEST_FILE)))
        if folder_name(loop.id) != folder.name:
            raise ValueError(f"the id {loop.id!r} belongs in the folder {folder_name(loop.id)}")
    except FileNotFoundError, NotADirectoryError:
        return None
    except (OSError, ValueError, RecursionError) as error:
        raise LoopRegistryError(f"cannot read {path}: {error}") from error
    return loop


def _parse(record: Any) -> Loop:
    match record:
        case {"format": version} if version != FORMAT_VERSION:
            raise ValueError(f"it has format {version!r}; upgrade leaseproof")
        case {"id": str(), "status": str(), "policy": dict()}:
            loop = parse_loop(record)
        case _:
            raise ValueError("it needs an id, a status and a policy")
    match record.get("command", []), record.get("call"), record.get("folder"):
        case list(command), (str() | None) as call, (str() | None) as folder:
            return dataclasses.replace(
                loop, command=tuple(map(str, command)), call=call, folder=folder
            )
    raise ValueError("its command must be a list, and its call and folder must be text")


def _write(root: Root, loop: Loop) -> Loop:
    record = {
        "format": FORMAT_VERSION,
        "id": loop.id,
        "status": loop.status,
        "policy": {"autoTick": loop.auto_tick, "tickMs": loop.tick_ms},
        "command": loop.command,
        "call": loop.call,
        "folder": loop.folder,
    }
    text = json.dumps(record, indent=2) + "\n"
    if len(text) > _LARGEST_FILE:
        raise LoopRegistryError("the loop's command is larger than the limit of 1 MiB")
    replace_text(loop_folder(root, loop.id) / _FILE, text, durable=True)
    return loop


def _existing(root: Root, loop_id: str) -> Loop:
    if loop := read_loop(root, loop_id):
        return loop
    raise _missing(root, loop_id)


def _missing(root: Root, loop_id: str) -> LoopRegistryError:
    return LoopRegistryError(f"there is no loop {loop_id!r} under {os.fspath(root)}")


def _valid(loop: Loop) -> Loop:
    try:
        return valid_loop(loop)
    except ValueError as error:
        raise LoopRegistryError(str(error)) from None
