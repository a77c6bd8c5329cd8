"""Gives up on a server that never answers, and then sleeps. /fail has a thread count, and fails."""

import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import urlopen

silent = socket.create_server(("127.0.0.1", 0))


def count(path):
    for lap in range(3):
        if path == "/fail" and lap == 1:
            return
        time.sleep(0.001)


class Function(BaseHTTPRequestHandler):
    def do_POST(self):
        counter = threading.Thread(target=count, args=[self.path])
        counter.start()
        try:
            urlopen("http://127.0.0.1:%d/" % silent.getsockname()[1], timeout=0.05)
        except OSError:
            time.sleep(0.3)
        counter.join()
        self.send_response(500 - 300 * (self.path != "/fail"))
        self.end_headers()


server = HTTPServer(("127.0.0.1", 0), Function)
os.write(1, b"listening on 127.0.0.1:%d\n" % server.server_port)
server.serve_forever()
