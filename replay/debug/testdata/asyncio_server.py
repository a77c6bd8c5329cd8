import socket

import uvicorn

from python.handler import checkout_later


async def app(scope, receive, send):
    body = (await checkout_later(scope["path"])).encode()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": body})


listener = socket.create_server(("127.0.0.1", 0))
print("listening on 127.0.0.1:%d" % listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, lifespan="off", access_log=False)).run([listener])
