"""Throwaway servers on loopback, for tests and for `leaseproof torture`."""

from leaseproof_proofs.servers.etcd import Etcd
from leaseproof_proofs.servers.postgres import PgBouncer, Postgres
from leaseproof_proofs.servers.programs import MissingProgramError
from leaseproof_proofs.servers.redis import Redis
from leaseproof_proofs.servers.server import Server, ServerError

SERVERS: dict[str, type[Server]] = {
    "postgresql": Postgres,
    "pgbouncer": PgBouncer,
    "redis": Redis,
    "etcd": Etcd,
}

__all__ = [
    "SERVERS",
    "Etcd",
    "MissingProgramError",
    "PgBouncer",
    "Postgres",
    "Redis",
    "Server",
    "ServerError",
]
