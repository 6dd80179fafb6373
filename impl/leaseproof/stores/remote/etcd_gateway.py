"""A connection to one etcd member's JSON gateway. It never reconnects unasked, since the epoch
is checked once a connection.
"""

import contextlib
import http.client
import itertools
import json
import ssl
from collections.abc import Iterator
from typing import Any
from urllib.parse import SplitResult, urlsplit

from leaseproof.errors import StoreError
from leaseproof.stores.remote.address import Address

_DEFAULT_PORT = 2379
_TLS_OPTIONS = ("cacert", "cert", "key")
_INVALID_ARGUMENT, _UNAUTHENTICATED = 3, 16
# Shared, so that the connection which replaces a stalled one begins with another member.
_ROTATIONS: dict[str, Iterator[SplitResult]] = {}


class RefusedError(StoreError):
    """etcd found the request itself at fault."""


class Gateway:
    def __init__(self, address: Address) -> None:
        members = [urlsplit(f"//{host}") for host in address.hosts.split(",")]
        uses_tls = address.scheme != "etcd"
        if address.path.strip("/") or not all(member.hostname for member in members):
            raise ValueError("an etcd URL lists members, as in etcd://one:2379,two:2379,three:2379")
        if address.options.keys() - set(_TLS_OPTIONS if uses_tls else ()):
            raise ValueError(
                "an etcd URL takes the options namespace and max_lease, and etcds:// also "
                + ", ".join(_TLS_OPTIONS)
            )
        self.member_count = len(members)
        self._members = _ROTATIONS.setdefault(address.hosts, itertools.cycle(members))
        self._address = address
        self._tls = _tls_context(address.options) if uses_tls else None
        self._connection: http.client.HTTPConnection | None = None

    def connect(self, timeout_s: float) -> None:
        """To the next member that answers, so that a failing one is left behind."""
        for _ in range(self.member_count - 1):
            with contextlib.suppress(OSError, http.client.HTTPException):
                self._connect_next(timeout_s / self.member_count)
                return
        self._connect_next(timeout_s)

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def fileno(self) -> int:
        return self._line().sock.fileno()

    def call(self, method: str, request: object, timeout_s: float, is_retry: bool = False) -> Any:
        connection = self._line()
        connection.sock.settimeout(timeout_s)
        connection.request("POST", f"/v3/{method}", json.dumps(request).encode(), self._headers)
        response = connection.getresponse()
        body = response.read()
        if response.will_close:
            self.disconnect()
            raise StoreError("the server does not keep connections open; is it etcd 3.4 or later?")
        if "json" not in response.getheader("Content-Type", ""):
            raise StoreError(f"it answers with HTTP {response.status}: {body[:200]!r}")
        reply = json.loads(body)
        if reply.get("code") == _UNAUTHENTICATED and not is_retry:  # the token has expired
            self._log_in(timeout_s)
            return self.call(method, request, timeout_s, is_retry=True)
        if response.status != http.client.OK:
            kind = RefusedError if reply.get("code") == _INVALID_ARGUMENT else StoreError
            raise kind(reply.get("message") or f"HTTP {response.status}")
        return reply

    def _line(self) -> http.client.HTTPConnection:
        if not self._connection:
            raise StoreError("the connection has ended")
        return self._connection

    def _connect_next(self, timeout_s: float) -> None:
        self.disconnect()
        member = next(self._members)
        place = member.hostname or "", member.port or _DEFAULT_PORT
        if self._tls:
            self._connection = http.client.HTTPSConnection(
                *place, timeout=timeout_s, context=self._tls
            )
        else:
            self._connection = http.client.HTTPConnection(*place, timeout=timeout_s)
        self._connection.connect()
        self._log_in(timeout_s)
        self.call("maintenance/status", {}, timeout_s)  # a frozen member still accepts connections

    def _log_in(self, timeout_s: float) -> None:
        self._headers = {"Content-Type": "application/json"}
        if self._address.user:
            login = {"name": self._address.user, "password": self._address.password or ""}
            reply = self.call("auth/authenticate", login, timeout_s, is_retry=True)
            self._headers["Authorization"] = reply["token"]


def _tls_context(options: dict[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.get("cacert"))
        if "cert" in options:
            context.load_cert_chain(options["cert"], options.get("key"))
    except OSError as error:
        raise ValueError(f"cannot load the URL's cacert, cert or key: {error}") from None
    return context
