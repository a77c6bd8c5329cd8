"""Adds to a counter in the bucket. /both has two functions do that at once, and /apart in turn.

Each round has a folder of its own. The two wait for each other's marks there, so the race is sure.
"""
import hashlib
import hmac
import os
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

env = os.environ


def s3(method, key, body=None):
    path, now = f"/{env['REPRISE_BUCKET']}/{key}", time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {"host": urlsplit(env["AWS_ENDPOINT_URL"]).netloc,
               "x-amz-content-sha256": "UNSIGNED-PAYLOAD", "x-amz-date": now}
    names, scope = ";".join(headers), f"{now[:8]}/{env['AWS_REGION']}/s3/aws4_request"
    lines = [method, path, "", *map(":".join, headers.items()), "", names, "UNSIGNED-PAYLOAD"]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    signature = ("AWS4" + env["AWS_SECRET_ACCESS_KEY"]).encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{digest}"]:
        signature = hmac.digest(signature, part.encode(), "sha256")
    headers["authorization"] = (f"AWS4-HMAC-SHA256 Credential={env['AWS_ACCESS_KEY_ID']}/{scope}, "
                                f"SignedHeaders={names}, Signature={signature.hex()}")
    with urlopen(Request(env["AWS_ENDPOINT_URL"] + path, body, headers, method=method)) as answer:
        return answer.read()


def wait_for(key):
    while True:
        try:
            return s3("GET", key)
        except HTTPError:
            time.sleep(0.1)


def call(target):
    with urlopen(f"{env['REPRISE_GATEWAY_URL']}/function/{target}") as answer:
        return answer.read()


def handle(event, context):
    folder, role = event.query["round"], event.path.strip("/")
    if role in ("both", "apart"):
        s3("PUT", f"{folder}/count", b"100")
        targets = ["deposit/quick", "interest/slow"] if role == "both" else ["deposit", "interest"]
        with ThreadPoolExecutor(2 if role == "both" else 1) as pool:
            list(pool.map(call, [f"{target}?round={folder}" for target in targets]))
        return s3("GET", f"{folder}/count").decode()
    if role == "quick":
        wait_for(f"{folder}/slow-has-read")
    count = int(s3("GET", f"{folder}/count"))
    if role == "slow":
        s3("PUT", f"{folder}/slow-has-read", b"yes")
        wait_for(f"{folder}/quick-has-written")
    s3("PUT", f"{folder}/count", b"%d" % (count + (1 if role == "slow" else 10)))
    if role == "quick":
        s3("PUT", f"{folder}/quick-has-written", b"yes")
    return "added"
