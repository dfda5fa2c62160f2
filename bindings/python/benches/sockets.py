"""Throughput under redial as a share of the bare client's, against nginx on loopback.

usage: sockets.py MOCK [WORD...]    runs the rows whose names hold every word; httpx2 only if named
The two take turns, and a row's figure is the median of its rounds. The share by the client's
processor time is the steadier one on a busy machine.
"""

import asyncio
import gc
import inspect
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import httpx2
import requests

import redial

TARGET = 0.95
UPLOAD = bytes(100_000_000)
# Each load's method, path, calls at once, seconds in a turn, and rounds.
LOADS = {
    "small, 1": ("GET", "/small", 1, 0.02, 25),
    "small, 1000": ("GET", "/small", 1000, 0, 3),
    "100 MB down, 1": ("GET", "/large", 1, 0, 5),
    "100 MB down, 1000": ("GET", "/large", 1000, 0, 3),
    "100 MB up, 1": ("POST", "/small", 1, 0, 3),
}
# A thousand whole downloads would be 100 GB, so each of them reads this much and hangs up.
CROWD_READS = 200_000


def limits(library):
    return {"limits": library.Limits(max_connections=None, max_keepalive_connections=20)}


def with_requests(wrapped):
    session, adapter = requests.Session(), requests.adapters.HTTPAdapter(pool_maxsize=1000)
    session.mount("http://", redial.Adapter("http", adapter) if wrapped else adapter)

    def call(method, url, body, most):
        with session.request(method, url, data=body, stream=True, timeout=600) as response:
            response.raise_for_status()
            for piece in response.iter_content(65536):
                if (most := most - len(piece)) < 0:
                    break

    return call


def with_blocking(library, wrapped):
    inner = library.HTTPTransport(**limits(library))
    transport = redial.Transport("http", inner) if wrapped else inner
    client = library.Client(transport=transport, timeout=600)

    def call(method, url, body, most):
        with client.stream(method, url, content=body) as response:
            for piece in response.raise_for_status().iter_bytes():
                if (most := most - len(piece)) < 0:
                    break

    return call


def with_async(library, wrapped):
    inner = library.AsyncHTTPTransport(**limits(library))
    transport = redial.AsyncTransport("http", inner) if wrapped else inner
    client = library.AsyncClient(transport=transport, timeout=600)

    async def call(method, url, body, most):
        async with client.stream(method, url, content=body) as response:
            async for piece in response.raise_for_status().aiter_bytes():
                if (most := most - len(piece)) < 0:
                    break

    return call


CLIENTS = {
    "requests": with_requests,
    "httpx": lambda wrapped: with_blocking(httpx, wrapped),
    "httpx async": lambda wrapped: with_async(httpx, wrapped),
    "httpx2": lambda wrapped: with_blocking(httpx2, wrapped),
    "httpx2 async": lambda wrapped: with_async(httpx2, wrapped),
}


async def calls_a_second(call, arguments, at_once, seconds, threads):
    """By the clock, and by processor time."""
    is_async = inspect.iscoroutinefunction(call)
    gc.collect()
    start, used, calls = time.perf_counter(), time.process_time(), 0
    while not calls or time.perf_counter() < start + seconds:
        if is_async and at_once == 1:
            await call(*arguments)
        elif is_async:
            await asyncio.gather(*(call(*arguments) for _ in range(at_once)))
        elif at_once == 1:
            call(*arguments)
        else:
            list(threads.map(lambda _: call(*arguments), range(at_once)))
        calls += at_once
    return calls / (time.perf_counter() - start), calls / (time.process_time() - used)


async def measure(client, url, method, path, at_once, seconds, rounds):
    """The bare client's calls a second, and redial's two shares."""
    most = CROWD_READS if at_once > 1 else sys.maxsize
    arguments = method, url + path, UPLOAD if method == "POST" else None, most
    calls, rates = {wrapped: client(wrapped) for wrapped in (False, True)}, {False: [], True: []}
    with ThreadPoolExecutor(at_once) as threads:
        for call in calls.values():
            await calls_a_second(call, ("GET", f"{url}/small", None, most), 1, 0.02, threads)
        for turn in range(rounds):
            for wrapped in (False, True) if turn % 2 else (True, False):
                rate = await calls_a_second(calls[wrapped], arguments, at_once, seconds, threads)
                rates[wrapped].append(rate)
    pairs = list(zip(rates[False], rates[True], strict=True))
    rows = [(bare[0], own[0] / bare[0], own[1] / bare[1]) for bare, own in pairs]
    return map(statistics.median, zip(*rows, strict=True))


def main(mock, *words):
    os.environ["no_proxy"] = "127.0.0.1"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(mock, text=True, **pipes) as server:
        directives = json.dumps({"http": "client_max_body_size 0;"})
        mock_url = server.stdout.readline().strip()
        url = httpx.post(f"{mock_url}/nginx", content=directives).text.split()[0]
        print(f"{'client, body, at once':34}{'bare calls/s':>12}  share  by processor time")
        for name, client in CLIENTS.items():
            if "httpx2" in name and "httpx2" not in words:
                continue
            for load, settings in LOADS.items():
                if all(word in f"{name}, {load}" for word in words):
                    bare, share, by_processor = asyncio.run(measure(client, url, *settings))
                    verdict = "" if share >= TARGET else f"  under {TARGET}"
                    figures = f"{bare:12.1f}{share:7.2f}{by_processor:7.2f}"
                    print(f"{name}, {load}".ljust(34) + figures + verdict, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
