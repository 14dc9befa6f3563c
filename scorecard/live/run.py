#!/usr/bin/env python3
"""Puts the gateway in front of gunicorn on loopback, and drives it with wrk.

    cargo build --release --features full --example gateway
    scorecard/live/run.py target/release/examples/gateway [SCENARIO ...]

It plays each scenario with no guard and with the adaptive one, and prints a Markdown table. The
scenarios are overload, slower, loop, crowd and outage. It takes about three minutes for all of
them, and gives up before four. It needs Linux, wrk and gunicorn.
"""

import os
import random
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import accumulate
from pathlib import Path
from typing import Literal, NamedTuple

HERE = Path(__file__).parent
WORKERS = 8
# More than are ever waiting for an answer, so that no request is held up by another.
CONNECTIONS = 1000
LONGEST_RUN = 235
# The gateway's default, in seconds.
TIMEOUT = 1
# No request is due this near the edge of its phase, so that wrk's timer cannot move it into another.
MARGIN = 0.02
# The seconds for wrk to connect and gunicorn's workers to start, and for the last answers to come.
LEAD_IN, LEAD_OUT = 2, 2
# The timeout stays in both. With no guard, it stands for callers who give up after a second.
GUARDS = {
    "No guard": """
        hystrix.adaptive=false
        hystrix.command.upstream.circuitBreaker.enabled=false
        hystrix.command.upstream.execution.isolation.semaphore.maxConcurrentRequests=1000000
    """,
    "Guard": "hystrix.adaptive=true",
}

Process = subprocess.Popen[bytes]


class Phase(NamedTuple):
    # A phase with no name is left out of the table.
    name: str
    seconds: int
    rate: int
    # So many more come together, once a second.
    burst: int = 0
    # One more client asks for /broken, one request at a time, up to so many times a second.
    loop: int = 0
    slowness: float = 1
    server: Literal["", "freeze", "kill", "start"] = ""


class Answer(NamedTuple):
    sent: float
    outcome: str
    took: float


SCENARIOS = {
    "overload": [
        Phase("", 3, 100),
        Phase("three times the capacity", 10, 600),
        Phase("after the overload", 6, 100),
    ],
    "slower": [
        Phase("", 4, 40),
        Phase("", 5, 40, slowness=30),
        Phase("back from a stall, 1.75 times slower", 5, 40, slowness=1.75),
        Phase("the same, from 5 s on", 8, 40, slowness=1.75),
    ],
    "loop": [
        Phase("", 3, 5),
        Phase("beside a client that loops on a 500", 10, 5, loop=200),
    ],
    "crowd": [Phase("a healthy crowd, from a cold start", 8, 20, burst=100)],
    "outage": [
        Phase("", 2, 100),
        Phase("", 3, 100, server="freeze"),
        Phase("", 2, 100, server="kill"),
        Phase("restarted after a hang and a kill", 6, 100, server="start"),
    ],
}


def timeline(phases: list[Phase]) -> Iterator[tuple[int, Phase]]:
    return zip(accumulate((phase.seconds for phase in phases), initial=0), phases)


def ordinary_arrivals(phases: list[Phase]) -> Iterator[float]:
    dice = random.Random(0)
    for start, phase in timeline(phases):
        first, last = start + MARGIN, start + phase.seconds - MARGIN
        yield from (dice.uniform(first, last) for _ in range(phase.rate * phase.seconds))
        yield from (start + second + 0.5 for second in range(phase.seconds) for _ in range(phase.burst))


def looping_arrivals(phases: list[Phase]) -> Iterator[float]:
    for start, phase in timeline(phases):
        yield from (start + turn / phase.loop for turn in range(phase.loop * phase.seconds))


def parse_answer(line: str) -> Answer:
    _, at, outcome, measured = line.split()
    # Only a success says when it was sent. Any error but a timeout is taken to have come at once.
    took = TIMEOUT if outcome == "timeout" else float(measured)
    return Answer(float(at) - took, outcome, took)


