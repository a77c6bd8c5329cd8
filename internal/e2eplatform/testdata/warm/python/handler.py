import os
import pathlib
import random
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import uuid

import numpy

BIRTH = os.urandom(12).hex()
SECRET = pathlib.Path("/var/openfaas/secrets/word")
secret = SECRET.read_text() if SECRET.exists() else ""
own, by_clock, fixed = random.Random(), random.Random(time.time()), random.Random(42)
generator, fixed_generator = numpy.random.default_rng(), numpy.random.default_rng(42)
calls = hooked = 0


def draw():
    with tempfile.NamedTemporaryFile() as temporary:
        return {
            "random": random.random(), "Random": own.random(), "by clock": by_clock.random(),
            "numpy": numpy.random.rand(), "Generator": generator.random(), "uuid": uuid.uuid4(),
            "OpenSSL": ssl.RAND_bytes(16).hex(), "tempfile": temporary.name,
        }


draw()
# A thread from before the snapshot has to be recorded in the copies too.
asked, answered, reading = threading.Semaphore(0), threading.Semaphore(0), []


def read_clock():
    while asked.acquire():
        reading[:] = [os.getrandom(8).hex(), time.time()]
        answered.release()


threading.Thread(target=read_clock, daemon=True).start()

habit = os.environ.get("HABIT")
if habit == "child":
    child = subprocess.Popen([sys.executable, "-c", "import signal; signal.pause()"])
elif habit == "connection":
    connection = socket.create_connection(("gateway", 8080))
elif habit == "file":
    pathlib.Path("/tmp/model").write_text("weights")
    model = open("/tmp/model")


def restored():
    global hooked
    hooked += 1


def handle(event, context):
    global calls
    calls += 1
    print("called\n" * (20000 if event.path == "/loud" else 1), end="")
    if event.path == "/link":
        os.rename("/tmp/model", "/tmp/elsewhere")
        os.symlink("/tmp/elsewhere", "/tmp/model")
    asked.release()
    answered.acquire()
    return {"body": {
        "birth": BIRTH, "calls": calls, "hooked": hooked, "secret": secret,
        "random": {name: str(value) for name, value in {**draw(), "thread": reading}.items()},
        "seeded": {"Random": str(fixed.random()), "Generator": str(fixed_generator.random())},
        "cgroups": pathlib.Path(f"/proc/{os.getpid()}/cgroup").read_text(),
    }}
