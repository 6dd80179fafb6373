"""`[kubernetes]`: the settings of client-go's leader election, with its components' defaults."""

from typing import Any, Literal, Self

from leaseproof.timing.file.keys import Duration, ProtocolSection, YesOrNo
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


class Kubernetes(ProtocolSection, frozen=True):
    requirements = ("takeover",)
    optional_assumptions = ("store_outage",)

    lease_duration: Duration = 15_000
    renew_deadline: Duration = 10_000
    retry_period: Duration = 2_000
    release_on_cancel: YesOrNo = False
    request_timeout: Duration | None = None
    lease_from: Literal["record", "own-setting"] = "record"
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

    def edited(self, **values: Any) -> Self:
        """A request timeout that is the deadline, or half of it, moves with the deadline."""
        if (deadline := values.get("renew_deadline")) is not None:
            if self.request_timeout == self.renew_deadline:
                values.setdefault("request_timeout", deadline)
            elif self.request_timeout == usual_request_timeout(self.renew_deadline):
                values.setdefault("request_timeout", usual_request_timeout(deadline))
        return super().edited(**values)

    def in_force(self) -> dict[str, Any]:
        usual = usual_request_timeout(self.renew_deadline)
        return super().in_force() | {"request_timeout": self.request_timeout or usual}


SECTION = Kubernetes
