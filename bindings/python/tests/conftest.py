"""The mock, and one way to use each of the five clients. `make test-python` runs the tests."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import httpx
import httpx2
import pytest
import requests

import redial

CHECKOUT = Path(__file__).resolve().parents[3]
QUICK = {"extends": "http", "backoff": {"initial_ms": 5, "max_ms": 20}}
BUSY = {"status": 429, "headers": [["retry-after", "0"]]}

for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[name]


def stay_on_loopback(event, arguments):
    """The vendors' packages would call their real hosts by default."""
    if event == "socket.getaddrinfo":
        assert arguments[0] in ("127.0.0.1", b"127.0.0.1", "localhost", b"localhost"), arguments


sys.addaudithook(stay_on_loopback)


def ask(method, url, body=b""):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, method=method)) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        raise AssertionError(error.read().decode()) from None


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Mock:
    def __init__(self, url):
        self.url = url

    def put(self, path, value):
        ask("PUT", self.url + path, json.dumps(value).encode())

    def script(self, *steps, name="a"):
        self.put(f"/script/{name}", steps)
        return f"{self.url}/run/{name}"

    def arrivals(self, name="a"):
        arrivals = json.loads(ask("GET", f"{self.url}/arrivals/{name}"))
        return [{**arrival, "headers": dict(arrival["headers"])} for arrival in arrivals]


@pytest.fixture
def mock():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(os.environ["REDIAL_MOCK"], text=True, **pipes) as process:
        yield Mock(process.stdout.readline().strip())


other_mock = pytest.fixture(mock.__wrapped__, name="other_mock")


class Client:
    """Makes requests with a library's own arguments, and returns its response, read."""

    def __init__(self, name):
        self.name = name
        self.library = {"httpx": httpx, "httpx2": httpx2, "requests": requests}[name.split("-")[0]]
        self.body = "data" if name == "requests" else "content"

    def open(self, retrier=QUICK, **options):
        if self.name == "requests":
            self.session = requests.Session()
            self.session.mount("http://", redial.Adapter(retrier, **options))
        elif self.name.endswith("async"):
            transport = redial.AsyncTransport(retrier, **options)
            self.session = self.library.AsyncClient(transport=transport, follow_redirects=True)
        else:
            transport = redial.Transport(retrier, **options)
            self.session = self.library.Client(transport=transport, follow_redirects=True)
        return self

    def request(self, method, url, **arguments):
        response = self.session.request(method, url, **arguments)
        return self.loop.run_until_complete(response) if self.name.endswith("async") else response


@pytest.fixture(params=["httpx", "httpx-async", "httpx2", "httpx2-async", "requests"])
def client(request):
    client = Client(request.param)
    with asyncio.Runner() as runner:
        client.loop = runner.get_loop()
        yield client
        if client.name.endswith("async"):
            runner.run(client.session.aclose())
        else:
            client.session.close()


@pytest.fixture
def store(tmp_path):
    """The URL of a Valkey or Redis of the test's own, which may be slow on a busy machine."""
    program = shutil.which("valkey-server") or "redis-server"
    path = tmp_path / "s"
    command = [program, "--port", "0", "--unixsocket", path, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tmp_path) as server:
        with socket.socket(socket.AF_UNIX) as probe:
            eventually(lambda: probe.connect_ex(str(path)) == 0)
        yield f"redis+unix://{path}?timeout_ms=30000"
        server.kill()
