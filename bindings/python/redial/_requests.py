"""The adapter for requests."""

from __future__ import annotations

import io
import ssl
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

import requests
import urllib3
from requests.adapters import BaseAdapter, HTTPAdapter
from requests.structures import CaseInsensitiveDict
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ReadTimeoutError

from ._core import MAX_BODY, Call
from ._retrier import PolicySource, Retrier
from ._transfer import (
    PIECE,
    BodyStart,
    Transfer,
    Wrapper,
    add_cookies,
    causes,
    is_seekable,
    moving,
)
from ._values import Options, Stop

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._core import _Step


class Adapter(Wrapper, BaseAdapter):
    """Runs the requests of a `requests.Session` under a retrier or a policy.

    `adapter` does the sending, and must not retry; by default it is an `HTTPAdapter`. A redirect to
    another origin goes past an adapter that is not the library's own, to `other_origins`.
    """

    def __init__(
        self,
        retrier: Retrier | PolicySource,
        adapter: BaseAdapter | None = None,
        *,
        other_origins: BaseAdapter | None = None,
        **options: Unpack[Options],
    ) -> None:
        if isinstance(adapter, HTTPAdapter) and adapter.max_retries.total not in (0, False):
            raise ValueError("the adapter has max_retries, which would repeat requests unseen")
        super().__init__(retrier, adapter, other_origins, options, "send")

    def send(
        self,
        request: requests.PreparedRequest,
        stream: bool = False,
        timeout: Any = None,
        verify: Any = True,
        cert: Any = None,
        proxies: Any = None,
    ) -> requests.Response:
        settings = {"stream": True, "verify": verify, "cert": cert, "proxies": proxies}
        response: requests.Response = RequestsTransfer(self, request, timeout, settings).run()
        response.connection = self  # type: ignore[assignment]
        return response

    def close(self) -> None:
        for adapter in self._given() + self._take_defaults():
            adapter.close()


class RequestsTransfer(Transfer):
    def __init__(self, wrapper: Wrapper, request: Any, timeout: Any, settings: Any) -> None:
        self.wrapper, self.request, self.settings = wrapper, request, settings
        body: Any = b"" if request.body is None else request.body
        content = body if isinstance(body, (str, bytes)) else b""
        self.is_small = content is body and len(content) <= PIECE
        self.position = body.tell() if not self.is_small and is_seekable(body) else None
        replayable = isinstance(body, (str, bytes, bytearray)) or self.position is not None
        described = request.method, request.url, list(request.headers.lower_items()), content
        self.call = wrapper._start(described, replayable, own_timeouts(timeout))

    def send(self) -> _Step:
        adapter = self.wrapper._chosen(self.call) or self.wrapper._default(HTTPAdapter)
        settings = {**self.settings, "cert": None} if self.call.other_origin else self.settings
        request = self.sent = self.request if self.is_small and not self.hops else self.outgoing()
        try:
            response = self.response = adapter.send(request, timeout=Timeout(self.call), **settings)
        except requests.RequestException as error:
            self.error = error
            return self.call.failure(failure(error))
        redirect = None
        if 300 <= response.status_code < 400 and response.headers.get("location"):
            with suppress(ValueError):
                location = response.headers["location"].encode("latin-1").decode()
                self.target = urljoin(request.url, requests.utils.requote_uri(location))
                redirect = request.url, self.target
        self.head = response.status_code, list(response.headers.lower_items()), redirect
        if not is_streamed(response):  # An adapter for tests may have no socket.
            return self.call.response(self.head, response.content or b"", False)
        return self.call.response(self.head, b"", True)

    def read(self) -> _Step:
        if not self.start:
            is_encoded = "content-encoding" in self.response.headers
            self.start = BodyStart(self.call, self.decode if is_encoded else None)
            self.limit_reads()
        try:
            self.start.add(self.response.raw.read1(MAX_BODY, decode_content=False) or None)
        except HTTPError as error:
            self.start.error = error
        return self.start.report(self.call, self.head)

    def outgoing(self) -> Any:
        """A copy of the caller's request, for this send."""
        call, request = self.call, self.request
        sent = request.copy()
        if call.as_get:
            sent.method, sent.body = "GET", None
        elif not self.is_small:
            sent.body = self.pieces(request.body)
        if self.hops:
            sent.url = self.location
            kept = (it for it in request.headers.items() if call.keeps(it[0]))
            sent.headers = CaseInsensitiveDict(kept)
            if not call.other_origin:
                add_cookies(sent.headers, (hop.cookies for hop in self.hops))
        return sent

    def pieces(self, body: Any) -> Iterator[Any]:
        if self.position is not None:
            body.seek(self.position)
        for chunk in urllib3.util.request.body_to_chunks(body, "PUT", PIECE).chunks or ():
            uncopied = memoryview(chunk) if isinstance(chunk, bytes) else chunk
            yield from moving(self.call, uncopied, TimeoutError)

    def limit_reads(self) -> None:
        # urllib3 has no way to change a timeout after the head, and may have let go of the socket.
        try:  # noqa: SIM105 (suppress is slower)
            self.response.raw._fp.fp.raw._sock.settimeout(self.call.timeout("read"))
        except (AttributeError, OSError):
            pass

    def decode(self, raw: bytes) -> Iterable[bytes]:
        headers = {"content-encoding": self.response.headers["content-encoding"]}
        copy = urllib3.HTTPResponse(io.BytesIO(raw), headers, preload_content=False)
        return iter(lambda: copy.read1(MAX_BODY, decode_content=True), b"")

    def unsent(self, stop: Stop) -> Exception:
        is_late = stop.reason in ("deadline", "wait_too_long")
        kind = requests.ConnectTimeout if is_late else requests.ConnectionError
        return kind(str(stop), request=self.request)

    def answer(self) -> Any:
        response, raw = self.response, self.response.raw
        self.limit_reads()
        if is_streamed(response) and (self.start or self.call.holds_slot):
            response.raw = Download(raw, self.start, self.call).response(self.sent.method)
        if self.sent.body is not None:
            self.sent.body = self.request.body
        if self.hops or 300 <= response.status_code < 400:
            response.__class__, response.history = Settled, list(self.hops)
            if self.call.other_origin:
                # The session would take these for the first origin's.
                with suppress(AttributeError):
                    del raw._original_response.msg["set-cookie"]
        response.redial_call = self.call
        return response


