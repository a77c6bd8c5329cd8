"""With an argument, prints the line events of sys.settrace. Otherwise, the repr of values."""
import asyncio
import sys


class Point:
    def __init__(self, x):
        self.x = x
        self.tags = {"a"}


class Slotted:
    __slots__ = ("y",)


def squares(n):
    for i in range(n):
        yield i * i


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


async def later(n):
    await asyncio.sleep(0)
    return n + 1


async def both():
    first = await later(1)
    return first + await later(2)


def flow():
    total = 0
    while total < 3:
        total += 1
    for value in squares(3):
        if value % 2:
            continue
        total += value
    try:
        {}["missing"]
    except KeyError:
        total += factorial(3)
    finally:
        total += 1
    pair = (
        total + 1,
        asyncio.run(both()),
    )
    return pair


def values():
    small, negative, huge, real, whole = 7, -12, -(3 ** 90), 0.1, 2e20
    text, wide, quoted, raw = "plain", "é€😀\n", "it's", b"\x00a\xff"
    nothing, yes, empty, single = None, True, set(), (1,)
    nested = {"k": [1, (2.0, "x")], 3: {4}}
    captured = [5]

    def closure():
        return captured

    for name, value in list(locals().items()):
        if value is not closure:
            print(name, "=", repr(value))
    point, slotted = Point(1), Slotted()
    slotted.y = 2
    return point, slotted  # holds


def report(frame, event, argument):
    if event == "line" and frame.f_code.co_filename == __file__:
        print(frame.f_code.co_name, frame.f_lineno)
    return report


if sys.argv[1:]:
    sys.settrace(report)
    flow()
    sys.settrace(None)
else:
    flow()
    values()
