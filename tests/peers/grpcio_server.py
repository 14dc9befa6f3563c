"""Serves the scripted service on loopback, and prints where. It ends when its input does."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpcio_script import PAUSE, SERVICE, decode, encode

WORDS = "the peer's words: 100% déjà vu"
CODES = {code.value[0]: code for code in grpc.StatusCode}


def bidirectional(messages: Iterable[str], context: grpc.ServicerContext) -> Iterator[str]:
    if echoed := tuple((key, value) for key, value in context.invocation_metadata() if key.startswith("x-echo")):
        context.send_initial_metadata(echoed)
    for step in (step for message in messages for step in message.split()):
        match step.split(":"):
            case ["pause"]:
                time.sleep(PAUSE)
            case ["hang"]:
                threading.Event().wait()
            case ["forever"]:
                while True:
                    yield "more"
                    time.sleep(PAUSE)
            case ["fail", code]:
                context.set_trailing_metadata((("x-own", "1"),))
                context.abort(CODES[int(code)], WORDS)
            case ["die"]:
                os._exit(0)
            case _:
                yield step


def client_stream(messages: Iterable[str], context: grpc.ServicerContext) -> str:
    return " ".join(bidirectional(messages, context))


def server_stream(message: str, context: grpc.ServicerContext) -> Iterator[str]:
    return bidirectional([message], context)


def unary(message: str, context: grpc.ServicerContext) -> str:
    return client_stream([message], context)


def main() -> None:
    methods: dict[str, grpc.RpcMethodHandler[str, str]] = {
        "Unary": grpc.unary_unary_rpc_method_handler(unary, decode, encode),
        "ServerStream": grpc.unary_stream_rpc_method_handler(server_stream, decode, encode),
        "ClientStream": grpc.stream_unary_rpc_method_handler(client_stream, decode, encode),
        "Bidirectional": grpc.stream_stream_rpc_method_handler(bidirectional, decode, encode),
    }
    handler = grpc.method_handlers_generic_handler(SERVICE, methods)
    # With port reuse, two servers could be given the same port.
    server = grpc.server(ThreadPoolExecutor(64), [handler], options=[("grpc.so_reuseport", 0)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    sys.stdin.read()
    # Hung handlers would hold up an orderly exit.
    os._exit(0)


if __name__ == "__main__":
    main()
