"""The server of the rolling restart. A call takes 20 to 60 ms, and a POST first writes its path in a journal."""

import asyncio
import os
import random
from collections.abc import Awaitable, Callable

Message = dict[str, object]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# All replicas append to it, and a line is there even if its writer is killed a moment later.
JOURNAL = os.open(os.environ["JOURNAL_FILE"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


async def app(scope: Message, receive: Receive, send: Send) -> None:
    if scope["method"] == "POST":
        os.write(JOURNAL, f"{scope['path']}\n".encode())
    await receive()
    await asyncio.sleep(random.uniform(0.02, 0.06))
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
    await send({"type": "http.response.body", "body": b"ok"})
