"""What a remote store keeps on its server, in format 1."""

from msgspec import Struct, json

from leaseproof.errors import UnsafeStoreError

FORMAT_VERSION = 1


class Record(Struct, array_like=True, frozen=True, gc=False):
    """One name, as a JSON array. Its times run from when the server began its span."""

    epoch: int = 0
    token: int = 0
    lease_id: str | None = None
    lease_ms: float = 0
    granted_ms: float | None = None
    """None until the first renewal: the grant began the span."""
    keep_ms: int = 0
    kept_for: str | None = None
    breakable: bool = False
    stamp: str | None = None

    @classmethod
    def parse(cls, text: str) -> Record:
        return json.decode(text, type=cls) if text else cls()

    def text(self) -> str:
        return json.encode(self).decode()

    def is_same_grant(self, other: Record) -> bool:
        return self.token == other.token and self.lease_id == other.lease_id


class Marker(Struct):
    """Names the epoch: a stretch of time in which the server has kept all that it confirmed."""

    epoch: int
    server: str
    max_lease_ms: int
    has_a_past: bool
    """Whoever began the epoch knew of an earlier one."""
    began_ms: float = 0
    """On the wall clock of whoever began it, for a server with no clock."""
    aged_ms: float = 0
    """How old the epoch was, at least, when this was written."""
    first_token: int | None = None
    """Set if the store was declared new."""
    format: int = FORMAT_VERSION

    @classmethod
    def parse(cls, text: str) -> Marker | None:
        if not text:
            return None
        fields = json.decode(text, type=dict)
        if (version := fields.get("format")) != FORMAT_VERSION:
            raise UnsafeStoreError(
                f"the store has format {version} and this leaseproof reads {FORMAT_VERSION}; "
                "upgrade leaseproof"
            )
        return json.decode(text, type=cls)

    def text(self) -> str:
        return json.encode(self).decode()
