"""The demo's function: GET /?kg=N asks one carrier for its rate and quotes a price.

It has a bug, which shows only when chance and the carrier's reply conspire.
"""

import json
import random
import signal
import sys
import traceback
import uuid
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from typing import TypedDict
from urllib.parse import parse_qs, urlsplit

CARRIERS = ["albatross", "badger", "camel", "dromedary"]


class Rate(TypedDict):
    per_kg: float
    fuel: float


def fetch_rate(carrier: str) -> Rate:
    upstream = HTTPConnection(sys.argv[1], timeout=10)
    try:
        upstream.request("GET", f"/{carrier}")
        rate: Rate = json.load(upstream.getresponse())
        return rate
    finally:
        upstream.close()


def price(carrier: str, kg: float) -> float:
    rate = fetch_rate(carrier)
    return round(kg * rate["per_kg"] + rate["fuel"], 2)


class Shipping(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        kg = float(parse_qs(urlsplit(self.path).query)["kg"][0])
        carrier = random.choice(CARRIERS)  # spreads the orders
        order = f"order {uuid.uuid4().hex[:8]}: {kg:4.1f} kg by {carrier:9}"
        try:
            total = price(carrier, kg)
        except Exception:
            print(order, "-> 500", flush=True)
            traceback.print_exc()
            self.respond(500, {"error": "internal error"})
        else:
            print(order, f"-> 200, ${total:.2f}", flush=True)
            self.respond(200, {"carrier": carrier, "price": total})

    def respond(self, status: int, reply: object) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with TCPServer(("127.0.0.1", 0), Shipping) as server:
        print(f"listening on 127.0.0.1:{server.server_address[1]}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
