#!/usr/bin/env python3
"""Soaks the gateway example on loopback while everything around it misbehaves.

    cargo build --release --features full --example gateway
    tests/soak.py target/release/examples/gateway [SECONDS]

It needs Linux and wrk. It fails if a client that waits gets no answer, or if memory, threads or
descriptors are higher in the last quarter of the run than in the second.
"""

import asyncio
import contextlib
import itertools
import os
import random
import socket
import struct
import sys
import tempfile
import time
from asyncio import StreamReader, StreamWriter
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

HOST = "127.0.0.1"
PATIENCE = 10
PHASE_SECONDS = 3
PHASES = ["ok", "hang", "ok", "reset", "ok", "cut", "ok", "down", "ok", "error"]
COMMAND = "hystrix.command.upstream"
SHORT_SLEEP = f"{COMMAND}.circuitBreaker.sleepWindowInMilliseconds=500\n"
CONFIGURATIONS = [
    "hystrix.adaptive=true\n",
    f"{SHORT_SLEEP}{COMMAND}.execution.isolation.semaphore.maxConcurrentRequests=50\n",
    f"{SHORT_SLEEP}hystrix.threadpool.default.coreSize=40\n",
    f"{COMMAND}.circuitBreaker.errorThresholdPercentage=half\n",
    f"{SHORT_SLEEP}hystrix.threadpool.default.coreSize=5\nhystrix.threadpool.default.maxQueueSize=5\n",
]
# How much higher a figure may be late in the run: a share of it, and a number on top.
ALLOWANCES = {"memory (KiB)": (0.10, 0), "threads": (0.0, 2), "descriptors": (0.0, 16)}


class Upstream:
    """A server that goes through PHASES, one of which is not listening at all."""

    def __init__(self) -> None:
        self.phase = "ok"
        self.connections: set[StreamWriter] = set()
        with socket.create_server((HOST, 0)) as probe:
            self.port: int = probe.getsockname()[1]

    async def run(self) -> None:
        server = await asyncio.start_server(self.serve, HOST, self.port)
        for self.phase in itertools.cycle(PHASES):
            if self.phase == "down":
                server.close()
                for connection in list(self.connections):
                    reset(connection)
            elif not server.is_serving():
                server = await asyncio.start_server(self.serve, HOST, self.port)
            await asyncio.sleep(PHASE_SECONDS)

    async def serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        self.connections.add(writer)
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                if self.phase == "hang" or head.startswith(b"POST"):
                    await reader.read()
                if self.phase == "cut":
                    writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\nonly this")
                if self.phase not in ("ok", "error"):
                    break
                status = b"200 OK" if self.phase == "ok" else b"500 Oops"
                writer.write(b"HTTP/1.1 %s\r\ncontent-length: 2\r\n\r\nhi" % status)
        reset(writer)
        self.connections.discard(writer)


def reset(writer: StreamWriter) -> None:
    with contextlib.suppress(OSError):
        linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


@contextlib.asynccontextmanager
async def send(port: int, start: str, rest: str = "\r\n") -> AsyncIterator[StreamReader]:
    reader, writer = await asyncio.open_connection(HOST, port)
    try:
        writer.write(f"{start} HTTP/1.1\r\nhost: soak\r\nconnection: close\r\n{rest}".encode())
        yield reader
    finally:
        writer.close()


async def wait_for_answer(port: int, answers: Counter[str]) -> None:
    """wrk does not report a request that is never answered, so these clients do."""
    try:
        async with asyncio.timeout(PATIENCE), send(port, "GET /") as reader:
            lines = (await reader.read()).decode().split("\r\n")
        causes = [line for line in lines if line.startswith("x-fallback")]
        answers[causes[0] if causes else lines[0] or "NO ANSWER"] += 1
    except OSError:
        answers["NO ANSWER"] += 1


async def hang_up(port: int) -> None:
    half_an_upload = ("POST /", "content-length: 100\r\n\r\nonly this")
    async with send(port, *random.choice([("GET /", "\r\n"), half_an_upload])):
        await asyncio.sleep(random.random() / 10)


async def view(port: int) -> None:
    async with send(port, random.choice(["GET /hystrix.stream", "GET /metrics", "GET /"])):
        await asyncio.sleep(random.random() * 3)


async def reload(file: Path) -> None:
    for text in itertools.cycle(CONFIGURATIONS):
        file.with_suffix(".new").write_text(text)
        file.with_suffix(".new").replace(file)
        await asyncio.sleep(7)


async def repeat(action: Callable[[], Awaitable[None]]) -> None:
    while True:
        await action()
        await asyncio.sleep(0.05)


def usage(pid: int) -> dict[str, int]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {name: value for name, _, value in (line.partition(":") for line in lines)}
    return {
        "memory (KiB)": int(status["VmRSS"].split()[0]),
        "threads": int(status["Threads"]),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
    }


def stays_flat(samples: list[dict[str, int]]) -> bool:
    size = len(samples) // 4
    flat = True
    for name, (share, number) in ALLOWANCES.items():
        peaks = [max(s[name] for s in samples[n * size : (n + 1) * size]) for n in range(4)]
        print(f"peak {name} by quarter: {peaks}")
        flat &= peaks[3] <= peaks[1] * (1 + share) + number
    return flat


async def soak(program: str, seconds: int, file: Path) -> bool:
    upstream = Upstream()
    file.write_text(CONFIGURATIONS[0])
    options = ["--upstream", f"http://{HOST}:{upstream.port}", "--config", str(file)]
    piped, silent = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    gateway = await asyncio.create_subprocess_exec(program, *options, stdout=piped, stderr=silent)
    try:
        assert gateway.stdout
        proxy, admin = [int((await gateway.stdout.readline()).split(b":")[-1].strip(b"/\n")) for _ in range(2)]
        load = ["-t1", "-c32", f"-d{seconds}s", f"--timeout={PATIENCE}s", f"http://{HOST}:{proxy}/"]
        wrk = await asyncio.create_subprocess_exec("wrk", *load, stdout=piped)

        answers: Counter[str] = Counter()
        clients = [lambda: wait_for_answer(proxy, answers)] * 8
        clients += [lambda: hang_up(proxy)] * 4 + [lambda: view(admin)] * 8
        jobs = [upstream.run(), reload(file), *map(repeat, clients)]
        tasks = [asyncio.create_task(job) for job in jobs]
        samples, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            samples.append(usage(gateway.pid))
            await asyncio.sleep(0.25)
        report = (await wrk.communicate())[0].decode()
        crashed = [task.exception() for task in tasks if not task.cancel()]
    finally:
        gateway.kill()
        await gateway.wait()

    print(report, *(f"{count:>8} {answer}" for answer, count in answers.most_common()), *crashed, sep="\n")
    all_answered = "Socket errors" not in report and not answers["NO ANSWER"]
    return stays_flat(samples) and all_answered and not crashed


def main() -> int:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    seconds = int(sys.argv[2]) if len(sys.argv) == 3 else 600
    with tempfile.TemporaryDirectory() as folder:
        passed = asyncio.run(soak(sys.argv[1], seconds, Path(folder, "soak.properties")))
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
