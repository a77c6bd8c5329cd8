"""Does what servers_test.go asks for, with a thread per connection or with waitress's pool."""
import http.server
import os
import subprocess
import sys
import time
import urllib.request

BACKEND = os.environ["BACKEND"]


def work(path, mark):
    print("begin", mark, flush=True)
    if path == "/crash":
        os.abort()
    if path == "/child":
        subprocess.run(["/bin/sh", "-c", "echo from a child; exit 3"])
    time.sleep(0.005)
    urllib.request.urlopen(f"{BACKEND}/{mark}").read()
    print("end", mark, flush=True)
    return f"{mark} {os.environ['API_TOKEN']}".encode()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = work(self.path, self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def application(environ, start_response):
    body = work(environ["PATH_INFO"], environ["wsgi.input"].read().decode())
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


if sys.argv[1] == "waitress":
    import logging
    import waitress

    logging.disable()
    server = waitress.create_server(application, host="127.0.0.1", port=0)
    print(f"http://127.0.0.1:{server.effective_port}", flush=True)
    server.run()
else:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
