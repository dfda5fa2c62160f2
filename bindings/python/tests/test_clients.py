"""What users of each library expect, beyond the wire table."""

import asyncio
import gzip
import io
import logging
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import httpx
import httpx2
import pytest
import requests
from conftest import BUSY, QUICK, eventually

import redial

ONE_AN_HOUR = {**QUICK, "rate_limit": {"requests": 1, "per_ms": 3600000}, "max_wait_ms": 7200000}


def moved(status, location, *headers):
    return {"status": status, "headers": [["location", location], *headers]}


def timeout_error(client):
    return requests.Timeout if client.name == "requests" else client.library.TimeoutException


def test_a_stop_comes_with_the_response_or_the_librarys_error(client, mock):
    client.open()
    assert redial.stop_of(client.request("GET", mock.script({}))) is None
    response = client.request("GET", mock.script({"status": 404, "body": "gone"}))
    assert (response.text, redial.stop_of(response).reason) == ("gone", "rejected")
    with pytest.raises(Exception, match="404") as caught:
        response.raise_for_status()
    assert redial.stop_of(caught.value).body == b"gone"

    broken = requests.ConnectionError if client.name == "requests" else client.library.ProtocolError
    with pytest.raises(broken) as caught:
        client.request("POST", mock.script({"drop": True}))
    assert redial.stop_of(caught.value).may_have_run


def test_responses_and_errors_can_go_between_processes(client, mock):
    client.open()
    mock.script({"status": 404, "body": "gone"}, name="b")
    response = pickle.loads(pickle.dumps(client.request("GET", mock.script(moved(302, "b")))))
    assert (response.text, str(response.url)[-2:], len(response.history)) == ("gone", "/b", 1)
    with redial.options(deadline=0), pytest.raises(timeout_error(client)) as caught:
        client.request("GET", mock.url)
    assert redial.stop_of(pickle.loads(pickle.dumps(caught.value))).reason == "deadline"


def test_max_queue_stops_a_call_that_would_wait(client, mock):
    client.open(ONE_AN_HOUR, max_queue=0).request("GET", url := mock.script({}))
    with pytest.raises(timeout_error(client)) as caught:
        client.request("GET", url)
    stop = redial.stop_of(caught.value)
    assert (stop.reason, stop.held_by, stop.attempts) == ("wait_too_long", "rate_limit", 0)


def test_a_file_goes_again_from_where_it_began(client, mock, tmp_path):
    text = "".join(f"{number} " for number in range(100000))
    (path := tmp_path / "file").write_text("skipped " + text)
    with path.open("rb") as file:
        file.seek(8)
        body = anyio.wrap_file(file) if client.name.endswith("async") else file
        arguments = {client.body: body, "headers": {"content-length": str(len(text))}}
        assert client.open().request("POST", mock.script(BUSY, {}), **arguments).status_code == 200
    assert [arrival["body"] == text for arrival in mock.arrivals()] == [True, True]


def test_a_multipart_form_goes_again(client, mock):
    form = {"data": {"purpose": "batch"}, "files": {"file": io.BytesIO(b"a line\n" * 100000)}}
    assert client.open().request("POST", mock.script(BUSY, {}), **form).status_code == 200
    first, second = (arrival["body"] for arrival in mock.arrivals())
    assert first == second and first.count("a line") == 100000


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_a_form_with_a_pipe_goes_once(library, mock):
    class Pipe(io.RawIOBase):
        read = io.BytesIO(b"data").read

    with library.Client(transport=redial.Transport(QUICK)) as session:
        assert session.post(mock.script(BUSY, {}), files={"file": Pipe()}).status_code == 429
    assert len(mock.arrivals()) == 1


def test_a_compressed_error_is_read_for_its_tag(client):
    body = b'{"_tag": "Verdict", "more": "' + os.urandom(200000).hex().encode() + b'"}'

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 502 No\r\ncontent-encoding: gzip\r\n\r\n")
            self.wfile.write(gzip.compress(body))

    rules = [{"tag": "Verdict", "status": 502, "action": "reject"}]
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request).start()
        client.open({**QUICK, "tag": "/_tag", "rules": rules})
        response = client.request("GET", f"http://127.0.0.1:{server.server_port}")
    assert response.content == body
    assert (redial.stop_of(response).tag, redial.stop_of(response).attempts) == ("Verdict", 1)


