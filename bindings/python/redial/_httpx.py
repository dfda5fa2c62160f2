"""Transports for httpx and httpx2. Each request says which of the two it is from."""

from __future__ import annotations

import asyncio
import sys
from typing import TYPE_CHECKING, Any

from ._httpx_bodies import Upload
from ._httpx_transfer import HttpxTransfer
from ._retrier import PolicySource, Retrier
from ._transfer import Wrapper
from ._values import Options

if TYPE_CHECKING:
    import httpx
    import httpx2
    from typing_extensions import Self, Unpack

    class Base(httpx.BaseTransport, httpx2.BaseTransport): ...  # type: ignore[misc]

    class AsyncBase(httpx.AsyncBaseTransport, httpx2.AsyncBaseTransport): ...  # type: ignore[misc]
else:
    Base = AsyncBase = object


class Transport(Wrapper, Base):
    """Runs the requests of an `httpx.Client` or an `httpx2.Client` under a retrier or a policy.

    `transport` does the sending; by default it is what the client would have used. A redirect to
    another origin goes past a transport that is not the library's own, to `other_origins`.
    """

    def __init__(
        self,
        retrier: Retrier | PolicySource,
        transport: Any = None,
        *,
        other_origins: Any = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(retrier, transport, other_origins, options, "handle_request")

    def handle_request(self, request: Any) -> Any:
        return HttpxTransfer(self, request, Upload.of(request)).run()

    def close(self) -> None:
        for transport in self._given() + self._take_defaults():
            transport.close()

    def __enter__(self) -> Self:
        for transport in self._given():
            transport.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        for transport in self._given() + self._take_defaults():
            transport.__exit__(*exception)


class AsyncTransport(Wrapper, AsyncBase):
    """Like `Transport`, for an `AsyncClient` on asyncio."""

    def __init__(
        self,
        retrier: Retrier | PolicySource,
        transport: Any = None,
        *,
        other_origins: Any = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(retrier, transport, other_origins, options, "handle_async_request")
        self._loop: asyncio.AbstractEventLoop | None = None

    async def handle_async_request(self, request: Any) -> Any:
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._loop, self._connections = loop, asyncio.Semaphore(pool_size(self._inner))
        transfer = HttpxTransfer(self, request, await Upload.of_async(request))
        return await transfer.run_async(self._connections)

    async def aclose(self) -> None:
        for transport in self._given() + self._take_defaults():
            await transport.aclose()

    async def __aenter__(self) -> Self:
        for transport in self._given():
            await transport.__aenter__()
        return self

    async def __aexit__(self, *exception: Any) -> None:
        for transport in self._given() + self._take_defaults():
            await transport.__aexit__(*exception)


def pool_size(transport: Any) -> int:
    """Calls beyond this many wait before they ask the core for a send. In httpx's own queue they
    would ignore the refusals that came meanwhile, and a queue of thousands takes it minutes."""
    if transport is None:
        return 100
    pool: Any = getattr(transport, "_pool", None)
    return sys.maxsize if getattr(pool, "_http2", True) else int(pool._max_connections)
