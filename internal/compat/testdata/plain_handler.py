"""Work that needs only the standard library."""

import uuid


def work():
    return str(uuid.uuid4())
