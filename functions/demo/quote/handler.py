"""The platform demo's function: ?kg=N quotes a price from the rates in S3.

It has a bug, which shows only when chance and the rates conspire.
"""

import json
import os
import random
import uuid
from typing import Any

from . import s3


def handle(event: Any, context: Any) -> dict[str, object]:
    rates = json.loads(s3.request(os.environ, "GET", "rates.json"))
    carrier = random.choice(list(rates))  # spreads the orders
    print(f"order {uuid.uuid4().hex[:8]} goes by {carrier}, at {json.dumps(rates[carrier])}")
    price = float(event.query["kg"]) * rates[carrier]["per_kg"] + rates[carrier]["fuel"]
    return {"body": {"carrier": carrier, "price": round(price, 2)}}
