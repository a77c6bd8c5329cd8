"""Makes a JPEG of noise, and then a thumbnail of that."""

import io
import os
import sys
import zlib

from PIL import Image, features

print("libjpeg", features.version("jpg"), file=sys.stderr)


def encode(image):
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG")
    return jpeg.getvalue()


def work():
    photo = encode(Image.frombytes("RGB", (8, 8), os.urandom(8 * 8 * 3)).resize((64, 64)))
    with Image.open(io.BytesIO(photo)) as image:
        image.thumbnail((24, 24))
        return zlib.crc32(encode(image))
