"""Calls functions in every way that Python has. With an argument, prints what setprofile sees."""

import asyncio
import contextlib
import fractions
import gc
import json
import re
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from types import FrameType


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def count(n: int) -> Iterator[int]:
    try:
        for i in range(n):
            yield (lambda: i * n)()
    finally:
        fibonacci(1)


def relay() -> Iterator[int]:
    yield from count(3)


def fail(depth: int) -> None:
    if depth == 0:
        raise ValueError
    fail(depth - 1)


class Thing:
    def __init__(self, size: int) -> None:
        self._size = size

    def __del__(self) -> None:
        fibonacci(2)

    def __getitem__(self, index: int) -> int:
        return index

    @property
    def size(self) -> int:
        return self._size


def drop(size: int) -> int:
    thing = Thing(size)
    return thing.size + thing[1]


def adder(n: int) -> Callable[[int], int]:
    def größer(m: int) -> int:
        return n + m
    return größer


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    with contextlib.suppress(ValueError):
        yield


async def ticks() -> AsyncIterator[int]:
    for i in range(2):
        await asyncio.sleep(0)
        yield i


async def gather() -> int:
    return sum([i async for i in ticks()])


def main() -> None:
    for i in range(40):  # often enough for the interpreter to specialise
        drop(i)
        sum(relay())
        for _ in count(2):
            pass
    fibonacci(10)
    next(count(5))
    count(1)
    list(map(drop, [1, 2]))
    sorted([3, 1, 2], key=adder(1))
    with guarded():
        fail(3)
    for text in ("1 + 1", "2 + 2", "[x for x in (1, 2)]"):  # whose code objects share an address
        eval(compile(text, text, "eval"))
    re.compile(r"(a|b)+\d{2}").match("ab12")
    json.dumps({"half": str(fractions.Fraction(1, 3) + fractions.Fraction(1, 6))}, indent=1)
    coroutine = gather()
    with contextlib.suppress(StopIteration):
        while True:
            coroutine.send(None)


def note(frame: FrameType, event: str, _: object) -> None:
    if event in ("call", "return"):
        code = frame.f_code
        mark = ">" if event == "call" else "<"
        print(mark, code.co_qualname, code.co_filename, code.co_firstlineno)


gc.disable()
sys.setprofile(note if sys.argv[1:] else None)
main()
sys.setprofile(None)
