"""Redis, or Valkey."""

from leaseproof_proofs.servers.ports import LOOPBACK, exchange
from leaseproof_proofs.servers.programs import find_program
from leaseproof_proofs.servers.server import Server


class Redis(Server):
    """Its data survives a kill, unless the extra arguments are `"--appendonly", "no"`."""

    def url_through(self, ports: list[int]) -> str:
        return f"redis://{LOOPBACK}:{ports[0]}/0"

    def _command(self, node: int) -> list[str]:
        return [
            find_program("redis-server", "valkey-server", package="redis-server"),
            *("--bind", LOOPBACK, "--port", str(self.port), "--dir", str(self.data)),
            *("--save", "", "--appendonly", "yes"),
            *self.arguments,
        ]

    def _is_ready(self, port: int) -> bool:
        return exchange(port, b"PING\r\n").startswith((b"+PONG", b"-NOAUTH"))
