"""Prices an order. Whether that fails depends on the time, chance, an upstream and an object."""
import json
import os
import random
import time
import uuid
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import requests

s3 = boto3.client("s3", endpoint_url=os.environ["S3_ENDPOINT"])
session = requests.Session()


def order():
    began, now = time.perf_counter(), time.time()
    headers = {"X-Request-Id": str(uuid.uuid4())}
    rate = session.get(os.environ["UPSTREAM"] + "/rate", headers=headers).json()["rate"]
    prices = json.load(s3.get_object(Bucket="shop", Key="prices.json")["Body"])
    tier = (int(now * 1000) + random.randrange(100) + rate) % 4
    total = prices[tier] * rate
    receipt = {"id": str(uuid.uuid4()), "total": total,
               "at": datetime.now(timezone.utc).isoformat()}
    s3.put_object(Bucket="shop", Key=f"receipts/{receipt['id']}", Body=json.dumps(receipt))
    return {**receipt, "now": now, "took": time.perf_counter() - began}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        try:
            status, body = 200, json.dumps(order())
        except Exception as error:
            status, body = 500, repr(error)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