def own_timeouts(timeout: Any) -> dict[str, Any]:
    """Those that the caller has set. requests sends under the timeout to connect."""
    if isinstance(timeout, urllib3.Timeout):
        timeout = timeout.clone()
        timeout.start_connect()
        timeout = timeout.resolve_default_timeout(timeout.connect_timeout), timeout.read_timeout
    if not isinstance(timeout, tuple):
        return {} if timeout is None else {"connect": timeout, "read": timeout}
    if len(timeout) != 2:
        raise ValueError(f"timeout must be a number or a (connect, read) pair, not {timeout}")
    return {
        name: it for name, it in zip(("connect", "read"), timeout, strict=True) if it is not None
    }


def is_streamed(response: Any) -> bool:
    return isinstance(response.raw, urllib3.HTTPResponse) and not response._content_consumed


def failure(error: Exception) -> str:
    def wraps(*kinds: type) -> bool:
        return any(isinstance(it, kinds) for it in causes(error))

    invalid = requests.exceptions.InvalidURL, requests.exceptions.InvalidSchema
    if wraps(ssl.SSLCertVerificationError, *invalid):
        return "permanent"
    if wraps(ConnectTimeoutError):  # Every failure to connect is one of these.
        return "not_sent"
    return "timed_out" if wraps(ReadTimeoutError, TimeoutError) else "interrupted"


class Timeout(urllib3.Timeout):
    """urllib3 asks for each timeout as that phase begins, and so gets what is left by then."""

    total = None

    def __init__(self, call: Call) -> None:
        self._call = call
        self._connect = self._read = call.timeout("pool")

    def clone(self) -> urllib3.Timeout:
        self._start_connect = None
        return self

    @property
    def connect_timeout(self) -> float:
        timeout = self._call.timeout("connect")
        if not self._call.time_left(False):
            raise ConnectTimeoutError("the call's time ran out before it had a connection")
        return timeout

    @property
    def read_timeout(self) -> float:
        return self._call.timeout("read")


class Download(io.RawIOBase):
    """A response's whole body: what was read for the decision, and then the rest."""

    def __init__(self, raw: urllib3.HTTPResponse, start: BodyStart | None, call: Call) -> None:
        self._raw, self._call = raw, call
        self._start = io.BytesIO(start.raw if start else b"")
        self._error = start.error if start else None

    def response(self, method: str) -> urllib3.HTTPResponse:
        raw = self._raw
        return Rest(
            self,
            raw.headers,
            raw.status,
            raw.version,
            reason=raw.reason,
            preload_content=False,
            decode_content=raw.decode_content,
            original_response=raw._original_response,
            request_method=method,
        )

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(PIECE), b""))
        if piece := self._start.read(size):
            return piece
        try:
            if self._error:
                raise self._error
            self._call.reading(True)
            piece = self._raw.read1(size, decode_content=False)
            self._call.reading(False)
        except BaseException:
            self.close()
            raise
        if not piece and size:
            self.close()
        return piece

    def read1(self, size: int = PIECE) -> bytes:
        return self.read(size)

    def close(self) -> None:
        self._call.close()
        self._raw.close()
        self._raw.release_conn()
        super().close()


class Rest(urllib3.HTTPResponse):
    def stream(self, amt: int | None = PIECE, decode_content: bool | None = None) -> Any:
        """Each piece goes to the caller as it comes, as the events of a stream must."""
        while piece := self.read1(amt, decode_content):
            yield piece


class Settled(requests.Response):
    """A response whose redirects are over, so that the session follows none."""

    @property
    def is_redirect(self) -> bool:
        return False
