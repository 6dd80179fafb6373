"""What every store offers, in terms of the one thing that each must supply: `submit`."""

from abc import ABC, abstractmethod
from concurrent.futures import Future
from typing import Any, Self

from leaseproof.errors import StoreError
from leaseproof.lease.hold import Hold
from leaseproof.lease.requests import (
    Acquire,
    LeaseStatus,
    Read,
    Release,
    Renew,
    Request,
    Revoke,
    Transact,
    Write,
)
from leaseproof.system.host import Host, ThisProcess
from leaseproof.timing.heartbeat import ResolvedHeartbeatTiming

OUTSIDE_A_TRANSACTION = "a guard protects only the transaction that it is in; begin one first"


class LeaseStore(ABC):
    """Where leases are kept. `connect` opens one, and a `with` statement closes it.

    Threads and tasks may share it. To write a store of your own, subclass it and supply `submit`
    and `close`.
    """

    host: Host = ThisProcess()
    """The clock, timers and threads that its holds use. Tests put virtual time here."""
    is_remote = False
    """Whether other hosts share it. It then keeps stamps, and runs no code of ours."""
    slack_ms: float = 0
    """How late it may be in ending a lease."""

    @abstractmethod
    def submit[T](self, request: Request[T]) -> Future[T]:
        """Send a request without blocking or raising. Cancelling the future may withdraw it."""

    @abstractmethod
    def close(self) -> None:
        """Refuse further requests. Leases that are still held are lost at their deadlines."""

    def hold(
        self,
        name: str,
        timing: ResolvedHeartbeatTiming,
        *,
        wait_ms: float = 0,
        max_hold_ms: int | None = None,
    ) -> Hold:
        """Acquire the lease, renew it while the block runs, and release it afterwards.

        Raises `LeaseHeldError` if it is still held after `wait_ms` (`math.inf`: wait for ever).
        After `max_hold_ms`, renewal ends and the work is told to stop.
        """
        return Hold(self, name, timing, wait_ms, max_hold_ms)

    def acquire(self, name: str, lease_id: str, lease_ms: int) -> int:
        """Ask once for the lease, with no renewal, and return its token.

        Raises `LeaseHeldError` if it is held. Use a new `lease_id` for each hold.
        """
        return self._ask(Acquire(name, lease_id, lease_ms))

    def renew(self, name: str, lease_id: str, token: int, lease_ms: int) -> None:
        """Make the lease last `lease_ms` from now. If it is gone, raise
        `ExecutionOwnershipError`."""
        self._ask(Renew(name, lease_id, token, lease_ms))

    def release(self, name: str, lease_id: str) -> bool:
        """Free the lease if `lease_id` holds it. Returns whether it did."""
        return self._ask(Release(name, lease_id))

    def write(self, name: str, token: int, value: str) -> None:
        """Store a value beside the lease. A stale `token` raises `ExecutionOwnershipError`."""
        self._ask(Write(name, token, value))

    def guard(self, connection: Any, name: str, token: int) -> None:
        """Fence the transaction that is open on the user's own connection to this database.

        Unless `token` is live, it fails the transaction and raises `ExecutionOwnershipError`.
        Otherwise no later token is granted until the transaction has ended.
        """
        raise TypeError("guard is for PostgreSQL and SQLite; Redis and etcd have transact")

    async def guard_async(self, connection: Any, name: str, token: int) -> None:
        """`guard`, for a psycopg `AsyncConnection`."""
        raise TypeError("guard_async is for PostgreSQL")

    def transact(self, name: str, token: int, operations: Any) -> Any:
        """Make the user's own Redis or etcd writes in one step, unless `token` is not live."""
        return self._ask(self.transaction(name, token, operations))

    def transaction(self, name: str, token: int, operations: Any) -> Transact:
        """The request that `transact` sends. A store that has `transact` supplies this."""
        raise TypeError("transact is for Redis and etcd; PostgreSQL and SQLite have guard")

    def read(self, name: str) -> LeaseStatus:
        """The name's holder, token and value. A name that was never acquired has token 0."""
        return self._ask(Read(name))

    def revoke(self, name: str, token: int) -> bool:
        """End the live lease with this token, and return whether there was one.

        Its holder can then neither renew nor write. No rival gets in before it would have expired.
        """
        return self._ask(Revoke(name, token))

    def holders(self) -> dict[str, LeaseStatus]:
        """The status of each name that is taken, in order of name."""
        raise StoreError("this store cannot list its leases")

    def _ask[T](self, request: Request[T]) -> T:
        return self.host.drive(lambda: self.submit(request))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def answer(future: Future[Any], reply: object) -> None:
    if isinstance(reply, Exception):
        future.set_exception(reply)
    else:
        future.set_result(reply)
