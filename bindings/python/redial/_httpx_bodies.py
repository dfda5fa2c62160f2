"""Bodies as httpx streams them: the request's, which may go again, and the rest of a response's."""

from __future__ import annotations

import inspect
import sys
from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any, NamedTuple

from ._core import Call
from ._transfer import PIECE, BodyStart, is_seekable, moving


@cache
def library(request_class: type) -> Any:
    """httpx or httpx2."""
    return sys.modules[request_class.__mro__[-2].__module__.partition(".")[0]]


@cache
def subclass(own: type, *bases: type) -> Any:
    """The libraries check the types of their streams, and neither is imported here."""
    return type(own.__name__, (own, *bases), {})


class Upload(NamedTuple):
    """A request's body. httpx keeps what the caller gave in the stream's `_stream` or `fields`."""

    stream: Any
    source: Any
    position: int | None  # where a file that can be rewound starts

    @classmethod
    def of(cls, request: Any) -> Upload | None:
        """None for a small body in memory, which can go as it is."""
        source: Any = getattr(request.stream, "_stream", None)
        if isinstance(source, bytes) and len(source) <= PIECE:
            return None
        return cls(request.stream, source, source.tell() if is_seekable(source) else None)

    @classmethod
    async def of_async(cls, request: Any) -> Upload | None:
        source: Any = getattr(request.stream, "_stream", None)
        if not hasattr(source, "seekable"):
            return cls.of(request)
        position = await _result(source.tell()) if await _result(source.seekable()) else None
        return cls(request.stream, source, position)

    def is_replayable(self) -> bool:
        if isinstance(self.source, (bytes, list, tuple)) or self.position is not None:
            return True
        # A multipart form rewinds its own files.
        files = [getattr(field, "file", b"") for field in getattr(self.stream, "fields", [])]
        return bool(files) and all(isinstance(it, (str, bytes)) or is_seekable(it) for it in files)


async def _result(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class Sending:
    """One send of an upload. After an HTTP/2 GOAWAY, httpx may start it again by itself."""

    def __init__(self, upload: Upload, call: Call, httpx: Any) -> None:
        self._upload, self._call, self._httpx = upload, call, httpx
        self._has_begun = False

    def __iter__(self) -> Iterator[bytes]:
        if self._upload.position is not None:
            self._upload.source.seek(self._upload.position)
        for chunk in self._begin():
            yield from moving(self._call, chunk, self._httpx.WriteTimeout)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._upload.position is not None:
            await _result(self._upload.source.seek(self._upload.position))
        async for chunk in self._begin():
            for piece in moving(self._call, chunk, self._httpx.WriteTimeout):
                yield piece

    def _begin(self) -> Any:
        stream, source, position = self._upload
        if self._has_begun and not self._upload.is_replayable():
            raise self._httpx.WriteError("the request's body can't be sent twice")
        self._has_begun = True
        return stream if position is None else type(stream)(source)


class Download:
    """A response's whole body: what was read for the decision, and then the rest."""

    def __init__(self, stream: Any, rest: Any, start: BodyStart | None, call: Call) -> None:
        self._stream, self._rest, self._start, self._call = stream, rest, start, call

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._start.replay() if self._start else ()
            self._call.reading(True)
            for piece in self._rest or self._stream:
                self._call.reading(False)
                yield piece
                self._call.reading(True)
        finally:
            self._call.close()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            for piece in self._start.replay() if self._start else ():
                yield piece
            self._call.reading(True)
            async for piece in self._rest or self._stream:
                self._call.reading(False)
                yield piece
                self._call.reading(True)
        finally:
            self._call.close()

    def close(self) -> None:
        self._call.close()
        self._stream.close()

    async def aclose(self) -> None:
        self._call.close()
        await self._stream.aclose()
