"""`[kubernetes]`: the settings of client-go's leader election, with its components' defaults."""

from typing import Annotated, Any, Literal

from leaseproof.timing import InvalidTimingError
from leaseproof.timing_file.keys import WORD, Duration, ProtocolSection, YesOrNo

_Guessable = Literal["lease_duration", "renew_deadline", "retry_period", "release_on_cancel"]


class Kubernetes(ProtocolSection):
    requirements = ("takeover",)
    optional_assumptions = ("store_outage",)

    lease_duration: Duration = 15_000
    renew_deadline: Duration = 10_000
    retry_period: Duration = 2_000
    release_on_cancel: YesOrNo = False
    request_timeout: Duration | None = None
    lease_from: Annotated[Literal["record", "own-setting"], WORD] = "record"
    """Where a follower takes the lease's duration from. Before client-go 0.27, its own setting."""
    guessed: tuple[_Guessable, ...] = ()
    """The keys that nobody has confirmed. It changes no verdict."""

    def timing(self) -> None:
        """Refuses what `NewLeaderElector` refuses."""
        for key in ("retry_period", "request_timeout"):
            if getattr(self, key) == 0:
                raise InvalidTimingError(key, "it must be above 0", "raise it")
        if self.lease_duration <= self.renew_deadline:
            problem = "client-go does not start unless it is above renew_deadline"
            raise InvalidTimingError("lease_duration", problem, "raise it, or lower renew_deadline")
        if self.renew_deadline * 5 <= self.retry_period * 6:
            problem = "client-go does not start unless it is above 1.2 times retry_period"
            raise InvalidTimingError("renew_deadline", problem, "raise it, or lower retry_period")

    def in_force(self) -> dict[str, Any]:
        usual = max(1000, (self.renew_deadline + 1) // 2)
        keys = {key: value for key, value in self if key != "guessed"}
        return keys | {"request_timeout": self.request_timeout or usual}


SECTION = Kubernetes
