"""Runs the demo: on the platform as root, and otherwise on a plain process.

Usage: python3 -m functions.demo.run
"""

import os
import signal
import sys
from pathlib import Path

from . import on_platform, on_process
from .console import DemoError

TIME_LIMIT_SECONDS = 180


def time_out(*_: object) -> None:
    raise DemoError(f"not finished after {TIME_LIMIT_SECONDS} seconds")


def main() -> None:
    os.chdir(Path(__file__).resolve().parents[2])
    signal.signal(signal.SIGALRM, time_out)
    signal.alarm(TIME_LIMIT_SECONDS)
    if os.geteuid() == 0:
        try:
            return on_platform.run()
        except on_platform.NoPlatform as error:  # such as inside a container
            if os.environ.get("CI") == "true":
                raise
            print(f"{error}\nThe demo goes on without the platform.")
    on_process.run()


if __name__ == "__main__":
    try:
        main()
    except (DemoError, OSError) as error:
        sys.exit(f"demo: {error}")