def test_the_callers_timeout_outlasts_the_policys_and_ignores_the_queue(client, mock):
    client.open({**QUICK, "attempt_timeout_ms": 100})
    url = mock.script({"status": 429, "headers": [["retry-after", "4"]]}, {"delay_ms": 300})
    assert client.request("POST", url, timeout=3.5).status_code == 200


def test_the_callers_timeout_cuts_an_attempt(client, mock):
    with pytest.raises(timeout_error(client)) as caught:
        client.open().request("POST", mock.script({"fault": "hang"}), timeout=0.5)
    assert redial.stop_of(caught.value).failure == "timed_out"


def test_a_deadline_cuts_the_callers_timeout(client, mock):
    client.open(deadline=1, min_attempt=0)
    with pytest.raises(timeout_error(client)):
        client.request("POST", mock.script({"fault": "hang"}), timeout=3600)


def test_the_default_of_httpx_cuts_no_answer(mock):
    with httpx.Client(transport=redial.Transport("expand")) as session:
        assert session.post(mock.script({"delay_ms": 5500})).status_code == 200


def test_none_is_no_timeout_in_httpx(mock):
    with httpx.Client(transport=redial.Transport(QUICK | {"attempt_timeout_ms": 50})) as session:
        assert session.post(mock.script({"delay_ms": 500}), timeout=None).status_code == 200


def test_cookies_follow_a_redirect_and_reach_the_jar(client, mock):
    mock.script({}, name="b")
    client.open().session.cookies.set("old", "1")
    response = client.request("POST", mock.script(moved(303, "b", ["set-cookie", "id=7; Path=/"])))
    assert mock.arrivals("b")[0]["headers"]["cookie"] == "old=1; id=7"
    assert client.session.cookies["id"] == "7"
    assert str(response.url).endswith("/run/b") and response.history[0].status_code == 303


def test_another_origin_sets_no_cookie_for_the_first(client, mock, other_mock):
    other = other_mock.script({"headers": [["set-cookie", "id=7; Path=/"]]})
    client.open().request("GET", mock.script(moved(302, other.replace("127.0.0.1", "localhost"))))
    client.request("GET", mock.script({}))
    assert "cookie" not in mock.arrivals()[0]["headers"]


def test_a_hop_goes_past_a_transport_that_signs(mock, other_mock):
    class Signing(httpx.HTTPTransport):
        def handle_request(self, request):
            request.headers["x-signature"] = "secret"
            return super().handle_request(request)

    with httpx.Client(transport=redial.Transport(QUICK, Signing())) as session:
        session.get(mock.script(moved(302, other_mock.script({}))))
    assert "x-signature" in mock.arrivals()[0]["headers"]
    assert "x-signature" not in other_mock.arrivals()[0]["headers"]


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_a_transport_with_no_socket_is_wrapped(library):
    statuses = iter([429, 200])
    inner = library.MockTransport(lambda it: library.Response(next(statuses), content=it.content))
    with library.Client(transport=redial.Transport(QUICK, inner)) as session:
        assert session.post("http://127.0.0.1/", content="echo").text == "echo"


def test_the_environments_proxy_is_used(client, mock, monkeypatch):
    monkeypatch.setenv("http_proxy", mock.url)
    response = client.open().request("GET", "http://127.0.0.1:1/")
    assert response.status_code == 404


def test_a_cost_is_corrected(client, mock):
    limit = {"rate_limit": {"cost": 100, "per_ms": 3600000}, "max_wait_ms": 7200000}
    response = client.open(QUICK | limit, cost=90, max_queue=0).request("GET", mock.script({}))
    redial.correct_cost(response, 5)
    assert client.request("GET", mock.script({})).status_code == 200
    with pytest.raises(ValueError, match="corrected"):
        redial.correct_cost(response, 5)


def test_events_are_logged_without_the_request(client, mock, caplog):
    caplog.set_level(logging.DEBUG, "redial")
    client.open().request("GET", mock.script({"status": 503}, {}) + "?key=secret")
    records = [record for record in caplog.records if record.name == "redial"]
    assert [record.redial_event for record in records] == ["send", "wait", "send", "done"]
    assert "after 503" in records[1].getMessage()
    assert not any("secret" in record.getMessage() for record in records)


