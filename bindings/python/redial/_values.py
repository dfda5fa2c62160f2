"""What goes in and comes out. Times are in seconds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

Failure: TypeAlias = Literal["not_sent", "permanent", "timed_out", "interrupted"]
Headers: TypeAlias = Mapping[str, str] | Iterable[tuple[str, str]]


class Options(TypedDict, total=False):
    """What a call may do differently from its policy. None leaves it to the policy."""

    idempotent: bool | None
    deadline: float | None
    max_queue: float | None
    max_attempts: int | None
    attempt_timeout: float | None
    min_attempt: float | None
    priority: int | None
    cost: int | None
    key: str | bytes | None
    scope: str | bytes | None
    follow_redirects: bool | None


class Attempt(NamedTuple):
    """One granted send, numbered from 1."""

    number: int
    timeout: float


class Reply(NamedTuple):
    """A response of any client. `cost` is what a success turned out to cost."""

    status_code: int
    headers: Headers = ()
    content: bytes | str = b""
    cost: int | None = None


class Failed(Exception):
    """Raise it from a client's error to say which kind of failure that is."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


@dataclass(frozen=True)
class Done:
    """The response is the answer."""


@dataclass(frozen=True)
class Retry:
    """Wait for `delay`, and send the request again."""

    delay: float
    reason: str
    is_throttle: bool
    may_have_run: bool
    tag: str | None
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Stop:
    """Why a call ended without an answer. It prints as a sentence that a person can act on."""

    reason: str
    retry_in: float | None
    retryable: bool
    may_have_run: bool
    forbids_retry: bool
    held_by: str | None
    call_id: int
    attempts: int
    status: int | None
    tag: str | None
    failure: Failure | None
    message: str = field(repr=False)
    body: bytes = field(repr=False)  # It may echo the request.

    def __str__(self) -> str:
        return self.message


class Stopped(Exception):
    """A call of `Retrier.run` has stopped. Its cause is the last attempt's exception, if any."""

    def __init__(self, stop: Stop, response: Any = None) -> None:
        super().__init__(stop)
        self.stop = stop
        self.response = response


@dataclass(frozen=True)
class Usage:
    """A key's counters and limits at one instant. Where scopes differ, it has the tightest."""

    sends: int
    retries: int
    throttles: int
    waiting: int
    held_by: str | None
    room: int | None
    in_flight: int
    max_in_flight: int | None
    learned_rate: float | None
    learned_in_flight: int | None
    advertised_remaining: int | None
    outage_for: float | None
    month_count: int
    month_limit: int | None
    tokens: float | None
    paused_for: float | None
    breaker_open_for: float | None
    keys: int
    fleet: Literal["joining", "shared", "mismatched", "down"] | None
    fleet_problem: str | None


def stop_of(outcome: object) -> Stop | None:
    """The stop of a response or an exception, or of the one that an SDK's exception wraps."""
    seen = []
    while outcome is not None and outcome not in seen:
        seen.append(outcome)
        if isinstance(outcome, Stopped):
            return outcome.stop
        for holder in outcome, getattr(outcome, "response", None):
            if isinstance(stop := getattr(holder, "redial_stop", None), Stop):
                return stop
        outcome = getattr(outcome, "__cause__", None)
    return None
