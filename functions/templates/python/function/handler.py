from typing import Any


def handle(event: Any, context: Any) -> dict[str, object]:
    return {"statusCode": 200, "body": f"Hello, {event.body.decode() or 'world'}\n"}
