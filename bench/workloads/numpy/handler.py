"""Multiplies two random matrices with numpy, which takes far longer to load than to do that."""

from typing import Any

import numpy


def handle(event: Any, context: Any) -> dict[str, object]:
    a, b = numpy.random.rand(2, 100, 100)
    return {"body": {"sum": float((a @ b).sum())}}
