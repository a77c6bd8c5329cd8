import flask
from werkzeug.serving import make_server

from python.handler import checkout, draw

app = flask.Flask(__name__)
app.add_url_rule("/<path:path>", "any", lambda path: checkout("/" + path, draw()))
server = make_server("127.0.0.1", 0, app, threaded=True)
print("listening on 127.0.0.1:%d" % server.port, flush=True)
server.serve_forever()
