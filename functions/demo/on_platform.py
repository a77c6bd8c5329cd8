"""Deploys a function, calls it until it fails, overwrites its input, and replays the failure."""

from __future__ import annotations

import base64
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from .console import REPRISE, DemoError, heading, styled
from .quote import s3

EXPORTED = "./demo-call.reprise"
# One call in four fails, so 100 in a row succeed about once in 10^12 runs.
MAX_CALLS = 100
CARRIERS = ["albatross", "badger", "camel", "dromedary"]


class NoPlatform(DemoError):
    pass


class Reply(NamedTuple):
    status: int
    body: bytes
    invocation: str


class Platform:
    def __init__(self, addresses: dict[str, str]) -> None:
        self.gateway = addresses["gateway"]
        self._login = base64.b64encode(b"admin:" + Path(addresses["passwordFile"]).read_bytes())
        words = Path(addresses["s3Variables"]).read_text().split()
        self._s3 = dict(word.split("=", 1) for word in words if word != "export")

    def request(self, path: str, deployment: object = None) -> Reply:
        with closing(HTTPConnection(urlsplit(self.gateway).netloc)) as connection:
            if deployment is None:
                connection.request("GET", path)
            else:
                connection.request("POST", path, json.dumps(deployment),
                                   {"Authorization": "Basic " + self._login.decode()})
            response = connection.getresponse()
            invocation = response.getheader("X-Reprise-Invocation", "")
            return Reply(response.status, response.read(), invocation)

    def put_rates(self, camel_fuel: float | None) -> None:
        rates: dict[str, dict[str, float | None]] = {
            name: {"per_kg": 1.5 + i / 2, "fuel": 0.8} for i, name in enumerate(CARRIERS)}
        rates["camel"]["fuel"] = camel_fuel
        s3.request(self._s3, "PUT", "rates.json", json.dumps(rates).encode())


@contextmanager
def running_platform() -> Iterator[Platform]:
    command = [REPRISE, "up", "--json", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout
        try:
            if not (addresses := process.stdout.readline()):
                raise NoPlatform(process.communicate()[1].decode().strip())
            yield Platform(json.loads(addresses))
        finally:
            process.terminate()


def reprise(*args: str) -> subprocess.CompletedProcess[bytes]:
    result = subprocess.run([REPRISE, *args], capture_output=True)
    if result.returncode != 0:
        raise DemoError(f"{args[0]} ended with {result.returncode}:\n{result.stderr.decode()}")
    return result


def indented(text: bytes) -> None:
    print(*(f"   {line}" for line in text.decode().splitlines()), sep="\n")


def deploy(platform: Platform) -> None:
    heading("2. Build and deploy a function that quotes shipping prices from rates in S3",
            f"{REPRISE} build functions/demo/quote && faas-cli deploy --name quote --image quote")
    reprise("build", "functions/demo/quote")
    platform.put_rates(camel_fuel=None)  # it has waived its surcharge
    reply = platform.request("/system/functions", {"service": "quote", "image": "quote"})
    if reply.status != 202:
        raise DemoError(f"the deployment gives {reply.status}: {reply.body.decode()}")


def call_until(platform: Platform, text: bytes) -> Reply:
    for _ in range(MAX_CALLS):
        reply = platform.request("/function/quote?kg=2")
        if text in reply.body:
            print(f"   {reply.invocation}  {reply.status}  {reply.body.decode().strip()}")
            return reply
    raise DemoError(f"none of {MAX_CALLS} calls gave {text.decode()}")


def replay(failed: Reply) -> None:
    heading("5. Run the failed call again, on the rates that it saw",
            f"{REPRISE} replay {failed.invocation}")
    result = reprise("replay", failed.invocation)
    indented(result.stderr)
    if result.stdout != failed.body or b'"fuel": null' not in result.stderr:
        raise DemoError(f"the replay differs: {result.stdout!r}")
    shown = json.loads(reprise("show", "--json", failed.invocation).stdout)
    [read] = [moment["object"] for moment in shown["timeline"] if "object" in moment]
    how = f"copied: {read['copied']}" if read.get("copied") else f"version {read['version']}"
    print(styled(f"\n   The same failure and the same response, from {read['key']}, {how}.", 32))


def run() -> None:
    for name in [name for name in os.environ if name.startswith("REPRISE_")]:
        del os.environ[name]  # which would lead to a store or a platform that is in use
    with tempfile.TemporaryDirectory(prefix="reprise-demo-") as os.environ["REPRISE_HOME"]:
        heading("1. Start the platform", f"{REPRISE} up")
        with running_platform() as platform:
            print(f"   listening on {platform.gateway}")
            deploy(platform)
            heading("3. Call it until a call fails", f"curl {platform.gateway}/function/quote?kg=2")
            call_until(platform, b"price")
            failed = call_until(platform, b"Error")
            heading("4. Overwrite the rates, so that the failure cannot happen again")
            platform.put_rates(camel_fuel=0.5)
            call_until(platform, b"camel")
            replay(failed)
            reprise("export", failed.invocation, "-o", EXPORTED)
    os.chmod(EXPORTED, 0o644)  # it has no secret of any use now, and sudo may have made it

    heading("Next")
    print("   The platform has stopped and cleaned up. The failed call is kept as one file.")
    print(f"   {REPRISE} show {EXPORTED}     # its request, log lines and S3 read")
    print(f"   {REPRISE} replay {EXPORTED}   # the same failure, every time")
    print(f"   {REPRISE} up                           # your own platform; it says what to type")
