"""Fleets, and retriers that were made before a fork."""

import logging
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from conftest import QUICK, eventually

import redial

# Threads are running at these forks on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def in_children(count, work):
    children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(count)]
    for child in children:
        child.start()
    try:
        eventually(lambda: not any(child.is_alive() for child in children))
    finally:
        for child in children:
            child.kill()
    assert [child.exitcode for child in children] == [0] * count


def succeed(_attempt):
    return redial.Reply(200)


def test_four_processes_keep_one_limit(mock, store):
    policy = {**QUICK, "rate_limit": {"requests": 20, "per_ms": 2000}}
    url = mock.script({})
    retrier = redial.Retrier(policy, fleet=(store, "four"))
    client = httpx.Client(transport=redial.Transport(retrier))
    client.get(url)

    def work():
        with ThreadPoolExecutor(5) as pool:
            assert all(it.is_success for it in pool.map(client.get, [url] * 15))
        assert retrier.usage().fleet == "shared"

    in_children(4, work)
    arrivals = mock.arrivals()
    # Times count from the mock's start, so a request that is slow to arrive can't fail this.
    assert [it["at_ms"] >= n // 20 * 2000 for n, it in enumerate(arrivals)] == [True] * 61
    assert arrivals[0]["connection"] not in [arrival["connection"] for arrival in arrivals[1:]]
    assert retrier.usage().month_count == 61


@pytest.mark.parametrize("in_fleet", [False, True])
def test_a_fork_among_busy_threads_never_hangs(store, in_fleet):
    policy = {**QUICK, "max_in_flight": 2, "attempt_timeout_ms": 3600000}
    retrier = redial.Retrier(policy, fleet=(store, "busy") if in_fleet else None)
    finished = threading.Event()

    def slowly(_attempt):
        finished.wait(0.001)
        return redial.Reply(200)

    def keep_busy():
        while not finished.is_set():
            retrier.run(slowly)
            retrier.usage()

    def work():
        retrier.run(succeed)
        assert retrier.usage().fleet == ("shared" if in_fleet else None)

    with ThreadPoolExecutor(4) as pool:
        threads = [pool.submit(keep_busy) for _ in range(4)]
        try:
            in_children(30, work)
        finally:
            finished.set()
        for thread in threads:
            thread.result()


def test_a_child_outside_a_fleet_keeps_the_limits_and_says_so(caplog):
    retrier = redial.Retrier("expand")
    retrier.set_limits({"rate_limit": {"requests": 10}})
    retrier.set_limits({"rate_limit": {"requests": 3}}, key="tenant")
    retrier.run(succeed)

    def work():
        assert (retrier.usage().room, retrier.usage(key="tenant").room) == (9, 3)
        assert [record.redial_event for record in caplog.records] == ["fork"]

    in_children(1, work)


def test_a_call_in_a_fleet_does_not_cross_a_fork(store):
    retrier, parent = redial.Retrier(QUICK, fleet=(store, "inside")), os.getpid()

    def send(_attempt):
        child = os.fork()
        return redial.Reply(200, content=str(child and os.waitpid(child, 0)[1]))

    try:
        assert retrier.run(send).content == "0"
    except RuntimeError as error:
        if os.getpid() != parent:
            os._exit("forked" not in str(error))
        raise
    finally:
        if os.getpid() != parent:
            os._exit(1)


def test_a_store_that_is_down_is_logged(tmp_path, caplog):
    retrier = redial.Retrier(QUICK, fleet=(f"redis+unix://{tmp_path}/none", "down"))
    eventually(lambda: retrier.run(succeed) and caplog.records)
    assert (caplog.records[0].levelno, caplog.records[0].redial_event) == (logging.WARNING, "fleet")
    assert retrier.usage().fleet == "down"


def test_a_program_that_ends_on_a_refusal_pauses_the_others(store):
    program = f"""import redial
retrier = redial.Retrier("expand", fleet=({store!r}, "ending"))
retrier.run(lambda _: redial.Reply(429, {{"retry-after": "3600"}}))"""
    ended = subprocess.run([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 1 and "Stopped" in ended.stderr
    assert redial.Retrier("expand", fleet=(store, "ending")).usage().paused_for > 3000
