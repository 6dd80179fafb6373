"""What lies where under a supervisor's root folder."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from leaseproof.errors import StoreError
from leaseproof.lease.requests import LeaseStatus, WhileLocked, valid_text
from leaseproof.passwords import refuse_password
from leaseproof.stores.base import LeaseStore
lazy from leaseproof.stores.sqlite import SqliteStore

Root = str | os.PathLike[str]

_LONGEST_ID_BYTES = 512
_LONGEST_FOLDER = 200
# Capitals too, since some file systems cannot tell them from small letters.
_UNSAFE = re.compile(r"^\.|\.\Z|[^a-z0-9_.-]")


def lease_name(loop_id: str) -> str:
    return f"loop:{loop_id}"


def folder_name(loop_id: str) -> str:
    """Distinct for distinct ids, and never a way out of the root."""
    refuse_password("a loop's id", valid_text("a loop's id", loop_id, 1, _LONGEST_ID_BYTES))
    name = _UNSAFE.sub(lambda unsafe: "%" + unsafe[0].encode().hex("%"), loop_id)
    if len(name) <= _LONGEST_FOLDER:
        return name
    return f"{name[:100]}~{hashlib.sha256(loop_id.encode()).hexdigest()}"


def loop_folder(root: Root, loop_id: str) -> Path:
    return Path(refuse_password("the root", root), "loops", folder_name(loop_id))


def open_store(root: Root) -> LeaseStore:
    refuse_password("the root", root)
    try:
        Path(root).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"cannot use the folder {os.fspath(root)}: {error.strerror}") from error
    return SqliteStore(Path(root, "leases.db").absolute())


def while_locked[T](root: Root, loop_id: str, act: Callable[[LeaseStatus], T]) -> T:
    """Runs `act` while no other request to the root's store can run."""
    with open_store(root) as store:
        return store.submit(WhileLocked(lease_name(loop_id), act)).result()


def read_text(path: Path, most: int) -> str:
    with path.open("rb", buffering=0) as stream:
        content = stream.read(min(most, os.fstat(stream.fileno()).st_size) + 1)
    if len(content) > most:
        raise ValueError(f"it is larger than the limit of {most} bytes")
    return content.decode("utf-8-sig")


def replace_text(path: Path, text: str, *, durable: bool) -> None:
    """Readers see the old text or the new. Call it under the store's lock: the draft is shared."""
    draft = path.with_suffix(".draft")
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("wb") as stream:
        stream.write(text.encode())
        if durable:
            stream.flush()
            os.fsync(stream.fileno())
    draft.replace(path)
    if durable:
        sync_folders(path.parent, path.parent.parent, path.parent.parent.parent)


def sync_folders(*folders: Path) -> None:
    for folder in folders if os.name == "posix" else ():
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