@pytest.mark.parametrize("client", ["httpx", "httpx2", "requests"], indirect=True)
@pytest.mark.parametrize("state", ["waiting", "in_flight"])
def test_ctrl_c_ends_a_call_and_frees_its_place(client, mock, state):
    retrier = redial.Retrier(ONE_AN_HOUR)
    url = mock.script({} if state == "waiting" else {"fault": "hang"})
    client.open(retrier)
    if state == "waiting":
        client.request("GET", url)

    def interrupt():
        eventually(lambda: getattr(retrier.usage(), state) and mock.arrivals())
        time.sleep(0.1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # A job in the background starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt) as _holds_the_frames:
        client.request("GET", url)
    assert getattr(retrier.usage(), state) == 0


def test_a_cancelled_task_frees_its_place(mock):
    transport, url = redial.AsyncTransport(ONE_AN_HOUR), mock.script({})

    async def main():
        async with httpx.AsyncClient(transport=transport) as session:
            await session.get(url)
            task = asyncio.create_task(session.get(url))
            await asyncio.to_thread(eventually, lambda: transport.retrier.usage().waiting)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() and transport.retrier.usage().waiting == 0

    asyncio.run(main())


def test_a_refusal_counts_though_its_caller_gives_up_on_the_body(mock):
    transport = redial.AsyncTransport("expand")
    url = mock.script({"status": 429, "fill_to": 100, "stall_after": 1})

    async def cancel_at_the_body(event, _):
        if event.endswith("receive_response_body.started"):
            asyncio.current_task().cancel()

    with pytest.raises(asyncio.CancelledError):
        session = httpx.AsyncClient(transport=transport)
        asyncio.run(session.get(url, extensions={"trace": cancel_at_the_body}))
    assert transport.retrier.usage().throttles == 1


def test_threads_and_event_loops_share_a_key(mock):
    retrier = redial.Retrier({**QUICK, "max_in_flight": 1})
    url = mock.script({"delay_ms": 20})

    async def tasks():
        async with httpx2.AsyncClient(transport=redial.AsyncTransport(retrier)) as session:
            await asyncio.gather(*(session.get(url) for _ in range(10)))

    with requests.Session() as session, ThreadPoolExecutor(12) as pool:
        session.mount("http://", redial.Adapter(retrier))
        jobs = [pool.submit(asyncio.run, tasks()) for _ in range(2)]
        for job in jobs + [pool.submit(session.get, url) for _ in range(10)]:
            job.result()
    times = [arrival["at_ms"] for arrival in mock.arrivals()]
    assert len(times) == 30 and min(b - a for a, b in zip(times, times[1:], strict=False)) >= 19


def test_a_batch_beyond_the_pool_hears_of_a_refusal(mock):
    url = mock.script({"status": 429, "headers": [["retry-after", "3600"]]})

    async def main():
        async with httpx.AsyncClient(transport=redial.AsyncTransport("openai")) as session:
            await asyncio.gather(*(session.get(url) for _ in range(400)), return_exceptions=True)

    asyncio.run(main())
    assert len(mock.arrivals()) <= 110


def test_a_deadline_ends_the_wait_for_a_connection(mock):
    inner = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_connections=1))
    session, url = (
        httpx.AsyncClient(transport=redial.AsyncTransport(QUICK, inner)),
        mock.script({"fault": "hang"}),
    )

    async def main():
        first = asyncio.create_task(session.post(url))
        await asyncio.to_thread(eventually, mock.arrivals)
        with redial.options(deadline=0.2), pytest.raises(httpx.PoolTimeout) as caught:
            await session.post(url)
        assert (redial.stop_of(caught.value).reason, first.done()) == ("deadline", False)

    asyncio.run(main())


@pytest.mark.parametrize(("phases", "sends"), [(["pool"], 2), (["pool", "write"], 1)])
def test_a_post_goes_again_only_if_its_connection_closed_before_any_write(phases, sends):
    seen = []

    def as_httpcore_does(request):
        seen.append([request.extensions["timeout"].get(phase) for phase in phases])
        if len(seen) == 1:
            raise httpx.LocalProtocolError("the HTTP/2 connection is closed")
        return httpx.Response(200)

    transport = redial.Transport(QUICK, httpx.MockTransport(as_httpcore_does))
    with httpx.Client(transport=transport) as session, suppress(httpx.LocalProtocolError):
        session.post("http://127.0.0.1/")
    assert len(seen) == sends


def test_calls_that_wait_hold_no_connection(mock):
    inner = httpx.HTTPTransport(limits=httpx.Limits(max_connections=1))
    url = mock.script({"status": 503, "body": "busy", "headers": [["retry-after", "1"]]}, {})
    with httpx.Client(transport=redial.Transport(QUICK, inner)) as session:
        session.get(url)
    assert len({arrival["connection"] for arrival in mock.arrivals()}) == 1
