"""Reads and writes S3 objects with boto3. See ../README.md."""

import hashlib
import os
import posixpath
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable
from typing import IO, Any
from urllib.parse import urlsplit
from urllib.request import urlopen

import boto3
from botocore.config import Config

Query = dict[str, str]
Reply = dict[str, object]

USAGE = "usage: ?url=URL or ?key=KEY, and optionally &bucket=BUCKET"

s3 = boto3.client(
    "s3",
    endpoint_url=os.environ.get("S3_ENDPOINT") or os.environ.get("AWS_ENDPOINT_URL"),
    region_name=os.environ.get("AWS_REGION", "us-east-1"),
    config=Config(s3={"addressing_style": os.environ.get("S3_ADDRESSING", "path")},
                  signature_version="s3v4"),
)


def upload(query: Query) -> Reply:
    """Downloads a URL or an object to a file, and uploads that under a name of its own."""
    bucket, url = query["bucket"], query.get("url")
    stem, extension = posixpath.splitext(urlsplit(url).path if url else query["key"])
    to = f"uploads/{posixpath.basename(stem)}.{secrets.token_hex(4)}{extension}"
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "object")
        start = time.perf_counter()
        if url:
            with urlopen(url) as response, open(path, "wb") as file:
                shutil.copyfileobj(response, file)
        else:
            s3.download_file(bucket, query["key"], path)
        middle = time.perf_counter()
        s3.upload_file(path, bucket, to)
        return {"bucket": bucket, "key": to, "size": os.path.getsize(path),
                "downloadMilliseconds": (middle - start) * 1000,
                "uploadMilliseconds": (time.perf_counter() - middle) * 1000}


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
    "/": upload, "/read": read, "/range": read_range, "/presigned": read_presigned, "/copy": copy,
}


def handle(event: Any, context: Any) -> Reply:
    query = {"bucket": os.environ.get("REPRISE_BUCKET", ""), **event.query}
    if event.path not in routes:
        return {"statusCode": 404, "body": {"error": "there is no such route"}}
    # urlopen would read a file: URL as well.
    source = query["url"].startswith(("http://", "https://")) if "url" in query else "key" in query
    if not source or not query["bucket"]:
        return {"statusCode": 400, "body": {"error": USAGE}}
    try:
        return {"body": routes[event.path](query)}
    except Exception as error:
        return {"statusCode": 502, "body": {"error": str(error)}}
