"""Reads and writes S3 objects with boto3, for tests and benchmarks. See ../README.md."""

import hashlib
import json
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import IO
from urllib.parse import parse_qsl, urlsplit
from urllib.request import urlopen

import boto3
from botocore.config import Config

Query = dict[str, str]
Reply = dict[str, object]

s3 = boto3.client(
    "s3",
    endpoint_url=os.environ["S3_ENDPOINT"],
    region_name=os.environ.get("AWS_REGION", "us-east-1"),
    config=Config(s3={"addressing_style": os.environ.get("S3_ADDRESSING", "path")},
                  signature_version="s3v4"),
)


def summarize(stream: IO[bytes]) -> Reply:
    digest, size = hashlib.sha256(), 0
    while piece := stream.read(256 * 1024):
        digest.update(piece)
        size += len(piece)
    return {"size": size, "sha256": digest.hexdigest()}


def read(query: Query) -> Reply:
    return summarize(s3.get_object(Bucket=query["bucket"], Key=query["key"])["Body"])


def read_range(query: Query) -> Reply:
    span = f"bytes={query['first']}-{query['last']}"
    return summarize(s3.get_object(Bucket=query["bucket"], Key=query["key"], Range=span)["Body"])


def read_presigned(query: Query) -> Reply:
    url = s3.generate_presigned_url("get_object", {"Bucket": query["bucket"], "Key": query["key"]})
    with urlopen(url) as response:
        return summarize(response)


def copy(query: Query) -> Reply:
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "object")
        s3.download_file(query["bucket"], query["key"], path)
        s3.upload_file(path, query["bucket"], query["to"])
        with open(path, "rb") as file:
            return summarize(file)


routes: dict[str, Callable[[Query], Reply]] = {
    "/read": read, "/range": read_range, "/presigned": read_presigned, "/copy": copy,
}


class Uploader(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        if url.path not in routes:
            self.respond(HTTPStatus.NOT_FOUND, {"error": "there is no such route"})
            return
        try:
            self.respond(HTTPStatus.OK, routes[url.path](dict(parse_qsl(url.query))))
        except Exception as error:
            self.respond(HTTPStatus.BAD_GATEWAY, {"error": str(error)})

    def respond(self, status: HTTPStatus, reply: Reply) -> None:
        body = json.dumps(reply).encode()
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        self.wfile.write(head.encode() + body)


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Uploader)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
