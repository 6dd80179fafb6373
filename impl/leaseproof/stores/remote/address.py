"""A remote store's URL: leaseproof's own options, and the rest for its driver."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlencode

lazy from leaseproof.timing.file.quantities import BadValueError, duration_ms

DEFAULT_MAX_LEASE_MS = 120_000  # the supervisor's default lease
_URL = re.compile(
    r"(?P<scheme>[^:]+)://(?:(?P<user>[^/?#@:]*)(?::(?P<password>[^/?#@]*))?@)?"
    r"(?P<hosts>[^/?#@&=]*)(?P<path>(?:/[^?#@&=]*)?)(?:\?(?P<query>[^#@]*))?"
)


@dataclass(frozen=True)
class Address:
    scheme: str
    hosts: str
    path: str
    user: str = field(repr=False)
    password: str | None = field(repr=False)
    options: dict[str, str] = field(repr=False)
    """Those that are not leaseproof's own."""
    namespace: str
    max_lease_ms: int
    failover_is_fenced: bool

    @classmethod
    def parse(cls, url: str) -> Address:
        parts = _URL.fullmatch(url.strip())
        # With no @, "user:password" would pass for a host and a port, and be printed as one.
        ports = re.findall(r":([^,]*)", re.sub(r"\[.*?]", "", parts["hosts"])) if parts else []
        # Likewise the rest of password=a&b would pass for an option.
        pairs = (parts["query"] or "").split("&") if parts else []
        is_paired = all("=" in pair for pair in pairs if pair)
        if not (
            parts
            and is_paired
            and all(port.isdecimal() and int(port[:6]) < 2**16 for port in ports)
        ):
            raise ValueError(
                "a store's URL reads SCHEME://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE; "
                "within a part, write @ as %40, / as %2F, ? as %3F, & as %26 and # as %23"
            )
        options = dict(parse_qsl((parts["query"] or "").replace("+", "%2B"), True))
        own = {
            name: options.pop(key).strip()
            for key in list(options)
            if (name := key.strip().lower().replace("-", "_"))
            in ("namespace", "max_lease", "failover")
        }
        if not re.fullmatch(r"[\w.-]{1,100}", own.setdefault("namespace", "default"), re.ASCII):
            raise ValueError("a namespace has 1 to 100 letters, digits, dots, dashes or _")
        if own.get("failover", "fenced").lower() != "fenced":
            raise ValueError("the only value for failover is fenced")
        return cls(
            scheme=parts["scheme"].lower(),
            hosts=parts["hosts"],
            path=parts["path"],
            user=unquote(parts["user"] or ""),
            password=None if parts["password"] is None else unquote(parts["password"]),
            options=options,
            namespace=own["namespace"],
            max_lease_ms=_duration_ms(own.get("max_lease")),
            failover_is_fenced="failover" in own,
        )

    @property
    def label(self) -> str:
        return f"{self.scheme}://{self.hosts}{self.path}"

    def for_driver(self, scheme: str) -> str:
        password = "" if self.password is None else ":" + quote(self.password, safe="")
        login = quote(self.user, safe="") + password
        query = urlencode(self.options, quote_via=quote)
        place = f"{login}{'@' * bool(login)}{self.hosts}{self.path}"
        return f"{scheme}://{place}{'?' * bool(query)}{query}"

    def redacted(self, text: str) -> str:
        secrets = [self.password, *(v for key, v in self.options.items() if "pass" in key.lower())]
        for secret in filter(None, secrets):
            text = text.replace(quote(secret, safe=""), "***").replace(secret, "***")
        return text


def _duration_ms(text: str | None) -> int:
    if text is None:
        return DEFAULT_MAX_LEASE_MS
    try:
        length_ms = duration_ms(text)
    except BadValueError as error:
        raise ValueError(f"max_lease: {error.problem}; {error.repair}") from None
    if not length_ms:
        raise ValueError("max_lease is 0; give the longest lease that any client uses")
    return length_ms
