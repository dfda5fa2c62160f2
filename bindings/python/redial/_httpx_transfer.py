"""One request of httpx or httpx2: its sends, its timeouts and its errors."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._httpx_bodies import Download, Sending, Upload, library, subclass
from ._sleep import sleep_async, take_turn
from ._transfer import BodyStart, Transfer, Wrapper, add_cookies, causes
from ._values import Stop

if TYPE_CHECKING:
    from ._core import _Step

HTTPX_DEFAULTS = {"connect": 5, "read": 5, "write": 5, "pool": 5}
REFUSED_STREAM = 7


class HttpxTransfer(Transfer):
    rest: Any = None  # the iterator of the response's body, once a read has begun

    def __init__(self, wrapper: Wrapper, request: Any, upload: Upload | None) -> None:
        self.wrapper, self.request, self.upload = wrapper, request, upload
        self.httpx = library(request.__class__)
        given = request.extensions.get("timeout", HTTPX_DEFAULTS)
        self.own = {} if given == HTTPX_DEFAULTS else given
        source = upload.source if upload else request.stream._stream
        content = source if isinstance(source, bytes) else b""
        described = request.method, str(request.url), request.headers.raw, content
        self.call = wrapper._start(described, not upload or upload.is_replayable(), self.own)

    def send(self) -> _Step:
        request = self.outgoing()
        try:
            self.response = self.transport(self.httpx.Client).handle_request(request)
        except self.httpx.TransportError as error:
            return self.failed(error)
        return self.received()

    def read(self) -> _Step:
        start = self.begin_reading(iter)
        try:
            start.add(next(self.rest, None))
        except self.httpx.TransportError as error:
            start.error = error
        if start.ended:
            self.response.stream.close()  # The call may wait long, and others need the connection.
        return start.report(self.call, self.head)

    async def run_async(self, connections: asyncio.Semaphore) -> Any:
        step = None
        try:
            while step != "end":
                if step == "wait":
                    await sleep_async(self.call)
                has_turn = await take_turn(connections, self.call)
                try:
                    step = self.call.poll()
                    while step not in ("wait", "end"):
                        step = await (
                            self.read_async() if step == "read" else self.send_async(step)
                        )
                finally:
                    if has_turn:
                        connections.release()
            return self.finish()
        except BaseException:
            self.abandon(step)
            if self.response is not None:
                await self.response.aclose()
            raise

    async def send_async(self, step: _Step) -> _Step:
        import anyio  # Both libraries depend on it.

        if self.response is not None:
            await self.response.aclose()
        self.begin(step)
        request, loop = self.outgoing(), asyncio.get_running_loop()
        transport = self.transport(self.httpx.AsyncClient)

        def watch() -> None:
            if left := self.call.time_left(False):
                self.timer = loop.call_later(left, watch)
            else:
                scope.cancel()

        self.timer = loop.call_later(self.call.time_left(False), watch)
        try:
            with anyio.CancelScope() as scope:
                self.response = await transport.handle_async_request(request)
        except self.httpx.TransportError as error:
            return self.failed(error)
        finally:
            self.timer.cancel()
        if self.response is None:
            kind = getattr(self.httpx, f"{self.call.phase}Timeout")
            return self.failed(kind("the attempt timed out"))
        return self.received()

    async def read_async(self) -> _Step:
        start = self.begin_reading(aiter)
        try:
            start.add(await anext(self.rest, None))
        except self.httpx.TransportError as error:
            start.error = error
        if start.ended:
            await self.response.stream.aclose()
        return start.report(self.call, self.head)

    def transport(self, client_class: Any) -> Any:
        if (chosen := self.wrapper._chosen(self.call)) is not None:
            return chosen
        # A client that is given a transport ignores the environment's proxies. This one has them.
        return self.wrapper._default(client_class)._transport_for_url(self.sent.url)

    def outgoing(self) -> Any:
        """A copy of the caller's request, for this send."""
        httpx, call, request = self.httpx, self.call, self.request
        sent = self.sent = object.__new__(type(request))
        sent.__dict__ = request.__dict__.copy()
        timeouts: Any = Timeouts(self.own or dict.fromkeys(HTTPX_DEFAULTS, call.seconds))
        timeouts.get = call.timeout
        sent.extensions = {**request.extensions, "timeout": timeouts}
        if call.as_get:
            sent.method, sent.stream, sent._content = "GET", httpx.ByteStream(b""), b""
        elif self.upload:
            sent.stream = self.stream(Sending, self.upload, call, httpx)
        if self.hops:
            sent.url = self.location
            sent.headers = httpx.Headers([it for it in request.headers.raw if call.keeps(it[0])])
            sent.extensions.pop("target", None)
            if call.other_origin:
                sent.headers["host"] = sent.url.netloc.decode()
                sent.extensions.pop("sni_hostname", None)
            else:
                cookies = httpx.Cookies()
                for hop in self.hops:
                    cookies.extract_cookies(hop)
                add_cookies(sent.headers, [cookies.jar])
        return sent

    def received(self) -> _Step:
        response, redirect = self.response, None
        if 300 <= response.status_code < 400 and response.headers.get("location"):
            response.request = self.sent
            with suppress(self.httpx.InvalidURL, ValueError):
                self.target = self.sent.url.join(response.headers["location"])
                redirect = str(self.sent.url), str(self.target)
        self.head = response.status_code, response.headers.raw, redirect
        if response.is_closed:  # A transport for tests may have read it.
            return self.call.response(self.head, response.content, False)
        return self.call.response(self.head, b"", True)

    def begin_reading(self, iterate: Any) -> BodyStart:
        if not self.start:
            is_encoded = "content-encoding" in self.response.headers
            self.start = BodyStart(self.call, self.decode if is_encoded else None)
            self.rest = iterate(self.response.stream)
        return self.start

    def decode(self, raw: bytes) -> Iterable[bytes]:
        copy = self.httpx.Response(200, headers=self.head[1], stream=self.httpx.ByteStream(raw))
        return copy.iter_bytes()  # type: ignore[no-any-return]

    def failed(self, error: Exception) -> _Step:
        is_queued = isinstance(error, self.httpx.PoolTimeout) and "pool" not in self.own
        if is_queued and self.call.time_left(True):
            return "resend"  # Nothing has gone yet, and time in the client's queue doesn't count.
        self.error = error
        return self.call.failure(failure(self.httpx, error, self.call.phase))

    def unsent(self, stop: Stop) -> Any:
        is_late = stop.reason in ("deadline", "wait_too_long")
        return (self.httpx.PoolTimeout if is_late else self.httpx.ConnectError)(str(stop))

    def answer(self) -> Any:
        response = self.response
        if not response.is_closed and (self.start or self.call.holds_slot):
            response.stream = self.stream(
                Download, response.stream, self.start and self.rest, self.start, self.call
            )
        if self.hops or 300 <= response.status_code < 400:
            response.__class__ = subclass(Settled, response.__class__)
            self.sent.extensions = self.request.extensions
            vars(response).update(_request=self.sent, _hops=list(self.hops))
            if not self.call.other_origin:
                # The client takes cookies from the last response alone.
                heads = (it for hop in self.hops for it in hop.headers.raw)
                cookies = [it for it in heads if it[0].lower() == b"set-cookie"]
                response.headers = self.httpx.Headers(cookies + response.headers.raw)
        response.extensions["redial_call"] = self.call
        return response

    def stream(self, kind: type, *arguments: Any) -> Any:
        return subclass(kind, self.httpx.SyncByteStream, self.httpx.AsyncByteStream)(*arguments)


