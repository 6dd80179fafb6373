"""What a hold needs of its store."""

from concurrent.futures import Future
from typing import Any, Protocol

from leaseproof.lease.requests import Request, Transact
from leaseproof.system.host import Host


class Store(Protocol):
    """`LeaseStore` supplies these, and says what each means."""

    host: Host

    def submit[T](self, request: Request[T]) -> Future[T]: ...

    def guard(self, connection: Any, name: str, token: int) -> None: ...

    async def guard_async(self, connection: Any, name: str, token: int) -> None: ...

    def transaction(self, name: str, token: int, operations: Any) -> Transact: ...
