"""An ASGI application under uvicorn."""

import socket

import uvicorn

import plain_handler
import tally


async def app(scope, receive, send):
    request, more = b"", True
    while more:
        message = await receive()
        request += message["body"]
        more = message["more_body"]
    body = tally.respond(request, plain_handler.work())
    headers = [(b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
tally.listening(listener.getsockname()[1])
uvicorn.Server(uvicorn.Config(app, lifespan="off", access_log=False)).run([listener])
tally.finished()
