"""The standard library's threaded server. The argument names the module that does the work."""

import importlib
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tally

work = importlib.import_module(sys.argv[1]).work


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = tally.respond(self.rfile.read(int(self.headers["Content-Length"])), work())
        self.send_response_only(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # the default of 5 drops a burst of connections


print("Python", sys.version, file=sys.stderr)
server = Server(("127.0.0.1", 0), Handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
tally.listening(server.server_port)
try:
    server.serve_forever()
finally:
    tally.finished()
