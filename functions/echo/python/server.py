"""A threaded JSON echo server, for tests and benchmarks. See ../README.md."""

import json
import random
import signal
import sys
import threading
import time
import zlib
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Tally:
    """Sums up every response, so that a replay that strays prints another last line."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests = 0
        self._digest = 0

    def add(self, body: bytes) -> None:
        with self._lock:
            self._requests += 1
            self._digest = zlib.crc32(body, self._digest)

    def __str__(self) -> str:
        with self._lock:
            return f"served {self._requests} requests, digest {self._digest:08x}"


tally = Tally()


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        try:
            request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except ValueError:
            self.respond(HTTPStatus.BAD_REQUEST, {"error": "the body is not JSON"})
            return
        reply = {"echo": request, "random": random.random(), "time": time.time()}
        self.respond(HTTPStatus.OK, reply)

    def respond(self, status: HTTPStatus, reply: object) -> None:
        body = json.dumps(reply).encode()
        tally.add(body)
        # One write: send_response and end_headers would send the head in a packet of its own.
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        self.wfile.write(head.encode() + body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # the default of 5 drops a burst of connections


def main() -> None:
    server = Server(("127.0.0.1", 0), Echo)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
    finally:
        print(tally, flush=True)


if __name__ == "__main__":
    main()
