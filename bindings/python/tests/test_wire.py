"""Plays tests/wire, whose README describes the orders."""

import asyncio
import functools
import json
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx
import httpx2
import pytest
import requests
import urllib3
from conftest import ask

import redial

TLS = ssl.create_default_context()
ORDERS = """policy http2 client_header follow_none user_agent client_timeout_ms cookie_jar
    max_connections method url header body stream repeat_body idempotent max_attempts copies at_once
    attempt_timeout_ms deadline_ms read_after_ms cancel_when send verdict"""


class Orders:
    def __init__(self):
        self.lines = []

    def all(self, word):
        return [value for given, value in self.lines if given == word]

    def text(self, word):
        return next(iter(self.all(word)), None)

    def value(self, word, default=None):
        return json.loads(self.text(word)) if self.all(word) else default

    def seconds(self, word):
        return self.value(f"{word}_ms") and self.value(f"{word}_ms") / 1000

    def headers(self, word):
        return dict(line.split(": ", 1) for line in self.all(word))


class Adding:
    """Sits beneath redial and adds credentials, as a transport or an adapter that signs would."""

    def __init__(self, inner, headers):
        self.inner, self.headers = inner, headers

    def __getattr__(self, name):
        def adding(request, **settings):
            request.headers.update(self.headers)
            return getattr(self.inner, name)(request, **settings)

        return getattr(self.inner, name) if "close" in name else adding


class Player:
    """A blocking client runs on threads, so that one player serves all."""

    def __init__(self, orders):
        self.retrier = redial.Retrier(orders.value("policy"))
        self.options = {"follow_redirects": not orders.all("follow_none")}
        self.added = orders.headers("client_header")
        self.headers = {"user-agent": agent} if (agent := orders.text("user_agent")) else {}
        self.timeout = {"timeout": limit} if (limit := orders.seconds("client_timeout")) else {}
        self.connections = orders.value("max_connections")
        self.http2 = bool(orders.all("http2"))
        self.threads = ThreadPoolExecutor(100)

    def wrapped(self, kind, plain):
        inner = Adding(plain, self.added) if self.added else plain
        return kind(self.retrier, inner, other_origins=plain, **self.options)

    async def call(self, *arguments):
        return await asyncio.wrap_future(self.threads.submit(self.call_blocking, *arguments))

    async def close(self):
        self.client.close()
        self.threads.shutdown()


class Requests(Player):
    errors = requests.RequestException

    def __init__(self, orders):
        super().__init__(orders)
        size, block = self.connections or 100, bool(self.connections)
        plain = requests.adapters.HTTPAdapter(pool_maxsize=size, pool_block=block)
        self.client = requests.Session()
        self.client.adapters = {"": self.wrapped(redial.Adapter, plain)}
        self.client.headers.update(self.headers)

    def call_blocking(self, call):
        with call.catching(self.errors):
            data = call.pieces() if call.is_stream else call.body
            arguments = {"headers": call.headers, "data": data, "stream": True, **self.timeout}
            with self.client.request(call.method, call.url, **arguments) as call.response:
                time.sleep(call.read_after)
                # A read of a fixed size would lose the last bytes before a break.
                raw = call.response.raw
                for piece in iter(lambda: raw.read1(65536), b""):
                    call.received += piece


class Httpx(Player):
    def __init__(self, library, orders):
        super().__init__(orders)
        self.errors = library.TransportError
        limits = library.Limits(max_connections=self.connections)
        settings = {"verify": TLS, "limits": limits, "http1": not self.http2, "http2": self.http2}
        client, transport = self.classes(library, settings)
        self.client = client(
            transport=transport, follow_redirects=True, headers=self.headers, **self.timeout
        )

    def classes(self, library, settings):
        return library.Client, self.wrapped(redial.Transport, library.HTTPTransport(**settings))

    def call_blocking(self, call):
        with call.catching(self.errors):
            content = call.pieces() if call.is_stream else call.body
            sending = self.client.stream(
                call.method, call.url, headers=call.headers, content=content
            )
            with sending as call.response:
                time.sleep(call.read_after)
                for piece in call.response.iter_bytes():
                    call.received += piece


