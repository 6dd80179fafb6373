"""`[kubernetes]`: the settings of client-go's leader election, with its components' defaults."""

from typing import Annotated, Any, Literal, Self

from leaseproof.timing.file.keys import WORD, Duration, ProtocolSection, YesOrNo
from leaseproof.timing.heartbeat import InvalidTimingError

_Guessable = Literal[
    "lease_duration",
    "renew_deadline",
    "retry_period",
    "release_on_cancel",
    "request_timeout",
    "lease_from",
    "leader_elect",
    "replicas",
]


def usual_request_timeout(renew_deadline: int) -> int:
    """That of client-go's `NewFromKubeconfig`, and of controller-runtime."""
    return max(1000, (renew_deadline + 1) // 2)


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
    leader_elect: YesOrNo = True
    """If not, several replicas run with no election."""
    guessed: tuple[_Guessable, ...] = ()
    """The keys that nobody has confirmed. A verdict that one could change is unknown."""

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

    def edited(self, key: str, value: Any) -> Self:
        """A request timeout that is the deadline, or half of it, moves with the deadline."""
        section = super().edited(key, value)
        if key == "renew_deadline" and self.request_timeout == self.renew_deadline:
            return section.edited("request_timeout", value)
        if key == "renew_deadline" and self.request_timeout == usual_request_timeout(
            self.renew_deadline
        ):
            return section.edited("request_timeout", usual_request_timeout(value))
        return section

    def in_force(self) -> dict[str, Any]:
        usual = usual_request_timeout(self.renew_deadline)
        keys = {key: value for key, value in self if key != "guessed"}
        return keys | {"request_timeout": self.request_timeout or usual}


SECTION = Kubernetes
