"""Makes the .pyc file of each source, for the path and the time that it has in the image."""

from __future__ import annotations

import base64
import json
import marshal
import os
import struct
import sys
from importlib.util import MAGIC_NUMBER, cache_from_source
from pathlib import Path


def header(time: float, size: int) -> bytes:
    return MAGIC_NUMBER + struct.pack("<III", 0, int(time) & 0xFFFFFFFF, size & 0xFFFFFFFF)


def already_compiled(source: str) -> bytes | None:
    status = os.stat(source)
    expected = header(status.st_mtime, status.st_size)
    try:
        cached = Path(cache_from_source(source)).read_bytes()
    except OSError:
        return None
    return cached[len(expected):] if cached.startswith(expected) else None


def main() -> None:
    question = json.load(sys.stdin)
    answer = {}
    for name, source in question["sources"].items():
        code = already_compiled(source) if question["installed"] else None
        try:
            code = code or marshal.dumps(compile(Path(source).read_bytes(), name, "exec",
                                                 dont_inherit=True))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue  # packages carry samples, and files for other versions of Python
        pyc = header(question["time"], os.path.getsize(source)) + code
        answer[cache_from_source(name)] = base64.b64encode(pyc).decode()
    json.dump(answer, sys.stdout)


main()
