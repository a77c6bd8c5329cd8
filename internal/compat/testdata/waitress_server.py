"""Serves the Flask application from waitress's pool of threads."""

import logging
import signal
import sys

import waitress

import flask_app
import tally

logging.getLogger("waitress.queue").disabled = True  # it warns of each request that waits
server = waitress.create_server(flask_app.app, host="127.0.0.1", port=0)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
tally.listening(server.effective_port)
server.run()  # returns on SystemExit
tally.finished()