def now() -> float:
    """The clock that arrivals.lua reads."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def send(process: Process, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def free_ports() -> tuple[int, int]:
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


class Site:
    """The processes and files of one run. They end with `stack`."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.upstream_port, self.proxy_port = free_ports()
        self.set_slowness(1)

    def launch(self, name: str, *command: str | Path) -> Process:
        with open(self.folder / f"{name}.out", "w") as out, open(self.folder / f"{name}.err", "w") as err:
            process = subprocess.Popen(command, stdout=out, stderr=err, start_new_session=True)
        self.stack.callback(process.wait)
        self.stack.callback(send, process, signal.SIGKILL)
        return process

    def serve(self, name: str, port: int, *command: str | Path) -> Process:
        process = self.launch(name, *command)
        while process.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                return process
            time.sleep(0.05)
        sys.exit(f"{name} did not start:\n{(self.folder / f'{name}.err').read_text()}")

    def start_gunicorn(self) -> Process:
        options = [f"--workers={WORKERS}", f"--bind=127.0.0.1:{self.upstream_port}", f"--chdir={HERE}"]
        options += [f"--env=SLOWNESS_FILE={self.folder / 'slowness'}"]
        return self.serve("gunicorn", self.upstream_port, "gunicorn", *options, "upstream:app")

    def start_gateway(self, program: str, settings: str) -> None:
        config = self.folder / "guard.properties"
        config.write_text(settings)
        options = [f"--listen=127.0.0.1:{self.proxy_port}", f"--upstream=http://127.0.0.1:{self.upstream_port}"]
        self.serve("the gateway", self.proxy_port, program, *options, f"--config={config}")

    def start_client(self, name: str, connections: int, arrivals: Iterator[float], start: float, end: int) -> Process:
        """It asks for the path `name` at each of `arrivals`, which count from `start`."""
        times = self.folder / f"{name}.times"
        times.write_text("".join(f"{at}\n" for at in sorted(arrivals)))
        options = ["-t1", f"-c{connections}", f"-d{LEAD_IN + end + LEAD_OUT}s", f"-s{HERE / 'arrivals.lua'}"]
        url = f"http://127.0.0.1:{self.proxy_port}/{name}"
        return self.launch(name, "wrk", *options, url, "--", str(start), times)

    def answers(self, name: str) -> list[Answer]:
        lines = (self.folder / f"{name}.out").read_text().splitlines()
        answers = [parse_answer(line) for line in lines if line.startswith("answer")]
        if not answers:
            sys.exit(f"wrk had no answer from /{name}:\n{(self.folder / f'{name}.err').read_text()}")
        return answers

    def set_slowness(self, times: float) -> None:
        # Renamed into place, so that a worker never reads half of it.
        draft = self.folder / "slowness.new"
        draft.write_text(str(times))
        draft.replace(self.folder / "slowness")


def play(gateway: str, settings: str, phases: list[Phase]) -> list[Answer]:
    """What the ordinary callers get from a new gateway and a new server."""
    with ExitStack() as stack:
        site = Site(stack)
        server = site.start_gunicorn()
        site.start_gateway(gateway, settings)
        start, end = now() + LEAD_IN, sum(phase.seconds for phase in phases)
        clients = {"sound": site.start_client("sound", CONNECTIONS, ordinary_arrivals(phases), start, end)}
        if any(phase.loop for phase in phases):
            clients["broken"] = site.start_client("broken", 1, looping_arrivals(phases), start, end)
        for begins, phase in timeline(phases):
            time.sleep(max(0, start + begins - now()))
            site.set_slowness(phase.slowness)
            if phase.server == "start":
                server = site.start_gunicorn()
            elif phase.server:
                send(server, signal.SIGSTOP if phase.server == "freeze" else signal.SIGKILL)
        for client in clients.values():
            client.wait()
        return {name: site.answers(name) for name in clients}["sound"]


def describe(answers: list[Answer]) -> str:
    took = sorted(answer.took for answer in answers if answer.outcome == "ok")
    p99 = f"{took[len(took) * 99 // 100] * 1000:.0f} ms" if took else "-"
    errors = Counter(answer.outcome for answer in answers if answer.outcome != "ok")
    causes = ", ".join(f"{count} {outcome}" for outcome, count in errors.most_common())
    return f"{len(took)} | {p99} | {causes or '-'}"


def print_table(gateway: str, scenarios: list[str]) -> None:
    print("| Phase | Requests | " + " | ".join(f"{name}: served | p99 | errors" for name in GUARDS) + " |")
    print("|---|--:|" + "--:|--:|---|" * len(GUARDS))
    for phases in (SCENARIOS[name] for name in scenarios):
        runs = [play(gateway, settings, phases) for settings in GUARDS.values()]
        for start, phase in timeline(phases):
            if phase.name:
                cells = (describe([it for it in run if start <= it.sent < start + phase.seconds]) for run in runs)
                requests = (phase.rate + phase.burst) * phase.seconds
                print(f"| {phase.name} | {requests} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= SCENARIOS.keys():
        sys.exit(__doc__)
    for program in sys.argv[1], "gunicorn", "wrk":
        if not shutil.which(program):
            sys.exit(f"cannot find the program {program}")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Each of these leaves by an exception, so that the servers are stopped on the way out.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"gave up after {LONGEST_RUN} s"))
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit("stopped"))
    signal.alarm(LONGEST_RUN)
    print_table(sys.argv[1], sys.argv[2:] or list(SCENARIOS))


if __name__ == "__main__":
    main()
