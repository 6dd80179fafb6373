"""`[patroni]`: a cluster's settings, with Patroni's defaults and its rewriting of bad values."""

from typing import Annotated, Literal, NamedTuple

from leaseproof.timing.file import quantities
from leaseproof.timing.file.keys import Duration, ProtocolSection, YesOrNo
from leaseproof.timing.heartbeat import InvalidTimingError

HALF_TTL: Literal["half-ttl"] = "half-ttl"
_Guessable = Literal["ttl", "loop_wait", "retry_timeout", "watchdog", "use_proxies", "store"]
_SECOND = 1000
_LEAST_TTL, _LEAST_LOOP_WAIT, _LEAST_RETRY_TIMEOUT = 20, 1, 3


def _margin(value: object) -> int | Literal["half-ttl"]:
    """Patroni spells half the ttl as -1."""
    is_half = str(value).strip().lower() in ("-1", HALF_TTL)
    return HALF_TTL if is_half else quantities.duration_ms(value)


class Running(NamedTuple):
    """In milliseconds, all whole seconds."""

    ttl: int
    loop_wait: int
    retry_timeout: int
    watchdog_timeout: int | None
    """None unless the watchdog is required."""


class Patroni(ProtocolSection, frozen=True):
    requirements = ("takeover",)
    optional_assumptions = ("store_outage",)

    ttl: Duration = 30_000
    loop_wait: Duration = 10_000
    retry_timeout: Duration = 10_000
    watchdog: Literal["off", "automatic", "required"] = "automatic"
    safety_margin: Annotated[int | Literal["half-ttl"], _margin] = 5_000
    use_proxies: YesOrNo = False
    failsafe_mode: YesOrNo = False
    postgres_outlives_patroni: YesOrNo = True
    guessed: tuple[_Guessable, ...] = ()
    """The keys that nobody has confirmed. A verdict that one could change is unknown."""

    def timing(self) -> Running:
        """What really runs, by the rules of `_validate_and_adjust_timeouts` in its `config.py`."""
        ttl = max(self.ttl // _SECOND, _LEAST_TTL)
        loop_wait = max(self.loop_wait // _SECOND, _LEAST_LOOP_WAIT)
        retry_timeout = max(self.retry_timeout // _SECOND, _LEAST_RETRY_TIMEOUT)
        if _LEAST_LOOP_WAIT + retry_timeout * 2 > ttl:
            loop_wait, retry_timeout = _LEAST_LOOP_WAIT, (ttl - _LEAST_LOOP_WAIT) // 2
        elif loop_wait + retry_timeout * 2 > ttl:
            loop_wait = ttl - retry_timeout * 2
        loop = ttl * _SECOND, loop_wait * _SECOND, retry_timeout * _SECOND
        if self.watchdog != "required":
            return Running(*loop, None)
        margin = self.safety_margin
        timeout = ttl // 2 if isinstance(margin, str) else ttl - margin // _SECOND
        if timeout < loop_wait:
            problem = "the watchdog's timeout is below loop_wait, so Patroni promotes no member"
            raise InvalidTimingError(
                "safety_margin", problem, "lower it or loop_wait, or raise ttl"
            )
        return Running(*loop, timeout * _SECOND)

    def rewriting(self) -> str | None:
        """A sentence on the values that Patroni does not run as they are written."""
        running = self.timing()
        changes = [
            f"{key} = {written / _SECOND:.10g} s runs as {runs // _SECOND} s"
            for key in ("ttl", "loop_wait", "retry_timeout")
            if (written := getattr(self, key)) != (runs := getattr(running, key))
        ]
        if not changes:
            return None
        return (
            f"Patroni rewrites these settings, with at most a warning in its log: "
            f"{', '.join(changes)}. The verdicts are about the values that run."
        )


SECTION = Patroni
