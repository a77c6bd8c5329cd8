"""Prices a batch of orders, and then fails on the last. The query says how many."""
import json
import re
import zlib
from typing import Any

SKU = re.compile(r"sku-(\d+)")


def price(order: dict[str, Any]) -> int:
    total = 0
    for item in order["items"]:
        total += int(SKU.findall(item["sku"])[0]) * item["count"]
    return total


def handle(event: Any, context: object) -> str:
    total = 0
    for number in range(int(event.query["size"])):
        order = {"items": [{"sku": f"sku-{number + i}", "count": i} for i in range(40)]}
        total += price(json.loads(zlib.decompress(zlib.compress(json.dumps(order).encode()))))
    parts = total - total
    return str(total // parts)