def failure(httpx: Any, error: Exception, phase: str) -> str:
    wrapped = causes(error)
    if isinstance(error, httpx.UnsupportedProtocol):
        return "permanent"
    if isinstance(error, httpx.LocalProtocolError) and type(wrapped[-1]).__module__ == "h11._util":
        return "permanent"
    if isinstance(error, (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)):
        is_untrusted = any(isinstance(it, ssl.SSLCertVerificationError) for it in wrapped)
        return "permanent" if is_untrusted else "not_sent"
    if isinstance(error, httpx.ProxyError):
        return "not_sent"
    if isinstance(error, httpx.ProtocolError) and phase == "Pool":
        return "refused"  # An HTTP/2 connection closed while the request waited for a stream.
    # httpcore sends again by itself after a GOAWAY that took an earlier stream, but not this one.
    for event in wrapped[-1].args[:1]:
        if type(event).__name__ == "StreamReset" and event.error_code == REFUSED_STREAM:
            return "refused"
        if type(event).__name__ == "ConnectionTerminated" and event.last_stream_id == 0:
            return "refused"
    return "timed_out" if isinstance(error, httpx.TimeoutException) else "interrupted"


class Timeouts(dict[str, Any]):
    """httpcore calls `get` as each phase begins, so the call can answer with what is left then."""


class Settled:
    """A response whose redirects are over. The client follows none, and leaves it its own URL."""

    has_redirect_location = False
    request = property(lambda self: self._request, lambda self, _: None)
    history = property(lambda self: self._hops, lambda self, _: None)

    def __reduce__(self) -> Any:
        plain: Any = type(self).__bases__[1]
        state = {**plain.__getstate__(self), "history": self.history}
        return object.__new__, (plain,), state
