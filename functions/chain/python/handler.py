"""The chain's first link: takes an order, and asks chain-node for its price."""

import json
import os
import uuid
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

GATEWAY = os.environ.get("REPRISE_GATEWAY_URL", "http://gateway:8080")


def handle(event: Any, context: Any) -> dict[str, object]:
    query = urlencode({"items": event.query.get("items", "1")})
    try:
        with urlopen(f"{GATEWAY}/function/chain-node?{query}") as response:
            return {"body": {"order": str(uuid.uuid4()), **json.load(response)}}
    except HTTPError as error:
        return {"statusCode": 400 if error.code == 400 else 502,
                "body": f"chain-node answered {error.code}: {error.read().decode()}"}
