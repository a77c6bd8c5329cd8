"""Has a class of input for each mode."""

import json
import urllib.request
from typing import Any


def work(rounds: int) -> int:
    total = 0
    for i in range(rounds):
        total ^= i & 1
    return total


def handle(event: Any, context: Any) -> object:
    order = json.loads(event.body)
    if order["mode"] == "pairs":
        return work(20 * len(order["items"]) ** 2)
    if order["mode"] == "fetch":
        return work(len(urllib.request.urlopen(order["url"]).read()))
    return work(order["count"] * 1000)
