"""Has a route for each thing that a function may do."""
import itertools
import json
import os
import random
import socket
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

UPSTREAM, FOLDER = os.environ["UPSTREAM"], os.environ["FOLDER"]
with open(f"{FOLDER}/secret") as file:
    SECRET = file.read()
GREETING = urlopen(f"{UPSTREAM}/greeting").read().decode()
EVENT = b'{"kind": "sale", "requestId": "1"}'
counter, seeded, kept = itertools.count(), random.Random(7), {}


def cached():
    if not kept:
        kept["rate"] = urlopen(f"{UPSTREAM}/rate").read().decode()
    return kept


def files():
    with tempfile.TemporaryDirectory() as scratch, open(f"{scratch}/unkept", "w") as file:
        file.write(str(time.time()))
    with open(f"{FOLDER}/draft", "w") as file:
        json.dump({"count": 1}, file)
    os.rename(f"{FOLDER}/draft", f"{FOLDER}/report")
    with open(f"{FOLDER}/journal", "a") as file:
        file.write("entry\n")
    with open("/proc/uptime") as file:
        return file.read()


def lines():
    peer = socket.create_connection(("127.0.0.1", int(os.environ["LINES_PORT"])))
    with peer, peer.makefile("rw") as talk:
        hello = talk.readline()
        talk.write("first\n")
        talk.flush()
        return [hello, talk.readline()]


def refused():
    try:
        socket.create_connection(("127.0.0.1", int(os.environ["CLOSED_PORT"])))
    except OSError as error:
        return error.errno


def waits():
    began = time.monotonic()
    time.sleep(0.02)
    threading.Event().wait(0.02)
    return time.monotonic() - began


def silent():
    try:
        return urlopen(f"{UPSTREAM}/silence", timeout=0.3)
    except TimeoutError:
        return "gave up"


routes = {
    "/start": lambda: [GREETING, len(SECRET), list({"a", "b", "c", "d", "e", "f"})],
    "/counter": lambda: next(counter),
    "/seeded": seeded.random,
    "/cached": cached,
    "/files": files,
    "/lines": lines,
    "/refused": refused,
    "/waits": waits,
    "/silent": silent,
    "/child": lambda: subprocess.getoutput("date +%s%N; head -c 8 /dev/urandom | od -x"),
    "/post": lambda: urlopen(f"{UPSTREAM}/events", EVENT).read().decode(),
    "/secret": lambda: {"token": SECRET},
    "/race": lambda: [random.random(), urlopen(f"{UPSTREAM}/rate").read().decode(),
                      random.random(), time.time()],
    "/crash": lambda: os._exit(3),
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = json.dumps(routes[self.path]()).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
