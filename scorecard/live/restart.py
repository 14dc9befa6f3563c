#!/usr/bin/env python3
"""Restarts three uvicorn servers in turn, behind the gateway, nginx and HAProxy, all on loopback.

    cargo build --release --features full --example gateway
    scorecard/live/restart.py target/release/examples/gateway [BALANCER ...]

It stops the servers by SIGTERM and then by SIGKILL, and prints a Markdown table. The balancers are
gateway, nginx and haproxy. It takes about two minutes for all of them, and gives up before three.
It needs Linux, uvicorn, nginx and haproxy.
"""

import asyncio
import os
import random
import shutil
import signal
import socket
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from typing import NamedTuple

from run import HERE, Process, Site, send

REPLICAS = 3
# Requests a second, of which half are POSTs.
RATE = 150
# The seconds before the first stop, for which each server stays down, and from its start to the next stop.
LEAD_IN, DOWN, SETTLE = 2, 1, 3
# After so many seconds a request is lost.
PATIENCE = 10
LONGEST_RUN = 175
BALANCERS = ["gateway", "nginx", "haproxy"]

# With nginx's default `fail_timeout` of 10 s, it would have written off all three servers at once.
NGINX = """
daemon off;
pid {folder}/nginx.pid;
error_log stderr crit;
events {{ worker_connections 2048; }}
http {{
    access_log off;
    client_body_temp_path {folder}/body;
    proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/fastcgi;
    uwsgi_temp_path {folder}/uwsgi;
    scgi_temp_path {folder}/scgi;
    upstream replicas {{
        {servers}
        keepalive 32;
    }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://replicas;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_next_upstream error timeout http_502 http_503;
            proxy_next_upstream_tries 3;
            proxy_connect_timeout 1s;
            proxy_read_timeout 1s;
        }}
    }}
}}
"""
NGINX_SERVER = "server 127.0.0.1:{port} max_fails=1 fail_timeout=1s;"

HAPROXY = """
global
    maxconn 1000
defaults
    mode http
    timeout connect 1s
    timeout server 1s
    timeout client 10s
listen replicas
    bind 127.0.0.1:{port}
    balance roundrobin
    retries 3
    option redispatch 1
    retry-on all-retryable-errors
    http-request disable-l7-retry if METH_POST
{servers}
"""
HAPROXY_SERVER = "    server s{port} 127.0.0.1:{port} check inter 500ms fall 1 rise 1"


class Answer(NamedTuple):
    method: str
    path: str
    is_ok: bool
    took: float


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in sockets]


def start_replica(site: Site, port: int) -> Process:
    options = [f"--port={port}", f"--app-dir={HERE}", "--lifespan=off", "--no-access-log", "--timeout-keep-alive=60"]
    journal = f"JOURNAL_FILE={site.folder / 'journal'}"
    return site.serve(f"uvicorn-{port}", port, "env", journal, "uvicorn", "--host=127.0.0.1", *options, "replica:app")


def start_balancer(site: Site, name: str, gateway: str, port: int, replicas: list[int]) -> None:
    if name == "gateway":
        upstreams = (f"--upstream=http://127.0.0.1:{it}" for it in replicas)
        site.serve(name, port, gateway, f"--listen=127.0.0.1:{port}", *upstreams)
        return
    whole, server, option = (NGINX, NGINX_SERVER, "-c") if name == "nginx" else (HAPROXY, HAPROXY_SERVER, "-f")
    servers = "\n".join(server.format(port=it) for it in replicas)
    config = site.folder / f"{name}.conf"
    config.write_text(whole.format(folder=site.folder, port=port, servers=servers))
    site.serve(name, port, name, option, config, *(["-e", "stderr"] if name == "nginx" else []))


async def exchange(port: int, method: str, path: str) -> bytes:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        body = "content-length: 3\r\n\r\npay" if method == "POST" else "\r\n"
        writer.write(f"{method} {path} HTTP/1.1\r\nhost: shop\r\nconnection: close\r\n{body}".encode())
        return await reader.read()
    finally:
        writer.close()


async def call(port: int, method: str, path: str) -> Answer:
    began, response = time.monotonic(), b""
    with suppress(OSError):
        response = await asyncio.wait_for(exchange(port, method, path), PATIENCE)
    is_ok = response.startswith(b"HTTP/1.1 200") and response.endswith(b"\r\n\r\nok")
    return Answer(method, path, is_ok, time.monotonic() - began)


async def restart_each(site: Site, servers: dict[int, Process], how: signal.Signals) -> None:
    await asyncio.sleep(LEAD_IN)
    for port, server in servers.items():
        send(server, how)
        await asyncio.to_thread(server.wait)
        await asyncio.sleep(DOWN)
        await asyncio.to_thread(start_replica, site, port)
        await asyncio.sleep(SETTLE)


async def call_during(port: int, restarts: asyncio.Task[None]) -> list[Answer]:
    """Callers come at random, and none waits for another."""
    dice, due = random.Random(0), time.monotonic()
    calls: list[asyncio.Task[Answer]] = []
    while not restarts.done():
        due += dice.expovariate(RATE)
        await asyncio.sleep(due - time.monotonic())
        calls.append(asyncio.create_task(call(port, dice.choice(["GET", "POST"]), f"/{len(calls)}")))
    await restarts
    return await asyncio.gather(*calls)


async def play(balancer: str, gateway: str, how: signal.Signals) -> str:
    with ExitStack() as stack:
        site = Site(stack)
        port, *replicas = free_ports(1 + REPLICAS)
        servers = {it: start_replica(site, it) for it in replicas}
        start_balancer(site, balancer, gateway, port, replicas)
        answers = await call_during(port, asyncio.create_task(restart_each(site, servers, how)))
        return describe(answers, Counter((site.folder / "journal").read_text().split()))


def describe(answers: list[Answer], runs: Counter[str]) -> str:
    lost = [it for it in answers if not it.is_ok]
    gets, posts = ([it for it in lost if it.method == method] for method in ("GET", "POST"))
    begun = sum(it.path in runs for it in posts)
    twice = sum(count > 1 for count in runs.values())
    took = sorted(it.took for it in answers if it.is_ok)
    p99 = f"{took[len(took) * 99 // 100] * 1000:.0f} ms" if took else "-"
    return f"{len(answers)} | {len(gets)} | {len(posts)} ({begun}) | {twice} | {p99}"


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(BALANCERS):
        sys.exit(__doc__)
    gateway, balancers = sys.argv[1], sys.argv[2:] or BALANCERS
    os.environ["PATH"] += ":/usr/sbin"
    for program in "uvicorn", *(gateway if it == "gateway" else it for it in balancers):
        if not shutil.which(program):
            sys.exit(f"cannot find the program {program}")
    # Each of these leaves by an exception, so that the servers are stopped on the way out.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"gave up after {LONGEST_RUN} s"))
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit("stopped"))
    signal.alarm(LONGEST_RUN)
    print("| Stopped by | Balancer | Requests | GETs lost | POSTs lost (had begun) | POSTs run twice | p99 |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for how in signal.SIGTERM, signal.SIGKILL:
        for balancer in balancers:
            print(f"| {how.name} | {balancer} | {asyncio.run(play(balancer, gateway, how))} |", flush=True)


if __name__ == "__main__":
    main()
