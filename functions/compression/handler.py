"""Reads every S3 object under a prefix, and writes them back as one zip file under archives/."""

import os
import shutil
import tempfile
import uuid
import zipfile
from contextlib import closing
from typing import Any

import boto3

s3 = boto3.client("s3", endpoint_url=os.environ.get("AWS_ENDPOINT_URL"))


def handle(event: Any, context: Any) -> dict[str, object]:
    bucket = event.query.get("bucket", os.environ.get("REPRISE_BUCKET"))
    prefix = event.query.get("prefix")
    if not bucket or not prefix:
        return {"statusCode": 400, "body": "usage: ?prefix=FOLDER/[&bucket=BUCKET]\n"}
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    keys = [found["Key"] for page in pages for found in page.get("Contents", [])]
    if not keys:
        return {"statusCode": 404, "body": f"{bucket} has no object under {prefix}\n"}

    to = f"archives/{uuid.uuid4().hex[:8]}.zip"
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for key in keys:
                body = s3.get_object(Bucket=bucket, Key=key)["Body"]
                with closing(body), archive.open(key, "w", force_zip64=True) as member:
                    shutil.copyfileobj(body, member)
        size = file.tell()
        file.seek(0)
        s3.upload_fileobj(file, bucket, to)
    return {"body": {"bucket": bucket, "key": to, "files": len(keys), "size": size}}
