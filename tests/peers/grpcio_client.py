"""Calls the address in its argument. Each `[id, call]` line of input gets an `[id, outcome]` line."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from typing import Any

import grpc
from grpcio_script import PAUSE, decode, encode


async def paced(messages: list[str]) -> AsyncIterator[str]:
    for message in messages:
        if message == "pause":
            await asyncio.sleep(PAUSE)
        elif message == "stall":
            await asyncio.Event().wait()
        else:
            yield message


def begin(channel: grpc.aio.Channel, method: str, messages: list[str], metadata: dict[str, str]) -> Any:
    pairs = tuple((key, value.encode() if key.endswith("-bin") else value) for key, value in metadata.items())
    match method.rpartition("/")[2]:
        case "ServerStream":
            return channel.unary_stream(method, encode, decode)(messages[0], metadata=pairs)
        case "ClientStream":
            return channel.stream_unary(method, encode, decode)(paced(messages), metadata=pairs)
        case "Bidirectional":
            return channel.stream_stream(method, encode, decode)(paced(messages), metadata=pairs)
        case _:
            return channel.unary_unary(method, encode, decode)(messages[0], metadata=pairs)


async def read(call: Any, replies: list[str], leave_after: int | None) -> None:
    if not hasattr(call, "__aiter__"):
        replies.append(await call)
        return
    async for reply in call:
        replies.append(reply)
        if len(replies) == leave_after:
            call.cancel()
            return


async def run(channel: grpc.aio.Channel, line: str) -> None:
    number, asked = json.loads(line)
    call = begin(channel, asked["method"], asked["messages"], asked["metadata"])
    replies: list[str] = []
    try:
        await read(call, replies, asked["leave_after"])
    except grpc.aio.AioRpcError:
        pass  # The call's status, below, says the same.
    pairs = [*await call.initial_metadata(), *await call.trailing_metadata()]
    outcome = {
        "replies": replies,
        "code": (await call.code()).value[0],
        "message": await call.details(),
        "metadata": {key: value.decode() if key.endswith("-bin") else value for key, value in pairs},
    }
    print(json.dumps([number, outcome]), flush=True)


async def main() -> None:
    options = [("grpc.enable_http_proxy", 0)]
    async with asyncio.TaskGroup() as calls, grpc.aio.insecure_channel(sys.argv[1], options) as channel:
        while line := await asyncio.to_thread(sys.stdin.readline):
            calls.create_task(run(channel, line))


if __name__ == "__main__":
    asyncio.run(main())