class AsyncHttpx(Httpx):
    def classes(self, library, settings):
        plain = library.AsyncHTTPTransport(**settings)
        return library.AsyncClient, self.wrapped(redial.AsyncTransport, plain)

    async def call(self, call):
        async def pieces():
            for piece in call.pieces():
                yield piece

        with call.catching(self.errors):
            content = pieces() if call.is_stream else call.body
            sending = self.client.stream(
                call.method, call.url, headers=call.headers, content=content
            )
            async with sending as call.response:
                await asyncio.sleep(call.read_after)
                async for piece in call.response.aiter_bytes():
                    call.received += piece

    async def close(self):
        await self.client.aclose()


class Call:
    def __init__(self, orders):
        self.method, self.url = orders.text("method"), orders.text("url")
        self.headers = orders.headers("header")
        self.is_stream = bool(orders.all("stream"))
        text = orders.text("body") or orders.text("stream") or ""
        self.body = (text * orders.value("repeat_body", 1)).encode() or None
        self.read_after = orders.seconds("read_after") or 0
        options = {name: orders.value(name) for name in ("idempotent", "max_attempts")}
        options |= {name: orders.seconds(name) for name in ("attempt_timeout", "deadline")}
        self.options = {name: value for name, value in options.items() if value is not None}
        self.response, self.error, self.received = None, None, bytearray()

    def pieces(self):
        return (self.body[at : at + 65536] for at in range(0, len(self.body), 65536))

    @contextmanager
    def catching(self, errors):
        try:
            with redial.options(**self.options):
                yield
        except (errors, urllib3.exceptions.HTTPError, asyncio.CancelledError) as error:
            self.error = error

    def report(self):
        report = {"end": "cancelled" if isinstance(self.error, asyncio.CancelledError) else "done"}
        if self.response is not None:
            read = "timed_out" if "Timeout" in type(self.error).__name__ else "broken"
            report["read"] = read if self.error else "whole"
            report["status"] = self.response.status_code
            report["should_retry"] = self.response.headers.get("x-should-retry", "")
        if stop := redial.stop_of(self.error if self.response is None else self.response):
            report |= {"end": stop.reason, "attempts": stop.attempts, "tag": stop.tag or ""}
            report |= {"may_have_run": int(stop.may_have_run), "failure": stop.failure or ""}
        return urlencode(report)


async def send(player, orders, report_to):
    calls = [Call(orders) for _ in range(orders.value("copies", 1))]
    waiting = iter(calls)

    async def work():
        for call in waiting:
            await player.call(call)

    workers = [asyncio.create_task(work()) for _ in range(orders.value("at_once", 1))]
    for url in orders.all("cancel_when"):
        await asyncio.to_thread(ask, "GET", url)
        workers[0].cancel()
    await asyncio.gather(*workers)
    for call in calls:
        ask("POST", f"{report_to}?{call.report()}", bytes(call.received))


async def play(make_player, case_url):
    orders, player = Orders(), None
    for line in ask("POST", case_url).splitlines():
        word, _, value = line.partition(" ")
        assert word in ORDERS.split()
        orders.lines.append((word, value))
        if word == "send":
            player = player or make_player(orders)
            await send(player, orders, value)
            orders = Orders()
    try:
        await asyncio.to_thread(ask, "GET", orders.text("verdict"))
    finally:
        await player.close()


PLAYERS = {
    "requests": Requests,
    "httpx": functools.partial(Httpx, httpx),
    "httpx-2": functools.partial(Httpx, httpx2),
    "asynchttpx": functools.partial(AsyncHttpx, httpx),
    "asynchttpx-2": functools.partial(AsyncHttpx, httpx2),
}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("driver", PLAYERS)
def test_the_wire_table(mock, driver):
    table = f"{mock.url}/wire/{driver}"
    names = ask("GET", table).split()
    assert len(names) > 100
    with ThreadPoolExecutor(16) as pool:
        plays = {
            it: pool.submit(asyncio.run, play(PLAYERS[driver], f"{table}/{it}")) for it in names
        }
    faults = [f"{name}: {it.exception()!r}" for name, it in plays.items() if it.exception()]
    if faults:
        pytest.fail("\n".join(faults).replace("\\n", "\n"), pytrace=False)
