"""A function that keeps notes, with three routes that a careless author has left open."""

import base64
import os
import ssl
import subprocess
import tempfile
from urllib.request import Request, urlopen

FOLDER = os.environ.get("NOTES", "/tmp")
SECRET = os.environ.get("SECRET_FILE", "/var/openfaas/secrets/signing-key")
ENCODINGS = {"plain": bytes, "hex": lambda b: b.hex().encode(), "base64": base64.encodebytes}


def post(url, body, **headers):
    context = None
    if url.startswith("https:"):
        context = ssl.create_default_context(cafile=os.environ["PEER_CA"])
    with urlopen(Request(url, body, headers), context=context) as response:
        return response.read()


def note(query, body):
    with tempfile.TemporaryFile(dir=FOLDER) as scratch:
        scratch.write(body)
    if "rate" in query:
        return post(os.environ["RATES"], body, Authorization="Bearer " + os.environ["RATES_TOKEN"])
    return body


def save(query, body):
    path = os.path.join(FOLDER, query["name"])
    with open(path, "wb") as file:
        file.write(body)
    os.chmod(path, 0o755)
    return "saved"


def show(query, body):
    with open(os.path.join(FOLDER, query["name"]), "rb") as file:
        return file.read()


def run(query, body):
    return subprocess.run([os.path.join(FOLDER, query["name"])], capture_output=True).stdout


def report(query, body):
    with open(SECRET, "rb") as file:
        text = body + file.read()
    return post(query["to"], ENCODINGS[query["as"]](text))


def handle(event, context):
    route = {"/save": save, "/show": show, "/run": run, "/report": report}.get(event.path, note)
    return {"body": route(event.query, event.body)}
