"""What all throwaway servers share: a folder, ports, and the faults that can befall them."""

import contextlib
import shutil
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal, Self

from leaseproof_proofs.servers.ports import reserved_port
from leaseproof_proofs.servers.process import Process

Data = Literal["kept", "wiped", "restored"]

_LONGEST_START_S = 90
_POLL_S = 0.02
_LOG_TAIL = 2000


class ServerError(Exception):
    """A server did not start. The message ends with its log."""


class Server(ABC):
    """Entering starts it. Leaving ends it, and removes its folder."""

    def __init__(self, *arguments: str, nodes: int = 1) -> None:
        """`arguments` go on the server's command line, and are read again at each start."""
        self.arguments = list(arguments)
        self.nodes = nodes
        self.processes: list[Process] = []
        self._resources = contextlib.ExitStack()

    @property
    def url(self) -> str:
        return self.url_through(self.ports)

    @abstractmethod
    def url_through(self, ports: list[int]) -> str:
        """The URL by way of proxies, one for each node."""

    @abstractmethod
    def _command(self, node: int) -> list[str]: ...

    @abstractmethod
    def _is_ready(self, port: int) -> bool:
        """It may raise `OSError` for "no"."""

    def _create_data(self) -> None:
        """Fill the empty data folder, for a server that does not do so itself."""
        return

    def __enter__(self) -> Self:
        try:
            made = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="leaseproof-"))
            self.folder = Path(made)
            self.data = self.folder / "data"
            self.log = self.folder / "server.log"
            self.data.mkdir(mode=0o700)
            self.ports = [self._reserve_port() for _ in range(self.nodes)]
            self.port = self.ports[0]
            self._resources.callback(self._shut_down)
            self.start("wiped")
        except BaseException:
            self._resources.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def freeze(self) -> None:
        for process in self.processes:
            process.freeze()

    def thaw(self) -> None:
        for process in self.processes:
            process.thaw()

    def frozen(self) -> contextlib.ExitStack:
        """Frozen until the `with` block ends."""
        stack = contextlib.ExitStack()
        stack.callback(self.thaw)
        self.freeze()
        return stack

    def kill(self) -> None:
        for process in self.processes:
            process.kill()
        self.processes = []

    def start(self, data: Data = "kept") -> None:
        """On the same ports, after killing it if it runs. It returns when the server answers."""
        self.kill()
        if data != "kept":
            _empty(self.data)
        if data == "wiped":
            self._create_data()
        elif data == "restored":
            _copy(self.folder / "backup", self.data)
        for node in range(self.nodes):
            self.processes.append(Process(self._command(node), self.log))
        self.wait_until_ready()

    def back_up(self) -> None:
        """Copy its data as a disk snapshot would, for a later `start("restored")`."""
        shutil.rmtree(self.folder / "backup", ignore_errors=True)
        with self.frozen():
            _copy(self.data, self.folder / "backup")

    def wait_until_ready(self) -> None:
        give_up = time.monotonic() + _LONGEST_START_S
        while time.monotonic() < give_up and all(each.is_running() for each in self.processes):
            with contextlib.suppress(OSError):
                if all(map(self._is_ready, self.ports)):
                    return
            time.sleep(_POLL_S)
        log = self.log.read_text(errors="replace")[-_LOG_TAIL:]
        raise ServerError(f"{type(self).__name__} did not start:\n{log}")

    def _reserve_port(self) -> int:
        return self._resources.enter_context(reserved_port())

    def _shut_down(self) -> None:
        self.kill()


def _empty(folder: Path) -> None:
    # The folder itself stays: PostgreSQL finds a killed server's shared memory by its inode.
    for entry in folder.iterdir():
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def _copy(source: Path, target: Path) -> None:
    # Unlike shutil, cp keeps owners, and skips the holes in etcd's preallocated logs.
    subprocess.run(["cp", "-a", f"{source}/.", str(target)], check=True, capture_output=True)
