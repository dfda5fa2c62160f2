"""Runs crowds of calls against real rate limiters. `make bench-real` builds what it needs.

Each cell is one client and a server of its own, and a few run at once. A client takes a URL and
the numbers of calls and of workers. It prints the calls that finished, the 429s to sends that it
made after its first reply, and the seconds.

A driver's client may be given a second URL, which it calls ten times a second while the crowd runs,
through the same retrier. It then also prints the seconds of the slowest such call, or inf if any failed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
CALLS, WORKERS = 600, 100
IDEAL_SECONDS, MOST_REFUSALS = 30, 30
SLOWEST_BYSTANDER_SECONDS = 0.5
GIVE_UP_SECONDS = 300
# Between the starts of clients, so that one's start-up doesn't smear another's opening wave.
STAGGER_SECONDS = 0.7
CELLS_AT_ONCE = 7  # More would measure the machine.

ZONES = """
    limit_req_zone $server_port zone=rate:1m rate=20r/s;
    limit_conn_zone $server_port zone=connections:1m;
    limit_req_status 429;
    limit_conn_status 429;
    error_log /dev/null;
"""
# botocore knows a throttle by its AWS error code, and reads this header only on an error.
LOCATION = """location {path} {{
    {limit};
    add_header x-amzn-errortype TooManyRequestsException always;
    rewrite ^ /run/work break;
    proxy_pass {backend};
}}"""
# Each set-up's limited path, its directive, and its backend's milliseconds.
NGINX = {
    "nginx-burst": ("/", "limit_req zone=rate burst=10 nodelay", 0),
    "nginx-tight": ("/", "limit_req zone=rate", 0),
    "nginx-cap": ("/", "limit_conn connections 10", 500),
    "nginx-route": ("/search", "limit_req zone=rate burst=10 nodelay", 0),
}
SERVERS = [*NGINX, "express"]
DRIVERS = ["reqwest", "go", "python"]
CLIENTS = [*DRIVERS, "botocore", "tenacity", "httpx-retries", "bare"]


class Result(NamedTuple):
    finished: int
    refusals: int
    seconds: float
    slowest_bystander: float = 0

    def __str__(self) -> str:
        bystander = f" / {self.slowest_bystander:.2f}" if self.slowest_bystander else ""
        return f"{self.finished} / {self.refusals} / {self.seconds:.1f}{bystander}"


def ask(method: str, url: str, body: object) -> str:
    request = urllib.request.Request(url, json.dumps(body).encode(), method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read().decode()


def start_server(name: str, target: Path, servers: ExitStack) -> list[str]:
    """Returns the crowd's URL, and any for bystanders. It ends when `servers` closes its input."""
    command = ["node", HERE / "express.js"] if name == "express" else [target / "debug/redial-mock"]
    environment = os.environ | {"NODE_PATH": str(target / "bench-real/node_modules")}
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)
    servers.enter_context(process)
    url = process.stdout.readline().strip() if process.stdout else ""
    if not url:
        sys.exit(f"{command[0]} did not start")
    if name not in NGINX:
        return [url]
    path, limit, work_ms = NGINX[name]
    ask("PUT", f"{url}/script/work", [{"body": "{}", "delay_ms": work_ms}])
    directives = {"http": ZONES, "server": LOCATION.format(path=path, limit=limit, backend=url)}
    url = ask("POST", f"{url}/nginx", directives).split()[0]
    return [url] if path == "/" else [url + path, f"{url}/small"]


def run_client(name: str, urls: list[str], target: Path) -> Result | None:
    """None if it takes too long."""
    command = {
        "reqwest": [f"{target}/debug/bench-real-reqwest", "redial"],
        "bare": [f"{target}/debug/bench-real-reqwest", "bare"],
        "go": [f"{target}/bench-real/nethttp"],
        "botocore": [sys.executable, f"{HERE}/clients/boto.py"],
    }.get(name, [f"{target}/python/venv/bin/python", f"{HERE}/clients/python.py", name])
    command += [urls[0], str(CALLS), str(WORKERS), *(urls[1:] if name in DRIVERS else [])]
    environment = os.environ | {"PYTHONPATH": str(target / "bench-real/python")}
    try:
        output = subprocess.check_output(command, env=environment, timeout=GIVE_UP_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    finished, refusals, *seconds = output.split()
    return Result(int(finished), int(refusals), *map(float, seconds))


def judge(result: Result | None, peer: Result | None) -> tuple[bool, str]:
    """Whether a driver met the targets, and in words."""
    if not result:
        return False, f"MISSED: not done in {GIVE_UP_SECONDS} s"
    targets = {
        f"{CALLS - result.finished} unfinished": result.finished == CALLS,
        f"over {MOST_REFUSALS} 429s": result.refusals <= MOST_REFUSALS,
        "bystanders delayed": result.slowest_bystander <= SLOWEST_BYSTANDER_SECONDS,
        "slower than botocore": not peer or result.seconds <= peer.seconds,
    }
    if not all(targets.values()):
        return False, "MISSED: " + ", ".join(miss for miss, met in targets.items() if not met)
    return True, "met" if peer else "met, with no time of botocore's to compare"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path, help="cargo's target directory")
    parser.add_argument("--servers", nargs="+", choices=SERVERS, default=SERVERS)
    parser.add_argument("--clients", nargs="+", choices=CLIENTS, default=CLIENTS)
    chosen = parser.parse_args()

    cells = [(server, client) for server in chosen.servers for client in chosen.clients]
    with ExitStack() as servers, ThreadPoolExecutor(CELLS_AT_ONCE) as pool:
        urls = {cell: start_server(cell[0], chosen.target, servers) for cell in cells}
        running = {}
        for cell in cells:
            running[cell] = pool.submit(run_client, cell[1], urls[cell], chosen.target)
            time.sleep(STAGGER_SECONDS)
        results = {cell: future.result() for cell, future in running.items()}

    print(f"{CALLS} GETs from {WORKERS} workers; the ideal is {IDEAL_SECONDS} s.")
    print("Cells are finished / 429s after the opening wave / seconds / slowest bystander.\n")
    rows = [["server", *chosen.clients]] + [
        [server, *(str(results[server, client] or "gave up") for client in chosen.clients)]
        for server in chosen.servers
    ]
    print(*("".join(text.ljust(24) for text in row).rstrip() for row in rows), "", sep="\n")
    all_met = True
    for server, client in (cell for cell in cells if cell[1] in DRIVERS):
        met, verdict = judge(results[server, client], results.get((server, "botocore")))
        print(f"{client} on {server}: {verdict}")
        all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
