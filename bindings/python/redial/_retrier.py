"""One key's state, the driver around any function, and the decision that needs no state."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from . import _core
from ._core import Call, Policy
from ._sleep import sleep, sleep_async
from ._values import Attempt, Done, Failed, Headers, Options, Reply, Retry, Stop, Stopped, Usage

if TYPE_CHECKING:
    from typing_extensions import Unpack

PolicySource: TypeAlias = str | PathLike[str] | dict[str, Any] | Policy
Response = TypeVar("Response")

context_options: ContextVar[Options | None] = ContextVar("redial.options", default=None)


@contextmanager
def options(**options: Unpack[Options]) -> Iterator[None]:
    """Sets the options of the calls that this thread or task makes inside the block."""
    _core.check_options(options)
    token = context_options.set({**(context_options.get() or {}), **options})
    try:
        yield
    finally:
        context_options.reset(token)


class Retrier:
    """What all calls on one API key share. Threads, event loops and clients may all use one.

    `state` is a document from `save`. `fleet` is the URL of a Valkey or Redis store and a name:
    the processes that give the same two share the key's limits. Where a method takes a `key`, it
    is the label that calls give as their option `key`.
    """

    def __init__(
        self,
        policy: PolicySource,
        *,
        state: str | bytes | None = None,
        fleet: tuple[str, str] | None = None,
    ) -> None:
        self._core = _core.Retrier(Policy(policy), state, fleet)

    def usage(self, *, key: str | bytes | None = None) -> Usage:
        """The key's counters and limits at present."""
        return Usage(**self._core.usage(key))

    def save(self) -> str:
        """The recent sends, the month's count, the pauses and what has been learned, as JSON."""
        return self._core.save()

    def set_limits(self, limits: PolicySource, *, key: str | bytes | None = None) -> None:
        """Takes the `rate_limit`, `max_in_flight` and `quota` of another policy."""
        self._core.set_limits(Policy(limits), key)

    def set_month_count(self, count: int, *, key: str | bytes | None = None) -> None:
        """Sets this month's count, from the API's own figures for instance."""
        self._core.set_month_count(count, key)

    def lift_pause(self, *, key: str | bytes | None = None) -> None:
        """Ends the key's pauses, after an upgrade of the plan for instance."""
        self._core.lift_pause(key)

    def run(self, send: Callable[[Attempt], Response], /, **options: Unpack[Options]) -> Response:
        """Calls `send` for each attempt, and returns the answer or raises `Stopped`.

        `send` makes one request within the attempt's timeout. It returns a `Reply`, or anything
        else that has `status_code`, `headers` and `content`.
        """
        with closing(self._start(send, options)) as call:
            outcome: Any = None
            while (step := call.poll()) != "end":
                if step == "wait":
                    sleep(call)
                    continue
                try:
                    outcome = send(Attempt(call.attempts, call.seconds))
                except Exception as error:
                    outcome = error
                call.reply(_reply(outcome), None)
            answer: Response = _answer(call, outcome)
            return answer

    async def run_async(
        self, send: Callable[[Attempt], Awaitable[Response]], /, **options: Unpack[Options]
    ) -> Response:
        """Like `run`, but it cancels an attempt whose timeout runs out."""
        with closing(self._start(send, options)) as call:
            outcome: Any = None
            while (step := call.poll()) != "end":
                if step == "wait":
                    await sleep_async(call)
                    continue
                sending = asyncio.ensure_future(send(Attempt(call.attempts, call.seconds)))
                try:
                    outcome = await asyncio.wait_for(sending, call.seconds)
                except Exception as error:
                    outcome = error
                call.reply(_reply(outcome), None)
            answer: Response = _answer(call, outcome)
            return answer

    def _start(self, send: object, options: Options) -> Call:
        if not callable(send):
            raise TypeError(f"send must be a function, not {type(send).__name__}")
        return Call(self._core, {**(context_options.get() or {}), **options})


def decide(
    policy: PolicySource,
    outcome: object,
    /,
    *,
    attempt: int = 1,
    elapsed: float = 0,
    may_have_run: bool = False,
    request: tuple[str, str, Headers] | None = None,
    **options: Unpack[Options],
) -> Done | Retry | Stop:
    """Judges one response or exception, for a loop of your own. It keeps no state, so no limit.

    `elapsed` is the time since the call began, `may_have_run` speaks of earlier attempts, and
    `request` is a method, a URL and headers.
    """
    described = request and (request[0], request[1], _pairs(request[2]))
    situation = attempt, elapsed, may_have_run
    name, fields = _core.decide(Policy(policy), _reply(outcome), described, situation, options)
    return Done() if name == "Done" else Retry(**fields) if name == "Retry" else Stop(**fields)


def _response(outcome: Any) -> Any:
    """An exception may stand for a response, as that of `raise_for_status` does."""
    if not isinstance(outcome, Exception):
        return outcome
    response = getattr(outcome, "response", None)
    return response if (getattr(response, "status_code", None) or 0) >= 400 else None


def _reply(outcome: Any) -> _core._Reply:
    response = _response(outcome)
    if isinstance(outcome, Failed):
        return outcome.failure
    if isinstance(outcome, Exception) and response is None:
        timed_out = isinstance(outcome, (TimeoutError, asyncio.TimeoutError))
        return "timed_out" if timed_out else "interrupted"
    try:
        return response.status_code, _pairs(response.headers), response.content
    except AttributeError:
        found = type(response).__name__
        raise TypeError(f"expected a response such as {Reply.__name__}, not {found}") from None


def _pairs(headers: Headers) -> list[tuple[str, str]]:
    return list(headers.items() if hasattr(headers, "items") else headers)


def _answer(call: Call, outcome: Any) -> Any:
    if fields := call.stop():
        cause = outcome if isinstance(outcome, Exception) else None
        raise Stopped(Stop(**fields), _response(outcome)) from cause
    if isinstance(outcome, Exception):  # A policy may take an error status as the answer.
        raise outcome
    if isinstance(outcome, Reply) and outcome.cost is not None:
        call.correct_cost(outcome.cost)
    return outcome
