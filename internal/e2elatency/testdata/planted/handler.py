"""Has a cause of latency for each path."""

import concurrent.futures
import logging
import os
import threading
import time
import urllib.request
from typing import Any

drain, pipe = os.pipe()
log = logging.getLogger("planted")
log.addHandler(logging.StreamHandler(open(pipe, "w")))
pool = concurrent.futures.ThreadPoolExecutor(1)


def flush_log() -> None:
    log.warning("x" * (1 << 20))


def read_log() -> None:
    while os.read(drain, 1 << 20):
        pass


def write_log() -> None:
    log.warning("one line")


def nap() -> None:
    time.sleep(1)


def spin(n: int) -> int:
    return sum(i * i for i in range(n))


def handle(event: Any, context: Any) -> object:
    if event.path == "/flush":
        threading.Thread(target=flush_log, daemon=True).start()
        os.read(drain, 1)
    elif event.path == "/log":
        threading.Timer(1, read_log).start()
        write_log()
    elif event.path == "/nap":
        nap()
    elif event.path == "/pool":
        pool.submit(nap).result()
    elif event.path == "/upstream":
        urllib.request.urlopen(event.query["url"]).read()
    elif event.path == "/fail":
        raise ValueError("planted")
    return spin(event.query.get("n", 0, type=int))
