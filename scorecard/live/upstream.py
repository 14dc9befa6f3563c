"""The server that gunicorn runs. A call takes 20 to 60 ms of a worker, and /broken gives 500 at once."""

import os
import random
import time
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

# It holds the number that every call's time is multiplied by, and changes while the server runs.
SLOWNESS = Path(os.environ["SLOWNESS_FILE"])


def app(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    if environ["PATH_INFO"] == "/broken":
        start_response("500 Internal Server Error", [("content-length", "0")])
        return []
    time.sleep(random.uniform(0.02, 0.06) * float(SLOWNESS.read_text()))
    # wrk cannot time single requests, so each carries its own start there and back.
    start_response("200 OK", [("content-length", "2"), ("x-sent", environ.get("HTTP_X_SENT", ""))])
    return [b"ok"]
