"""A threaded server whose requests say how much to compute. The argument says in what way."""

import hashlib
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def loop(steps: int) -> bytes:
    state = 1
    for step in range(steps):
        state = (state * 31 + step) % 1_000_003
    return b"%d" % state


def pbkdf2(steps: int) -> bytes:
    """Computes in OpenSSL, without the interpreter's lock."""
    return hashlib.pbkdf2_hmac("sha256", b"password", b"salt", steps).hex().encode()


compute = {"loop": loop, "pbkdf2": pbkdf2}[sys.argv[1]]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        steps = int(self.rfile.read(int(self.headers["Content-Length"])))
        body = compute(steps) if steps else b"nothing to do"
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
