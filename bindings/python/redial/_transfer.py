"""What the transports and the adapter share: one request, as the core steers it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from http.cookiejar import CookieJar
from typing import TYPE_CHECKING, Any

from . import _core
from ._core import Call
from ._retrier import PolicySource, Retrier, context_options
from ._sleep import sleep
from ._values import Options, Stop

if TYPE_CHECKING:
    from ._core import _Head, _Request, _Step

# A larger body goes in pieces, so that its progress shows.
PIECE = 256 * 1024


class Wrapper:
    """A transport or an adapter, around the one that really sends."""

    def __init__(
        self,
        retrier: Retrier | PolicySource,
        inner: Any,
        other_origins: Any,
        options: Options,
        method: str,
    ) -> None:
        for given in inner, other_origins:
            if given is not None and not hasattr(given, method):
                raise TypeError(f"{type(given).__name__} can't be wrapped: it has no {method}")
        _core.check_options(options)
        self.retrier = retrier if isinstance(retrier, Retrier) else Retrier(retrier)
        self._options = options
        self._inner = inner
        # Any but the library's own class might add credentials.
        is_plain = type(inner).__module__.partition(".")[0] in ("httpx", "httpx2", "requests")
        self._other_origins = other_origins or (inner if is_plain else None)
        self._defaults: dict[tuple[int, object], Any] = {}

    def _start(self, request: _Request, replayable: bool, timeouts: dict[str, Any]) -> Call:
        options = self._options | extra if (extra := context_options.get()) else self._options
        return Call(self.retrier._core, options, request, replayable, timeouts)

    def _chosen(self, call: Call) -> Any:
        return self._other_origins if call.other_origin else self._inner

    def _default(self, make: Callable[[], Any]) -> Any:
        key = os.getpid(), make  # A forked process must not use its parent's connections.
        return self._defaults.get(key) or self._defaults.setdefault(key, make())

    def _given(self) -> list[Any]:
        return [*{self._inner, self._other_origins} - {None}]

    def _take_defaults(self) -> list[Any]:
        return [self._defaults.pop(key) for key in [*self._defaults] if key[0] == os.getpid()]


class Transfer:
    """One request and its latest response. A subclass sends and reads with its own library."""

    call: Call
    response: Any = None
    error: Exception | None = None
    hops: tuple[Any, ...] = ()  # the redirects that this attempt has followed
    location: Any = None  # where the last of those led
    target: Any = None  # where the response would lead
    # The start of the response's body, once the core has asked for it.
    start: BodyStart | None = None
    head: _Head

    def run(self) -> Any:
        step = None
        try:
            step = self.call.poll()
            while step != "end":
                if step == "wait":
                    sleep(self.call)
                    step = self.call.poll()
                elif step == "read":
                    step = self.read()
                else:
                    if self.response is not None:
                        self.response.close()
                    self.begin(step)
                    step = self.send()
            return self.finish()
        except BaseException:
            self.abandon(step)
            if self.response is not None:
                self.response.close()
            raise

    def begin(self, step: _Step) -> None:
        if step == "send":
            self.hops = ()
        elif step == "follow":
            self.hops, self.location = (*self.hops, self.response), self.target
        self.response = self.error = self.start = None

    def abandon(self, step: _Step | None) -> None:
        if step == "read":  # A refusal holds the key, though nobody waits for its body.
            self.call.response(self.head, b"", False)
        self.call.close()

    def finish(self) -> Any:
        """Returns the last response or raises the last error, with the stop if there is one."""
        if fields := self.call.stop():
            stop = Stop(**fields)
            if self.response is None:
                error: Any = self.error or self.unsent(stop)
                error.redial_stop = stop
                if self.error and hasattr(error, "add_note"):
                    error.add_note(f"redial: {stop}")
                raise error
            self.response.redial_stop = stop
            if stop.forbids_retry:
                self.response.headers["x-should-retry"] = "false"
        return self.answer()

    def send(self) -> _Step:
        raise NotImplementedError

    def read(self) -> _Step:
        raise NotImplementedError

    def unsent(self, stop: Stop) -> Exception:
        raise NotImplementedError

    def answer(self) -> Any:
        raise NotImplementedError


class BodyStart:
    """What has been read of a body for the decision. The caller gets it too, error and all."""

    def __init__(self, call: Call, decode: Callable[[bytes], Iterable[bytes]] | None) -> None:
        self.raw = b""
        self.error: Exception | None = None
        self.ended = False
        self._decode = decode
        self._until = time.monotonic() + call.seconds
        self._decoded = b""

    def add(self, piece: bytes | None) -> None:
        self.raw += piece or b""
        self.ended = piece is None
        # Giving up on a read would break the connection, so a piece may come too late to count.
        if piece and time.monotonic() <= self._until:
            self._decoded = self._decompressed() if self._decode else self.raw

    def report(self, call: Call, head: _Head) -> _Step:
        more = not (self.ended or self.error or len(self.raw) >= _core.MAX_BODY)
        return call.response(head, self._decoded, more)

    def replay(self) -> Iterator[bytes]:
        if self.raw:
            yield self.raw
        if self.error:
            raise self.error

    def _decompressed(self) -> bytes:
        assert self._decode
        decoded = b""
        with suppress(Exception):  # The rest is still to come, or the caller's read will fail too.
            for piece in self._decode(self.raw):
                decoded += piece[: _core.MAX_BODY]
                if len(decoded) >= _core.MAX_BODY:
                    break
        return decoded


def moving(call: Call, chunk: Any, too_late: Callable[[str], Exception]) -> Iterator[Any]:
    """Cuts a chunk of a request's body into pieces, and tells the call when each has gone."""
    for start in range(0, len(chunk), PIECE):
        yield chunk[start : start + PIECE]
        if not call.time_left(True):
            raise too_late("the call's deadline passed while its body was being sent")


def is_seekable(file: Any) -> bool:
    return hasattr(file, "seekable") and bool(file.seekable())


def causes(error: BaseException) -> list[BaseException]:
    """An exception, and those that it wraps."""
    found = [error]
    for outer in found:
        inner = outer.__cause__, getattr(outer, "reason", None), *outer.args
        found += [it for it in inner if isinstance(it, BaseException) and it not in found]
    return found


def add_cookies(headers: Any, jars: Iterable[CookieJar]) -> None:
    """Gives a hop the cookies that the redirects before it have set."""
    if fresh := {cookie.name: cookie.value for jar in jars for cookie in jar}:
        pairs = [pair.strip() for pair in headers.get("cookie", "").split(";")]
        kept = [pair for pair in pairs if pair and pair.partition("=")[0] not in fresh]
        headers["cookie"] = "; ".join([*kept, *(f"{name}={fresh[name] or ''}" for name in fresh)])


def correct_cost(response: Any, cost: int) -> None:
    """Replaces the cost that a response's call was charged with what it turned out to be."""
    call = getattr(response, "extensions", vars(response)).pop("redial_call", None)
    if call is None:
        raise ValueError("this response is not from redial, or its cost has been corrected")
    call.correct_cost(cost)
