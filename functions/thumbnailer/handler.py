"""Reads a picture from S3, shrinks it, and writes it back as a JPEG under thumbnails/."""

import io
import os
import zlib
from typing import Any

import boto3
from PIL import Image, UnidentifiedImageError

MAX_SIDE = 4096

s3 = boto3.client("s3", endpoint_url=os.environ.get("AWS_ENDPOINT_URL"))


def handle(event: Any, context: Any) -> dict[str, object]:
    bucket = event.query.get("bucket", os.environ.get("REPRISE_BUCKET"))
    key = event.query.get("key")
    side = event.query.get("side", type=int) if "side" in event.query else 200
    if not bucket or not key or side is None or not 1 <= side <= MAX_SIDE:
        usage = f"usage: ?key=KEY[&bucket=BUCKET][&side=PIXELS, at most {MAX_SIDE}]\n"
        return {"statusCode": 400, "body": usage}
    try:
        picture = Image.open(io.BytesIO(s3.get_object(Bucket=bucket, Key=key)["Body"].read()))
    except s3.exceptions.NoSuchKey:
        return {"statusCode": 404, "body": f"{bucket} has no object {key}\n"}
    except UnidentifiedImageError:
        return {"statusCode": 400, "body": f"{key} is not a picture\n"}
    picture.thumbnail((side, side))
    output = io.BytesIO()
    picture.convert("RGB").save(output, "JPEG")
    jpeg, to = output.getvalue(), f"thumbnails/{os.path.splitext(key)[0]}.jpg"
    s3.put_object(Bucket=bucket, Key=to, Body=jpeg, ContentType="image/jpeg")
    return {"body": {"bucket": bucket, "key": to, "width": picture.width, "height": picture.height,
                     "size": len(jpeg), "checksum": zlib.crc32(jpeg)}}
