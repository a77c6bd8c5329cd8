"""Just enough of an S3 client for the demo, which should need no package."""

import hashlib
import hmac
import time
from collections.abc import Mapping
from http.client import HTTPConnection
from urllib.parse import urlsplit


def request(env: Mapping[str, str], method: str, key: str, body: bytes = b"") -> bytes:
    """Reads or writes an object in the bucket that the platform's variables name."""
    host, path = urlsplit(env["AWS_ENDPOINT_URL"]).netloc, f"/{env['REPRISE_BUCKET']}/{key}"
    now, digest = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256(body).hexdigest()
    headers = {"host": host, "x-amz-content-sha256": digest, "x-amz-date": now}
    scope, names = f"{now[:8]}/{env['AWS_REGION']}/s3/aws4_request", ";".join(headers)
    canonical = "\n".join([method, path, "", *map(":".join, headers.items()), "", names, digest])
    signed = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    signature = f"AWS4{env['AWS_SECRET_ACCESS_KEY']}".encode()
    for part in [*scope.split("/"), signed]:
        signature = hmac.digest(signature, part.encode(), "sha256")
    headers["authorization"] = (f"AWS4-HMAC-SHA256 Credential={env['AWS_ACCESS_KEY_ID']}/{scope}, "
                                f"SignedHeaders={names}, Signature={signature.hex()}")
    connection = HTTPConnection(host, timeout=10)
    try:
        connection.request(method, path, body or None, headers)
        response = connection.getresponse()
        if response.status != 200:
            raise OSError(f"{method} {path} gives {response.status}")
        return response.read()
    finally:
        connection.close()
