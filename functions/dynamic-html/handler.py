"""Renders a page with the time and n random numbers."""

import random
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from jinja2 import Template

MAX_N = 1_000_000

page = Template(Path(__file__).with_name("page.html").read_text(), autoescape=True)


def handle(event: Any, context: Any) -> dict[str, object]:
    n = event.query.get("n", type=int) if "n" in event.query else 1000
    if n is None or not 1 <= n <= MAX_N:
        return {"statusCode": 400, "body": f"n must be a whole number from 1 to {MAX_N}\n"}
    html = page.render(name=event.query.get("name", "world"), now=datetime.now(timezone.utc),
                       numbers=random.choices(range(1_000_000), k=n))
    return {"headers": {"Content-Type": "text/html; charset=utf-8"}, "body": html}
