"""The demo's upstream: GET /CARRIER gives that carrier's rate, which changes all the time."""

import json
import random
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer


class Rates(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        # One carrier sometimes waives its fuel surcharge, and says so with a null.
        waived = self.path == "/camel" and random.random() < 0.4
        rate = {
            "per_kg": random.randrange(150, 400) / 100,
            "fuel": None if waived else random.randrange(50, 200) / 100,
        }
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(rate).encode())


def main() -> None:
    with TCPServer(("127.0.0.1", 0), Rates) as server:
        print(f"listening on 127.0.0.1:{server.server_address[1]}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
