"""Records a function until it fails, takes its upstream away, and replays the failure."""

from __future__ import annotations

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from .console import REPRISE, DemoError, heading, styled

ROOT = Path(__file__).resolve().parents[2]
RECORDING = "./demo-recording"
PYTHON = [sys.executable, "-I"]  # the interpreter itself: python3 on PATH may be a shell script

# One request in ten fails, so 300 in a row succeed about once in 10^14 runs.
MAX_REQUESTS = 300
ORDERS_SHOWN = 4


@dataclass
class Outcome:
    """What the function printed and how it ended, without Reprise's own remarks."""

    stdout: bytes
    stderr: bytes
    status: int

    def __post_init__(self) -> None:
        self.stderr = re.sub(rb"(?m)^reprise: .*\n", b"", self.stderr)


class Server:
    """A process whose first line says where it listens."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        self._process = process
        self._banner = process.stdout.readline()
        if not self._banner.startswith(b"listening on "):
            raise DemoError(f"a server did not start:\n{process.communicate()[1].decode()}")
        self.address = self._banner.split()[-1].decode()

    def stop(self) -> Outcome:
        self._process.terminate()
        stdout, stderr = self._process.communicate()
        return Outcome(self._banner + stdout, stderr, self._process.returncode)


@contextmanager
def serving(*command: str) -> Iterator[Server]:
    # Unbuffered, so that reading the banner leaves the rest for communicate. In a group of its
    # own, so that giving up ends the recorded process along with its supervisor.
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
        stderr=subprocess.PIPE, start_new_session=True,
    ) as process:
        try:
            yield Server(process)
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)


def print_outcome(outcome: Outcome) -> None:
    orders = outcome.stdout.decode().splitlines()[1:]
    if len(orders) > ORDERS_SHOWN:
        print(f"   ({len(orders) - ORDERS_SHOWN} more before these)")
    for line in orders[-ORDERS_SHOWN:]:
        print(f"   {line}")
    for line in outcome.stderr.decode().replace(f"{ROOT}/", "").splitlines():
        print(styled(f"   {line}", 31))


def order_until_failure(address: str) -> None:
    for attempt in range(MAX_REQUESTS):
        with closing(HTTPConnection(address)) as connection:
            connection.request("GET", f"/?kg={1.5 + attempt * 7 % 12}")
            response = connection.getresponse()
            response.read()
        if response.status == 500:
            return
    raise DemoError(f"none of {MAX_REQUESTS} requests failed")


def record() -> tuple[Outcome, str]:
    """Returns the recorded run, and the address that its upstream had."""
    shutil.rmtree(RECORDING, ignore_errors=True)
    recorder = [REPRISE, "record", "-o", RECORDING, "--"]
    script = "functions/demo/shipping.py"
    with serving(*PYTHON, "functions/demo/rates.py") as upstream:
        heading(
            "1. Record a function that quotes shipping prices, until a request fails",
            " ".join([*recorder, "python3", script, upstream.address]),
        )
        with serving(*recorder, *PYTHON, script, upstream.address) as function:
            try:
                order_until_failure(function.address)
            except (OSError, HTTPException) as error:
                stderr = function.stop().stderr.decode()
                raise DemoError(f"the function stopped answering: {error}\n{stderr}") from error
            recorded = function.stop()
        upstream.stop()
    print_outcome(recorded)
    return recorded, upstream.address


def confirm_gone(upstream: str) -> None:
    heading("2. Stop the function and the upstream that gave it the rates")
    host, port = upstream.split(":")
    try:
        socket.create_connection((host, int(port))).close()
    except ConnectionRefusedError:
        print(f"   {upstream}: connection refused")
    else:
        raise DemoError(f"something still listens on {upstream}")


def reprise(subcommand: str) -> subprocess.CompletedProcess[bytes]:
    result = subprocess.run([REPRISE, subcommand, RECORDING], capture_output=True)
    if result.returncode != 0:
        raise DemoError(f"{subcommand} ended with {result.returncode}:\n{result.stderr.decode()}")
    return result


def replay(recorded: Outcome) -> None:
    heading("3. Run the same failure again, with no upstream", f"{REPRISE} replay {RECORDING}")
    result = reprise("replay")
    replayed = Outcome(result.stdout, result.stderr, result.returncode)
    print_outcome(replayed)
    if replayed != recorded:
        raise DemoError(f"the replay differs\nrecorded: {recorded}\nreplayed: {replayed}")
    size = len(replayed.stdout) + len(replayed.stderr)
    print(styled(f"\n   Identical: the exit status, and all {size} bytes of output.", 32))


def show_fatal_reply() -> None:
    heading("4. Read the reply that nobody logged", f"{REPRISE} show {RECORDING}")
    exchange: list[str] = []
    for line in reprise("show").stdout.decode().splitlines():
        if re.search(r"\bconnect\(", line):
            exchange = [line]
        elif re.search(r"\b(sendto|recvfrom)\(", line):
            exchange.append(line)
            if re.search(r"fuel\W+null", line):
                print(*(f"   {call}" for call in exchange), sep="\n")
                return
    raise DemoError("the upstream's last reply is not among the recorded calls")


def run() -> None:
    recorded, upstream = record()
    confirm_gone(upstream)
    replay(recorded)
    show_fatal_reply()

    heading("Next")
    print(f"   {REPRISE} replay {RECORDING}        # the same failure, every time")
    print(f"   {REPRISE} show {RECORDING} | less   # every system call")
    print(f"   {REPRISE} record -- python3 app.py       # a server of your own; call it, then:")
    print(f"   {REPRISE} ls                             # its calls, to show or replay by id")
    print("   sudo make demo                             # the same on the OpenFaaS platform")
