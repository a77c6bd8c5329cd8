"""A function with a route for each way in which a call can go. No two answers are the same."""

import ctypes
import importlib
import json
import mmap
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

released = threading.Event()
meeting = threading.Barrier(3)
remembered = []  # so that later keyframes hold it
spool, spool_lock = tempfile.TemporaryFile(buffering=0), threading.Lock()
libraries = ["_asyncio", "_bz2", "_decimal", "_lzma", "_multiprocessing", "_sqlite3", "_uuid"]


def say(line, fd=1):
    os.write(fd, line.encode() + b"\n")


class Function(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        url = urlsplit(self.path)
        self.body = self.read_body()
        route = getattr(self, "route_" + (url.path.split("/")[1] or "echo"))
        route(**dict(parse_qsl(url.query)))

    do_GET = do_POST

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body.decode()

    def answer(self, result=None, status=200):
        reply = {"echo": self.body, "result": result, "random": random.random(), "at": time.time()}
        body = json.dumps(reply).encode()
        self.wfile.write(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n" % (status, len(body)))
        self.wfile.write(body)

    def route_echo(self, **_):
        self.answer()

    def route_status(self, code):
        self.answer(status=int(code))

    def route_chunks(self):
        self.wfile.write(b"HTTP/1.1 200 -\r\nTransfer-Encoding: chunked\r\n\r\n")
        for size in (1, 300, 70_000, 0):
            self.wfile.write(b"%x\r\n%s\r\n" % (2 * size, os.urandom(size).hex().encode()))

    def route_unframed(self):
        self.wfile.write(b"HTTP/1.1 200 -\r\nConnection: close\r\n\r\n%f" % random.random())
        self.close_connection = True

    def route_sleep(self, ms):
        time.sleep(int(ms) / 1000)
        self.answer()

    def route_work(self):
        self.answer(sum(n * n for n in range(200_000)))

    def route_meet(self):
        self.answer(meeting.wait())

    def route_log(self, **_):
        say("out: " + self.body)
        say("err: " + self.body, fd=2)
        self.answer()

    def route_fail(self):
        say("cannot handle " + self.body, fd=2)
        self.answer(status=500)

    def route_out(self, address):
        say("asking for rates")
        other = HTTPConnection(address)
        other.request("GET", "/rates")
        self.answer(other.getresponse().read().decode())
        other.close()

    def route_read(self, path):
        with open(path, "rb") as file:
            self.answer(zlib.crc32(file.read()))

    def route_map(self, path):
        with open(path, "rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
        remembered.append(mapped)
        self.answer(zlib.crc32(mapped))

    def route_spool(self):
        """Reads back what an earlier call wrote to a file, and adds to it."""
        with spool_lock:
            if spool.tell() > 1 << 20:
                spool.truncate(0)
            spool.seek(0)
            digest = zlib.crc32(spool.read())
            spool.write(os.urandom(16) * 10_000)
        self.answer(digest)

    def route_child(self):
        self.answer(subprocess.check_output(["od", "-N8", "-x", "/dev/urandom"], text=True))

    def route_load(self):
        """Maps a library that is new to the recording, as long as there is one."""
        name = libraries.pop() if libraries else "json"
        self.answer(len(dir(importlib.import_module(name))))

    def route_tell(self, log, reply):
        """Says its arguments backwards, which makes them no part of any input."""
        remembered.extend((log[::-1], reply[::-1]))
        say("password=" + log[::-1])
        self.answer({"token": reply[::-1]})

    def route_variable(self, name):
        say("using " + os.environ[name])
        self.answer(os.environ[name])

    def route_hang(self):
        say("hanging")
        released.wait()
        self.answer()

    def route_release(self):
        released.set()
        self.answer()

    def route_outwait(self):
        say("waiting for the caller to leave")
        self.rfile.read(1)
        self.close_connection = True

    def route_drop(self):
        self.close_connection = True

    def route_segfault(self):
        ctypes.string_at(0)

    def route_abort(self):
        os.abort()

    def route_exit(self):
        os._exit(3)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def main():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    server = Server(("127.0.0.1", 0), Function)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    say(f"listening on 127.0.0.1:{server.server_port}")
    server.serve_forever()


if __name__ == "__main__":
    main()
