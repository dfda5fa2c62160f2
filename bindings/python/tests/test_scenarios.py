"""Plays tests/scenarios on a virtual clock. Each call must go just as in `redial replay`."""

import heapq
import itertools
import json
import math
import os
import subprocess
from datetime import datetime

import pytest
from conftest import CHECKOUT

from redial import Policy, _core

FILES = sorted((CHECKOUT / "tests/scenarios").glob("*.jsonl"))
assert FILES

# In the order in which they happen at one instant.
REPLY, CANCEL, POLL = range(3)


def nanos(millis):
    return int(millis) * 10**6 + round(millis % 1 * 10**6)


def reply_of(script):
    body = bytes.fromhex(script.get("body_hex", "")) + script.get("body", "").encode()
    headers = [tuple(header) for header in script.get("headers", [])]
    return script.get("failure") or (script["status"], headers, body)


class Stage:
    def __init__(self, scenario):
        start = datetime.fromisoformat(scenario.get("start", "2026-03-15T12:00:00Z"))
        unix = round(start.timestamp() * 1000) * 10**6
        self.now, self.agenda, self.players = 0, [], []
        policy, seed = Policy(scenario.get("policy", "expand")), scenario.get("seed", 1)
        self.retrier = _core.Retrier(policy, seed=seed, clock=lambda: (self.now, unix + self.now))
        self.serial = itertools.count()
        for script in scenario["calls"]:
            for copy in range(script.get("repeat", 1)):
                at = nanos(script.get("at_ms", 0)) + copy * nanos(script.get("every_ms", 0))
                self.players.append(Player(self, script, (at, len(self.players))))

    def add(self, at, kind, player):
        event = (at, kind, player.age, next(self.serial), player)
        heapq.heappush(self.agenda, event)
        return event

    def play(self):
        while self.agenda:
            self.now, kind, *_, player = event = heapq.heappop(self.agenda)
            if "end" not in player.record and (kind != POLL or event is player.next_poll):
                player.take(kind)
        return [player.record for player in self.players]


class Player:
    def __init__(self, stage, script, age):
        self.stage, self.script, self.age = stage, script, age
        self.call = self.next_poll = None
        self.record = {"sends": []}
        self.poll_at(age[0])
        if "cancel_after_ms" in script:
            stage.add(age[0] + nanos(script["cancel_after_ms"]), CANCEL, self)

    def poll_at(self, at):
        if self.next_poll is None or at < self.next_poll[0]:
            self.next_poll = self.stage.add(at, POLL, self)

    def start(self):
        script = self.script
        names = "idempotent", "max_attempts", "priority", "cost", "scope", "key"
        options = {name: script.get(name) for name in names}
        for name in "deadline", "attempt_timeout", "max_queue":
            if f"{name}_ms" in script:
                options[name] = script[f"{name}_ms"] / 1000
        request = (
            script.get("method", ""),
            script.get("path", ""),
            [],
            script.get("request_body", ""),
        )
        return _core.Call(self.stage.retrier, options, request if any(request[:2]) else None)

    def scripted_reply(self):
        return self.script["replies"][: self.call.attempts][-1]

    def take(self, kind):
        call, now = self.call or self.start(), self.stage.now
        self.call = call
        if kind == REPLY:
            script = self.scripted_reply()
            call.reply(reply_of(script), script.get("redirected"))
            return self.poll_at(now)
        if kind == CANCEL:
            call.close()
        self.next_poll = None
        step = call.poll()
        if step == "send":
            self.record["sends"].append({"at_ms": now / 1e6, "timeout_ms": call.nanos / 1e6})
            after = nanos(self.scripted_reply().get("after_ms", 0))
            if after <= call.nanos:
                self.stage.add(now + after, REPLY, self)
            else:
                self.poll_at(now + call.nanos)
        elif step == "wait":
            self.poll_at(now + call.nanos)
            call.wake_with(lambda _: self.poll_at(self.stage.now))
        else:
            self.end(call.stop(), now)

    def end(self, stop, now):
        self.record |= {"end": stop["reason"] if stop else "done", "end_ms": now / 1e6}
        if stop:
            self.record |= {name: stop[name] for name in ("status", "tag", "may_have_run")}
            self.record["retry_in_ms"] = stop["retry_in"] and stop["retry_in"] * 1000
        self.call = None


def flat(record):
    sends = enumerate(record.pop("sends"))
    return record | {f"{name} {i}": value for i, send in sends for name, value in send.items()}


def is_same(got, expected):
    """Times pass through floating point."""
    if isinstance(got, float) and expected is not None:
        return math.isclose(got, expected, rel_tol=1e-12, abs_tol=1e-6)
    return got == expected


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_scenarios(file):
    scenarios = [json.loads(line) for line in file.read_text().splitlines() if line.strip()]
    replays = subprocess.check_output([os.environ["REDIAL_CLI"], "replay", "--json", file])
    for scenario, replay in zip(scenarios, replays.splitlines(), strict=True):
        for got, expected in zip(Stage(scenario).play(), json.loads(replay)["calls"], strict=True):
            assert len(got["sends"]) == len(expected["sends"]), scenario["name"]
            expected = flat(expected)
            for name, value in flat(got).items():
                assert is_same(value, expected[name]), (scenario["name"], name)
