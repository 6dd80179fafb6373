"""etcd, as one node or as a cluster: `Etcd(nodes=3)`."""

import contextlib
import functools
import http.client
import json
from typing import Any

from leaseproof_proofs.servers.ports import LOOPBACK
from leaseproof_proofs.servers.process import Process
from leaseproof_proofs.servers.programs import find_program
from leaseproof_proofs.servers.server import Server


class Etcd(Server):
    def url_through(self, ports: list[int]) -> str:
        return "etcd://" + ",".join(f"{LOOPBACK}:{port}" for port in ports)

    def leader(self) -> Process | None:
        """The node that says that it leads, if one does."""
        for port, process in zip(self.ports, self.processes, strict=True):
            with contextlib.suppress(OSError):
                status = _post(port, "/v3/maintenance/status", {})
                if "leader" in status and status["leader"] == status["header"]["member_id"]:
                    return process
        return None

    @functools.cached_property
    def _peers(self) -> list[str]:
        return [f"http://{LOOPBACK}:{self._reserve_port()}" for _ in self.ports]

    def _command(self, node: int) -> list[str]:
        clients = f"http://{LOOPBACK}:{self.ports[node]}"
        cluster = ",".join(f"node{n}={peer}" for n, peer in enumerate(self._peers))
        return [
            find_program("etcd", package="etcd-server"),
            f"--name=node{node}",
            f"--data-dir={self.data / f'node{node}'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={self._peers[node]}",
            f"--initial-advertise-peer-urls={self._peers[node]}",
            f"--initial-cluster={cluster}",
            *self.arguments,
        ]

    def _is_ready(self, port: int) -> bool:
        return "header" in _post(port, "/v3/kv/range", {"key": "AA=="})


def _post(port: int, path: str, body: dict[str, str]) -> Any:
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=1)) as connection:
        try:
            connection.request("POST", path, json.dumps(body))
            return json.load(connection.getresponse())
        except (http.client.HTTPException, ValueError) as error:
            raise ConnectionError(f"etcd gave no usable reply: {error}") from error
