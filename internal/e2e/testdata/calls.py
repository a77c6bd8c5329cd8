"""A server whose answers no one could guess. With "forking", a child serves each connection."""

import ctypes
import http.server
import os
import socketserver
import sys
import threading

released = threading.Event()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def begin(self, *header):
        self.send_response(200)
        self.send_header(*header)
        self.end_headers()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])) + os.urandom(8).hex().encode()
        print("serving", self.headers["X-Call-Id"], flush=True)
        if self.path == "/crash":
            ctypes.string_at(0)
        elif self.path == "/wait":
            released.wait()
        elif self.path == "/release":
            released.set()
        elif self.path == "/large":
            body *= 1 << 20

        if self.path == "/chunked":
            self.begin("Transfer-Encoding", "chunked")
            for piece in body[:5], body[5:], b"":
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        elif self.path == "/sendfile":
            self.begin("Content-Length", 10)
            with open(__file__, "rb") as file:
                self.connection.sendfile(file, 0, 10)
        else:
            self.begin("Content-Length", len(body))
            self.wfile.write(body)


class ForkingServer(socketserver.ForkingMixIn, http.server.HTTPServer):
    pass


kind = ForkingServer if sys.argv[1:] == ["forking"] else http.server.ThreadingHTTPServer
server = kind(("127.0.0.1", 0), Handler)
print("listening on %s:%d" % server.server_address, flush=True)
server.serve_forever()
