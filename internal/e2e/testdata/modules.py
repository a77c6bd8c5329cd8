"""A server that imports the module which a call's path names, from the folder that it is given."""

import http.server
import importlib
import sys

sys.path.insert(0, sys.argv[1])
importlib.import_module("early")


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        importlib.import_module(self.path[1:])
        self.send_response(204)
        self.end_headers()


server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print("listening on %s:%d" % server.server_address, flush=True)
server.serve_forever()
