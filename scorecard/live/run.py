#!/usr/bin/env python3
"""Puts the gateway in front of gunicorn on loopback, and drives it with wrk.

    cargo build --release --features full --example gateway
    scorecard/live/run.py target/release/examples/gateway trouble
    scorecard/live/run.py target/release/examples/gateway healthy

`trouble` prints goodput and p99 through a crowd, an overload, a hang, a kill and a restart, under
each policy. `healthy` sends ten minutes of bursts while every core is kept busy, and fails on any
refusal. It needs Linux, wrk and gunicorn.
"""

import os
import random
import resource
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
CONNECTIONS = 1000
POLICIES = {"adaptive": "hystrix.adaptive=true", "Hystrix's": "hystrix.adaptive=false"}


class Phase(NamedTuple):
    name: str
    seconds: int
    rate: int
    # So many more come together, once a second.
    burst: int = 0
    server: Literal["", "freeze", "kill", "start"] = ""


class Answer(NamedTuple):
    at: float
    outcome: str
    took: float


TROUBLE = [
    Phase("healthy", 10, 100),
    Phase("crowd", 10, 20, burst=100),
    Phase("overload", 20, 600),
    Phase("calm", 10, 100),
    Phase("hang", 10, 100, server="freeze"),
    Phase("kill", 10, 100, server="kill"),
    Phase("restart", 10, 100, server="start"),
]


def starts(phases: list[Phase]) -> list[int]:
    return [0, *accumulate(phase.seconds for phase in phases)]


def arrivals(phases: list[Phase]) -> Iterator[float]:
    dice = random.Random(0)
    for phase, start in zip(phases, starts(phases)):
        yield from (start + dice.random() * phase.seconds for _ in range(phase.rate * phase.seconds))
        yield from (start + second for second in range(phase.seconds) for _ in range(phase.burst))


def launch(stack: ExitStack, *command: str | Path, output: Path | None = None) -> subprocess.Popen[bytes]:
    """Starts a process in a group of its own, which is killed as `stack` closes."""
    with open(output or os.devnull, "w") as stdout:
        process = subprocess.Popen(command, stdout=stdout, stderr=subprocess.DEVNULL, start_new_session=True)
    stack.callback(process.wait)
    stack.callback(send, process, signal.SIGKILL)
    return process


def send(process: subprocess.Popen[bytes], number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def play(gateway: str, policy: str, phases: list[Phase], spinners: int = 0) -> list[Answer]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        config, times, answers = folder / "policy.properties", folder / "times", folder / "answers"
        config.write_text(policy)
        times.write_text("".join(f"{at}\n" for at in sorted(arrivals(phases))))
        upstream, proxy = free_address(), free_address()
        gunicorn = ["gunicorn", f"--workers={WORKERS}", f"--bind={upstream}", f"--chdir={HERE}", "upstream:app"]
        server = launch(stack, *gunicorn)
        launch(stack, gateway, "--listen", proxy, "--upstream", f"http://{upstream}", "--config", config)
        time.sleep(5)
        for _ in range(spinners):
            launch(stack, sys.executable, "-c", "while True: pass")

        start = time.clock_gettime(time.CLOCK_MONOTONIC) + 3
        load = ["-t1", f"-c{CONNECTIONS}", f"-d{starts(phases)[-1] + 5}s", f"-s{HERE / 'arrivals.lua'}"]
        wrk = launch(stack, "wrk", *load, f"http://{proxy}/", "--", str(start), times, output=answers)
        for phase, begins in zip(phases, starts(phases)):
            time.sleep(max(0, start + begins - time.clock_gettime(time.CLOCK_MONOTONIC)))
            if phase.server == "start":
                server = launch(stack, *gunicorn)
            elif phase.server:
                send(server, signal.SIGSTOP if phase.server == "freeze" else signal.SIGKILL)
        wrk.wait()
        lines = (line.split() for line in answers.read_text().splitlines() if line.startswith("answer"))
        return [Answer(float(at), outcome, float(took)) for _, at, outcome, took in lines]


def describe(answers: list[Answer], seconds: int) -> str:
    took = sorted(answer.took for answer in answers if answer.outcome == "ok")
    p99 = f"{took[len(took) * 99 // 100] * 1000:.0f} ms" if took else "-"
    others = Counter(answer.outcome for answer in answers if answer.outcome != "ok")
    causes = ", ".join(f"{count} {outcome}" for outcome, count in others.most_common())
    return f"{len(took) / seconds:.0f} a second | {p99} | {causes}"


def trouble(gateway: str) -> bool:
    for name, policy in POLICIES.items():
        answers = play(gateway, policy, TROUBLE)
        print(f"\n| {name} policy | Offered | Goodput | p99 | Other answers |\n|---|--:|--:|--:|---|")
        for phase, start in zip(TROUBLE, starts(TROUBLE)):
            within = [answer for answer in answers if start <= answer.at < start + phase.seconds]
            print(f"| {phase.name} | {phase.rate + phase.burst} | {describe(within, phase.seconds)} |", flush=True)
    return True


def healthy(gateway: str) -> bool:
    dice = random.Random(1)
    phases = [Phase("", 2, dice.choice([0, 5, 40]), dice.choice([0, 0, 20, 50, 100])) for _ in range(300)]
    answers = play(gateway, POLICIES["adaptive"], phases, spinners=os.cpu_count() or 1)
    offered = sum(1 for _ in arrivals(phases))
    print(f"{len(answers)} answers to {offered} requests | {describe(answers, starts(phases)[-1])}")
    return len(answers) == offered and all(answer.outcome == "ok" for answer in answers)


def main() -> int:
    runs = {"trouble": trouble, "healthy": healthy}
    if len(sys.argv) != 3 or sys.argv[2] not in runs:
        sys.exit(__doc__)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    return 0 if runs[sys.argv[2]](sys.argv[1]) else 1


if __name__ == "__main__":
    sys.exit(main())
