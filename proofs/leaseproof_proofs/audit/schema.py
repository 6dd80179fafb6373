"""The lines of an event log, version 1."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

_MOST = 2**53

Whole = Annotated[int, Meta(ge=0, le=_MOST)]
Token = Annotated[int, Meta(ge=1, le=_MOST)]
Time = Annotated[float, Meta(ge=-_MOST, le=_MOST)]


class Timing(Struct, frozen=True, gc=False):
    lease_ms: Whole
    tick_timeout_ms: Whole | None = None
    margin_ms: Whole = -1
    interval_ms: Whole = -1
    retry_ms: Whole = -1
    attempt_ms: Whole | None = None
    pace: Literal["sent", "settled"] | None = None

    def __post_init__(self) -> None:
        lacks = min(self.margin_ms, self.interval_ms, self.retry_ms) < 0 or not self.pace
        if lacks and self.tick_timeout_ms is None:
            raise ValueError("give tick_timeout_ms, or margin_ms, interval_ms, retry_ms and pace")


class Line(Struct, tag_field="event", tag=str.lower, kw_only=True, gc=False):
    v: Literal[1]
    source: str
    seq: Whole
    # Filled in by the reader, under names that no writer's own fields will have.
    file: str = field(default="", name="audit:file")
    line: int = field(default=0, name="audit:line")


class Dropped(Line, kw_only=True):
    pass


class Close(Line, kw_only=True):
    exiting: bool


class Step(Line, kw_only=True):
    lease: str
    hold: str
    clock: str
    at_ms: Time
    wall_ms: Time
    token: Token | None = None

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()


class Request(Step, kw_only=True):
    timing: Timing


class Reply(Step, kw_only=True):
    sent_ms: Time


class Acquire(Request, kw_only=True):
    pass


class Renew(Request, kw_only=True):
    token: Token


class Granted(Reply, kw_only=True):
    token: Token


class Refused(Reply, kw_only=True):
    pass


class Failed(Reply, kw_only=True):
    pass


class Renewed(Reply, kw_only=True):
    token: Token


class Write(Reply, kw_only=True):
    token: Token
    outcome: Literal["accepted", "refused", "unknown"]


class Start(Step, kw_only=True):
    token: Token


class Lost(Step, kw_only=True):
    token: Token
    cause: Literal["deadline", "refused", "max_hold", "work_ended"]


class Stop(Step, kw_only=True):
    token: Token


class Release(Step, kw_only=True):
    pass


class Leave(Step, kw_only=True):
    pass


class Released(Step, kw_only=True):
    freed: bool


Event = (
    Acquire
    | Granted
    | Refused
    | Failed
    | Start
    | Renew
    | Renewed
    | Write
    | Lost
    | Stop
    | Release
    | Leave
    | Released
    | Dropped
    | Close
)
