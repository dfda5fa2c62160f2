"""Policies, saved state, the driver around a function, `decide`, and bad arguments."""

import asyncio
import json
import pickle
import tomllib

import httpx
import pytest
import requests
from conftest import CHECKOUT, QUICK

import redial
from redial import Failed, Reply, Retrier, Stopped


def playing(*outcomes):
    def send(attempt):
        outcome = outcomes[attempt.number - 1]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return send


@pytest.fixture(params=["blocking", "async"])
def run(request):
    def run_async(retrier, send, **options):
        async def send_async(attempt):
            return send(attempt)

        return asyncio.run(retrier.run_async(send_async, **options))

    return Retrier.run if request.param == "blocking" else run_async


def test_a_function_is_retried(run):
    send = playing(Failed("not_sent"), Reply(429, {"Retry-After": "0"}), Reply(200, content="yes"))
    assert run(Retrier(QUICK), send).content == "yes"


@pytest.mark.parametrize(
    ("error", "failure"), [(OSError("reset"), "interrupted"), (TimeoutError(), "timed_out")]
)
def test_an_unsorted_error_is_repeated_only_if_harmless(run, error, failure):
    with pytest.raises(Stopped) as caught:
        run(Retrier(QUICK), playing(error))
    assert (caught.value.stop.reason, caught.value.stop.failure) == ("outcome_unknown", failure)
    assert caught.value.__cause__ is error
    assert pickle.loads(pickle.dumps(caught.value)).stop == redial.stop_of(caught.value)
    with redial.options(idempotent=True):
        assert run(Retrier(QUICK), playing(error, Reply(200))).status_code == 200


def test_an_exception_may_hold_the_response(run):
    error = httpx.HTTPStatusError("gone", request=None, response=httpx.Response(404))
    with pytest.raises(Stopped) as caught:
        run(Retrier(QUICK), playing(error))
    assert (caught.value.stop.reason, caught.value.response) == ("rejected", error.response)


def test_a_reply_corrects_its_cost(run):
    retrier = Retrier(QUICK | {"rate_limit": {"cost": 100, "per_ms": 3600000}})
    for _ in range(2):
        run(retrier, playing(Reply(200, cost=5)), cost=90, max_queue=0)
    assert retrier.usage().sends == 2


def test_an_async_attempt_is_timed_out():
    with pytest.raises(Stopped) as caught:
        asyncio.run(Retrier(QUICK).run_async(lambda _: asyncio.sleep(3600), attempt_timeout=0.05))
    assert caught.value.stop.failure == "timed_out"


def test_options_nest():
    timeouts = []

    def send(attempt):
        timeouts.append(attempt.timeout)
        return Reply(200)

    retrier = Retrier("http")
    with redial.options(attempt_timeout=7):
        with redial.options(priority=1):
            retrier.run(send)
        retrier.run(send, attempt_timeout=3)
    retrier.run(send)
    assert timeouts == [7, 3, 60]


def test_state_limits_and_labels():
    before = Retrier("expand")
    before.set_month_count(9000)
    before.run(playing(Reply(200)), key="tenant")
    after = Retrier("expand", state=before.save())
    assert (after.usage().month_count, after.usage(key="tenant").month_count) == (9000, 1)
    after.set_limits({"rate_limit": {"requests": 600}})
    assert after.usage().room == 600


def test_a_pause_is_lifted():
    retrier = Retrier("expand")
    with pytest.raises(Stopped):
        retrier.run(playing(Reply(429, {"retry-after": "3600"})))
    assert retrier.usage().paused_for > 3000
    retrier.lift_pause()
    assert retrier.usage().paused_for is None


def test_a_policy_file_extends_another(tmp_path):
    (tmp_path / "base.json").write_text('\ufeff{"extends": "http",\r\n"max_attempts": 7}')
    (tmp_path / "team.json").write_text('{"extends": "base.json"}')
    for source in tmp_path / "team.json", str(tmp_path / "team.json"):
        assert json.loads(redial.Policy(source).to_json())["max_attempts"] == 7
    (tmp_path / "base.json").write_text('{"extends": "team.json"}')
    with pytest.raises(ValueError, match="extend one another"):
        redial.Policy(tmp_path / "team.json")


def test_decide():
    retry = redial.decide("expand", Reply(529, [("Retry-After", "5")]))
    assert retry.reason == "hint" and 5 <= retry.delay <= 6.25
    assert redial.decide("http", httpx.Response(200)) == redial.Done()
    assert redial.decide("http", OSError()).reason == "outcome_unknown"
    assert isinstance(redial.decide("http", OSError(), request=("GET", "/", {})), redial.Retry)
    assert redial.decide("http", Reply(429), attempt=99).reason == "attempts_exhausted"
    assert redial.decide("http", Reply(429), elapsed=10, deadline=5).reason == "deadline"
    assert redial.decide("http", Reply(400), may_have_run=True).may_have_run


