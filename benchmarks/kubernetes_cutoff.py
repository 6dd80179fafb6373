"""Cuts a real leader off from a real API server, and times its exit and its successor.

    python benchmarks/kubernetes_cutoff.py [SCENARIO ...]

It needs etcd, openssl, kube-apiserver, kube-controller-manager and kube-scheduler on the PATH
(conda-forge has `kubernetes-server`), and runs them on loopback. The follower polls ten times a
second, which picks out the worst of the phases that it can have.
"""

import contextlib
import http.client
import http.server
import secrets
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from leaseproof_proofs.servers import Etcd
from leaseproof_proofs.servers.ports import LOOPBACK, reserved_port
from leaseproof_proofs.servers.process import Process
from leaseproof_proofs.servers.programs import find_program

TOKEN = secrets.token_hex()
PATIENCE_S = 180
Fault = Literal["none", "lose a reply", "cut after a reply", "cut"]


class Scenario(NamedTuple):
    program: str
    fault: Fault
    timing: tuple[str, str, str] = ("15s", "10s", "2s")


SCENARIOS = {
    "black-hole": Scenario("kube-controller-manager", "cut after a reply"),
    "lost-reply": Scenario("kube-controller-manager", "lose a reply"),
    "short-period": Scenario(
        "kube-controller-manager", "cut after a reply", ("15s", "10s", "200ms")
    ),
    "9/8/4": Scenario("kube-controller-manager", "cut after a reply", ("9s", "8s", "4s")),
    "scheduler": Scenario("kube-scheduler", "cut after a reply"),
}


class Proxy(http.server.ThreadingHTTPServer):
    """Passes on all requests but watches, which no election needs."""

    def __init__(self, api_port: int, folder: Path) -> None:
        super().__init__((LOOPBACK, 0), Relay)
        self.api_port, self.folder = api_port, folder
        self.fault: Fault = "none"
        self.confirmed: list[float] = []
        self.closing = threading.Event()

    def handle_error(self, *_: object) -> None:
        """A pod may hang up at any time."""


class Relay(http.server.BaseHTTPRequestHandler):
    server: Proxy

    def relay(self) -> None:
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if proxy.fault == "cut" or "watch=true" in self.path:
            proxy.closing.wait()
            return
        headers = {name: self.headers.get(name, "*/*") for name in ("Accept", "Content-Type")}
        reply, content = ask(proxy.api_port, proxy.folder, self.command, self.path, body, headers)
        if self.command != "GET" and "/leases" in self.path and reply.status < 300:
            if proxy.fault == "lose a reply":
                proxy.fault = "cut after a reply"
                proxy.closing.wait()
                return
            proxy.confirmed.append(time.monotonic())
            # Late in a second, so that a short period's last renewal looks like earlier ones.
            is_short = len(proxy.confirmed) > 1 and proxy.confirmed[-1] - proxy.confirmed[-2] < 1
            if proxy.fault == "cut after a reply" and not (is_short and time.time() % 1 < 0.75):
                proxy.fault = "cut"
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.getheader("Content-Type", ""))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST = relay

    def log_message(self, *_: object) -> None:
        pass


def ask(
    port: int, folder: Path, method: str, path: str, body: bytes, headers: dict[str, str]
) -> tuple[http.client.HTTPResponse, bytes]:
    trust = ssl.create_default_context(cafile=folder / "apiserver.crt")
    with contextlib.closing(http.client.HTTPSConnection(LOOPBACK, port, context=trust)) as api:
        api.request(method, path, body, {**headers, "Authorization": f"Bearer {TOKEN}"})
        reply = api.getresponse()
        return reply, reply.read()


@contextlib.contextmanager
def running(log: Path, program: str, *flags: str) -> Iterator[Process]:
    process = Process([find_program(program, package="kubernetes-server"), *flags], log)
    try:
        yield process
    finally:
        process.kill()


def waiting(what: str) -> Iterator[None]:
    give_up = time.monotonic() + PATIENCE_S
    while time.monotonic() < give_up:
        yield
        time.sleep(0.02)
    raise TimeoutError(f"waited {PATIENCE_S} s for {what}")


@contextlib.contextmanager
def api_server() -> Iterator[tuple[int, Path]]:
    with Etcd() as etcd, reserved_port() as port:
        folder, key = etcd.folder, etcd.folder / "accounts.key"
        subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        (folder / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
        with running(
            folder / "api.log",
            "kube-apiserver",
            f"--etcd-servers=http://{LOOPBACK}:{etcd.port}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={port}",
            "--endpoint-reconciler-type=none",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder / 'tokens.csv'}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer=https://{LOOPBACK}",
        ):
            for _ in waiting("the API server"):
                with contextlib.suppress(OSError):
                    if ask(port, folder, "GET", "/readyz", b"", {})[0].status == 200:
                        break
            yield port, folder


@contextlib.contextmanager
def pod(
    api: tuple[int, Path], program: str, lease: str, timing: tuple[str, str, str]
) -> Iterator[tuple[Proxy, Process]]:
    proxy = Proxy(*api)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    flags = [
        f"--master=http://{LOOPBACK}:{proxy.server_port}",
        "--secure-port=0",
        f"--leader-elect-resource-name={lease}",
        f"--leader-elect-lease-duration={timing[0]}",
        f"--leader-elect-renew-deadline={timing[1]}",
        f"--leader-elect-retry-period={timing[2]}",
    ]
    if program == "kube-scheduler":  # it would wait for its caches before the election
        config = proxy.folder / f"{proxy.server_port}.yaml"
        config.write_text(
            "apiVersion: kubescheduler.config.k8s.io/v1\n"
            "kind: KubeSchedulerConfiguration\ndelayCacheUntilActive: true\n"
        )
        flags.append(f"--config={config}")
    else:
        flags.append("--controllers=ttl")
    try:
        with running(proxy.folder / f"{proxy.server_port}.log", program, *flags) as process:
            yield proxy, process
    finally:
        proxy.closing.set()
        proxy.shutdown()
        proxy.server_close()


def measure(api: tuple[int, Path], scenario: Scenario) -> tuple[float, float]:
    """When the leader exits and when the follower leads, in seconds after the last reply."""
    lease = f"trial-{secrets.token_hex(4)}"
    with pod(api, scenario.program, lease, scenario.timing) as (old, leader):
        next(_ for _ in waiting("a leader") if old.confirmed)
        with pod(api, scenario.program, lease, (*scenario.timing[:2], "100ms")) as (new, _follower):
            time.sleep(10)  # for the follower to start
            old.fault = scenario.fault
            next(_ for _ in waiting("the leader's exit") if not leader.is_running())
            exited = time.monotonic()
            next(_ for _ in waiting("a successor") if new.confirmed)
            return exited - old.confirmed[-1], new.confirmed[0] - old.confirmed[-1]


if __name__ == "__main__":
    with api_server() as server:
        for name in sys.argv[1:] or SCENARIOS:
            exits, leads = measure(server, SCENARIOS[name])
            print(f"{name}: the leader exits at {exits:.1f} s, the follower leads at {leads:.1f} s")
