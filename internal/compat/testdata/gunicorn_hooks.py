"""gunicorn's configuration."""

import tally


def when_ready(server):
    tally.listening(server.LISTENERS[0].getsockname()[1])


def worker_exit(server, worker):
    tally.finished()