def test_each_error_of_the_table_has_its_class_and_fields():
    table = tomllib.loads((CHECKOUT / "src/expand/errors.toml").read_text())
    for tag, row in table["errors"].items():
        error = redial.expand.error(row["status"][0], json.dumps({"_tag": tag}))
        assert type(error) is getattr(redial.expand, tag)
        declared = {*type(error).__annotations__, *redial.expand.ApiError.__annotations__}
        assert set(vars(error)) == declared


def test_an_errors_fields():
    issues = [{"_tag": "Missing", "path": ["url"], "message": "is missing"}]
    error = redial.expand.error(400, json.dumps({"_tag": "HttpApiDecodeError", "issues": issues}))
    assert error.issues == [{"tag": "Missing", "path": ["url"], "message": "is missing"}]
    assert "url: is missing" in str(pickle.loads(pickle.dumps(error)))
    for reason in "InvalidSession", "New":
        body = json.dumps({"_tag": "AuthFailed", "reason": reason})
        assert redial.expand.error(401, body).reason == reason
    other = redial.expand.error(502, b"\xff<html>")
    assert (type(other), other.tag, other.text) == (redial.expand.ApiError, None, "\ufffd<html>")


def run_with(outcome=None, **options):
    return Retrier(QUICK).run(playing(outcome), **options)


@pytest.mark.parametrize(
    ("kind", "cause", "mistake"),
    [
        (ValueError, "one of .*openai", lambda: Retrier("opneai")),
        (ValueError, "backoff.jitter", lambda: Retrier({"backoff": {"jitter": 2}})),
        (TypeError, "a policy must be", lambda: Retrier(None)),
        (TypeError, "not JSON serializable", lambda: Retrier({"rules": {1}})),
        (ValueError, "state", lambda: Retrier("http", state="{")),
        (TypeError, "state must be", lambda: Retrier("http", state={})),
        (ValueError, "URL", lambda: Retrier("http", fleet=("nonsense", "name"))),
        (TypeError, "tuple", lambda: Retrier("http", fleet="redis://127.0.0.1")),
        (ValueError, "count is out of range", lambda: Retrier("http").set_month_count(-1)),
        (TypeError, 'no option "retries"', lambda: redial.Transport("http", retries=3)),
        (TypeError, 'no option "retries"', lambda: redial.Transport("http", retries=None)),
        (TypeError, "handle_request", lambda: redial.Transport("http", httpx.AsyncBaseTransport())),
        (
            ValueError,
            "max_retries",
            lambda: redial.Adapter("http", requests.adapters.HTTPAdapter(max_retries=3)),
        ),
        (ValueError, "deadline must be", lambda: redial.options(deadline=-1).__enter__()),
        (ValueError, "max_queue must be", lambda: run_with(max_queue=float("nan"))),
        (TypeError, "deadline must be", lambda: run_with(deadline="5")),
        (TypeError, "idempotent must be", lambda: run_with(idempotent="no")),
        (TypeError, "max_attempts must be", lambda: run_with(max_attempts=2.5)),
        (ValueError, "priority is out of range", lambda: run_with(priority=10**100)),
        (TypeError, "key must be", lambda: run_with(key=7)),
        (TypeError, "send must be", lambda: Retrier("http").run("url")),
        (TypeError, "expected a response", lambda: run_with("text")),
        (ValueError, "status", lambda: run_with(Reply(70000))),
        (ValueError, "100", lambda: run_with(Reply(100))),
        (TypeError, "str or bytes", lambda: run_with(Reply(429, {"retry-after": 5}))),
        (ValueError, "not_sent", lambda: run_with(Failed("lost"))),
        (ValueError, "attempt", lambda: redial.decide("http", Reply(200), attempt=0)),
        (ValueError, "status", lambda: redial.expand.error(-1, b"")),
    ],
)
def test_a_bad_argument_names_its_cause(kind, cause, mistake):
    with pytest.raises(kind, match=cause):
        mistake()


@pytest.mark.parametrize("seconds", [1e18, 1e300, float("inf")])
def test_a_huge_time_is_no_limit(seconds):
    times = dict.fromkeys(["deadline", "max_queue", "attempt_timeout"], seconds)
    assert run_with(Reply(200), **times).status_code == 200
    assert redial.decide("http", Reply(200), elapsed=seconds) == redial.Done()
