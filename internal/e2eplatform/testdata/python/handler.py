import ctypes
import random
import sys


def handle(event, context):
    print("reached", event.path, file=sys.stderr, flush=True)
    hoard = []
    while event.path == "/oom":
        hoard.append(bytearray(b"x") * (8 << 20))
    while event.path == "/spin":
        pass
    if event.path == "/crash":
        ctypes.string_at(0)
    status = 500 if event.path == "/fail" else 200
    return {"statusCode": status, "body": f"EDITION {random.random()}\n"}
