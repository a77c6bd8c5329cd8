"""Answers with a buffer of its memory, which the test may reach into."""

import ctypes
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

greeting = ctypes.create_string_buffer(b"hello")


class Function(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d %s" % (ctypes.addressof(greeting), greeting.value))

    def log_message(self, *_):
        pass


server = HTTPServer(("127.0.0.1", 0), Function)
os.write(1, b"listening on 127.0.0.1:%d\n" % server.server_port)
server.serve_forever()
