"""The application that gunicorn and waitress serve."""

import flask

import plain_handler
import tally

app = flask.Flask(__name__)


@app.post("/")
def index():
    return tally.respond(flask.request.get_data(), plain_handler.work())
