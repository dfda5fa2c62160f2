"""httpx on asyncio, under redial or a peer. ../run.py describes all but the first argument."""

import asyncio
import math
import sys
import time

import httpx
import httpx_retries
import tenacity

import redial


class Tally(httpx.AsyncHTTPTransport):
    has_reply = False
    refused_late = 0

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        is_late = self.has_reply
        response = await super().handle_async_request(request)
        self.has_reply = True
        self.refused_late += is_late and response.status_code == 429
        return response


async def main(name: str, url: str, calls: str, workers: str, other_url: str = "") -> None:
    tally = Tally(limits=httpx.Limits(max_connections=None, max_keepalive_connections=20))
    transport = {
        "python": redial.AsyncTransport("http", tally),
        "httpx-retries": httpx_retries.RetryTransport(
            tally, httpx_retries.Retry(total=5, backoff_factor=0.5)
        ),
        "tenacity": tally,
    }[name]
    client = httpx.AsyncClient(transport=transport, timeout=60)

    async def get(url: str) -> None:
        (await client.get(url)).raise_for_status()

    if name == "tenacity":
        wait = tenacity.wait_random_exponential(max=60)
        get = tenacity.retry(wait=wait, stop=tenacity.stop_after_attempt(6), reraise=True)(get)

    async def finishes(url: str) -> bool:
        try:
            await get(url)
        except httpx.HTTPError:
            return False
        return True

    turns = iter(range(int(calls)))

    async def work() -> int:
        return sum([await finishes(url) for _ in turns])

    start, slowest = time.monotonic(), 0.0
    crowd = asyncio.gather(*(work() for _ in range(int(workers))))
    while not (await asyncio.wait([crowd], timeout=0.1))[0]:
        if other_url:
            began = time.monotonic()
            finished = await finishes(other_url)
            slowest = max(slowest, time.monotonic() - began if finished else math.inf)
    print(sum(crowd.result()), tally.refused_late, time.monotonic() - start, slowest)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
