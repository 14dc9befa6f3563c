"""The server that gunicorn runs. A call takes 20 to 60 ms of a worker."""

import random
import time
from wsgiref.types import StartResponse, WSGIEnvironment


def app(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    time.sleep(random.uniform(0.02, 0.06))
    # wrk cannot time single requests, so each carries its own start there and back.
    start_response("200 OK", [("content-length", "2"), ("x-sent", environ.get("HTTP_X_SENT", ""))])
    return [b"ok"]
