"""PostgreSQL, and PgBouncer in transaction mode in front of it."""

import os
import signal
import struct
import subprocess
from pathlib import Path

from leaseproof_proofs.servers.ports import LOOPBACK, exchange
from leaseproof_proofs.servers.programs import find_program, unprivileged
from leaseproof_proofs.servers.server import Server, ServerError

_USER = _DATABASE = "postgres"
_PROTOCOL_3 = 3 << 16
_SHUTDOWN_S = 5


class _SpeaksPostgres(Server):
    def url_through(self, ports: list[int]) -> str:
        return f"postgresql://{_USER}@{LOOPBACK}:{ports[0]}/{_DATABASE}"

    def _is_ready(self, port: int) -> bool:
        login = f"user\0{_USER}\0database\0{_DATABASE}\0\0".encode()
        reply = exchange(port, struct.pack("!II", len(login) + 8, _PROTOCOL_3) + login)
        return reply.startswith(b"R")  # while it starts up, the reply is an error


class Postgres(_SpeaksPostgres):
    """Extra arguments are those of `postgres`, such as `"-c", "fsync=off"`."""

    def __init__(self, *arguments: str, programs: Path | None = None, nodes: int = 1) -> None:
        """`programs` is the folder of another installation than the system's."""
        super().__init__(*arguments, nodes=nodes)
        self._programs = programs

    def _create_data(self) -> None:
        options = ["--auth=trust", f"--username={_USER}", "--encoding=UTF8", "--no-sync"]
        made = subprocess.run(
            [*self._program("initdb"), *options, "--wal-segsize=1", str(self.data)],
            cwd=self.folder,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            capture_output=True,
            text=True,
        )
        if made.returncode:
            raise ServerError(f"initdb failed:\n{made.stderr}")

    def _command(self, node: int) -> list[str]:
        settings = {
            "listen_addresses": LOOPBACK,
            "port": self.port,
            "unix_socket_directories": "",
            "shared_buffers": "16MB",
            "dynamic_shared_memory_type": "mmap",  # a killed server leaves nothing in /dev/shm
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        return [*self._program("postgres"), "-D", str(self.data), *options, *self.arguments]

    def _program(self, name: str) -> list[str]:
        versions = Path("/usr/lib/postgresql").glob("*/bin")
        newest_first = sorted(versions, key=lambda each: each.parent.name.zfill(4), reverse=True)
        name = str(self._programs / name) if self._programs else name
        program = find_program(name, package="postgresql", also_in=newest_first)
        unprivileged(self.folder)
        return [*unprivileged(self.data), program]

    def _shut_down(self) -> None:
        self.thaw()
        for process in self.processes:
            process.send(signal.SIGQUIT)  # unlike a kill, this frees its shared memory
            process.wait(_SHUTDOWN_S)
        self.kill()


class PgBouncer(_SpeaksPostgres):
    def __init__(self, postgres: Postgres, *settings: str) -> None:
        """`settings` are lines for its `[pgbouncer]` section, such as `"default_pool_size = 2"`."""
        super().__init__(*settings)
        self._postgres = postgres

    def _command(self, node: int) -> list[str]:
        program = find_program("pgbouncer", package="pgbouncer", also_in=[Path("/usr/sbin")])
        lines = [
            "[databases]",
            f"* = host={LOOPBACK} port={self._postgres.port} user={_USER}",
            "[pgbouncer]",
            f"listen_addr = {LOOPBACK}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            "server_login_retry = 1",
            *self.arguments,
        ]
        file = self.folder / "pgbouncer.ini"
        file.write_text("\n".join(lines) + "\n")
        file.chmod(0o644)
        return [*unprivileged(self.folder), program, str(file)]
