"""What both demos print with."""

import os
import sys

REPRISE = "bin/reprise"


class DemoError(Exception):
    pass


def styled(text: str, code: int) -> str:
    plain = not sys.stdout.isatty() or os.environ.get("NO_COLOR")
    return text if plain else f"\x1b[{code}m{text}\x1b[0m"


def heading(text: str, command: str = "") -> None:
    print(f"\n{styled(text, 1)}")
    if command:
        print(styled(f"   $ {command}", 36), flush=True)
