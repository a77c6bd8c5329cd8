"""Makes the responses of the Python servers, and prints the lines that the tests expect."""

import json
import os
import threading
import time
import zlib

_lock = threading.Lock()
_count = 0
_digest = 0


def _say(line):
    os.write(1, line.encode() + b"\n")  # one write, because workers share the pipe


def _report(state):
    _say(f"{os.getpid()} {state} {_count} digest {_digest:08x}")


def listening(port):
    _say(f"listening on 127.0.0.1:{port}")


def respond(request, result):
    global _count, _digest
    reply = {"echo": json.loads(request), "result": result, "time": time.time()}
    body = json.dumps(reply, separators=(",", ":")).encode()
    with _lock:
        _count += 1
        _digest = (_digest + zlib.crc32(body)) % 2**32
        if _count % 100 == 0:
            _report("served")
    return body


def finished():
    with _lock:
        _report("finished")
