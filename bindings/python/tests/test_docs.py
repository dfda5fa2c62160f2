"""Runs the programs in docs/python.md, and the vendors' packages by its recipes."""

import asyncio
import json
import re
import subprocess
import sys

import anthropic
import expandai
import httpx
import httpx2
import openai
import pytest
from conftest import BUSY, CHECKOUT, ask

import redial

PAGE = (CHECKOUT / "docs/python.md").read_text()
PROGRAMS = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
FETCH = expandai.FetchParams


def program(*marks, replacing=None):
    """Runs the one program that holds each mark, and returns their variables."""
    variables = {}
    for mark in marks:
        [source] = [it for it in PROGRAMS if mark in it]
        if replacing:
            source = source.replace(*replacing)
        exec(source, variables)
    return variables


def test_the_first_program(mock):
    urls = mock.script(BUSY, {"body": "hello"}), mock.script({"status": 404}, name="b")
    output = subprocess.check_output([sys.executable, "-c", PROGRAMS[0], *urls], text=True)
    done, stopped = sorted(output.splitlines())
    assert done == f"{urls[0]} has 5 bytes"
    assert stopped.startswith(urls[1]) and "status 404" in stopped


def test_a_session_with_options(mock):
    found = program("requests.Session()", "def search")
    assert found["search"](found["session"], mock.script({"drop": True}, {})).ok
    assert found["retrier"].usage().retries == 1


def test_any_other_client(mock):
    mock.script(BUSY, {"body": "hello"})
    assert program("http.client")["get"](mock.url.removeprefix("http://"), "/run/a") == b"hello"


def test_a_fleet(store):
    retrier = program("fleet=", replacing=("redis://127.0.0.1:6379", store))["retrier"]
    assert retrier.usage().fleet == "shared"


@pytest.fixture
def models(mock, monkeypatch):
    for vendor, path in ("OPENAI", "/v1"), ("ANTHROPIC", ""):
        monkeypatch.setenv(f"{vendor}_BASE_URL", mock.url + path)
        monkeypatch.setenv(f"{vendor}_API_KEY", "test-key")
    found = program("AsyncOpenAI(")
    return {"openai": found["openai"].chat.completions, "anthropic": found["anthropic"].messages}


def prompt(text, **more):
    return {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": text}], **more}


@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
def test_a_batch_gets_through_a_models_limit(mock, models, vendor):
    mock.put("/models", {"limit": {"requests": 20, "tokens": 100000}, "minute_ms": 2000})

    async def batch():
        return await asyncio.gather(*(models[vendor].create(**prompt(f"{i}")) for i in range(50)))

    assert len(asyncio.run(batch())) == 50
    assert json.loads(ask("GET", f"{mock.url}/models"))["m"]["accepted"] == 50


@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("step", "kind", "reason"),
    [
        ({"status": 400}, "BadRequestError", "rejected"),
        ({"drop": True}, "APIConnectionError", "outcome_unknown"),
    ],
)
def test_an_sdks_exception_has_the_stop(mock, models, vendor, step, kind, reason):
    mock.script(step, name="v1")
    with pytest.raises(getattr(sys.modules[vendor], kind)) as caught:
        asyncio.run(models[vendor].create(**prompt("hello")))
    assert redial.stop_of(caught.value).reason == reason
    assert len(mock.arrivals("v1")) == 1


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_openai_streams_when_blocking(mock, library):
    mock.put("/models", {})
    client = library.Client(transport=redial.Transport("openai"))
    sdk = openai.OpenAI(base_url=f"{mock.url}/v1", api_key="k", http_client=client, max_retries=0)
    chunks = list(sdk.chat.completions.create(**prompt("hello", stream=True)))
    assert chunks and all(chunk.choices for chunk in chunks[:1])


def test_anthropic_when_blocking(mock):
    mock.put("/models", {})
    client = httpx2.Client(transport=redial.Transport("anthropic"))
    sdk = anthropic.Anthropic(base_url=mock.url, api_key="k", http_client=client, max_retries=0)
    assert sdk.messages.create(**prompt("hello")).content


@pytest.fixture
def expand(mock, monkeypatch):
    monkeypatch.setenv("EXPAND_API_KEY", "test-key")
    found = program("Expand(", "def fetch", replacing=("https://api.expand.ai", mock.url))
    assert found["client"].base_url.host == "127.0.0.1"
    return found


def test_a_slow_fetch_arrives_once(mock, expand):
    # By default the SDK gives an attempt 20 s.
    mock.script({"delay_ms": 21000, "body": "page"}, name="v1")
    assert expand["expand"].fetch(FETCH(url="https://example.com")) == "page"
    assert len(mock.arrivals("v1")) == 1


def test_a_529_is_repeated_and_a_504_is_not(mock, expand):
    assert "Example" in expand["expand"].fetch(FETCH(url="https://example.com/busy-once"))
    with pytest.raises(expandai.ExpandAPIError):
        expand["expand"].fetch(FETCH(url="https://example.com/slow"))
    assert [arrival["status"] for arrival in mock.arrivals("v1")] == [529, 200, 504]


def test_async_expand(mock):
    transport = redial.AsyncTransport("expand", attempt_timeout=180)
    headers = {"x-expand-api-key": "test-key"}
    client = httpx.AsyncClient(base_url=mock.url, headers=headers, transport=transport)
    sdk = expandai.AsyncExpand(
        api_key="k", base_url=mock.url, http_client=client, max_retries=0, timeout_ms=86_400_000
    )
    with pytest.raises(expandai.ExpandAPIError):
        asyncio.run(sdk.fetch(FETCH(url="https://example.com/slow")))
    assert len(mock.arrivals("v1")) == 1


def test_typed_errors(expand):
    assert expand["fetch"]("https://example.com/blocked") is None
    with pytest.raises(redial.expand.FetchCaptureTimeout) as caught:
        expand["fetch"]("https://example.com/slow")
    assert (caught.value.http_status, caught.value.timeout_ms) == (504, 300)
