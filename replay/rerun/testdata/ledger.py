"""Keeps accounts in PostgreSQL and counts in Redis, on connections that it opens as it starts."""
import asyncio
import json
import os
import random
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import redis

cache = redis.Redis(port=int(os.environ["REDIS_PORT"]), host="127.0.0.1",
                    password=os.environ["REDIS_PASSWORD"], db=2)
cache.ping()

if sys.argv[1] == "asyncpg":
    import asyncpg
    loop = asyncio.new_event_loop()
    connection = loop.run_until_complete(asyncpg.connect(os.environ["DATABASE_URL"]))

    def query(text, *arguments):
        for n in range(len(arguments)):
            text = text.replace("%s", f"${n + 1}", 1)
        return loop.run_until_complete(connection.fetch(text, *arguments))

    def commit():
        pass
else:
    connection = __import__(sys.argv[1]).connect(os.environ["DATABASE_URL"])
    commit = connection.commit

    def query(text, *arguments):
        with connection.cursor() as cursor:
            cursor.execute(text, arguments)
            return cursor.fetchall() if cursor.description else None


def book(name):
    visits = cache.incr("visits")
    tiers = json.loads(cache.get("tiers"))
    balance = query("SELECT balance FROM accounts WHERE name = %s", name)[0][0]
    tier = (int(time.time() * 1000) + random.randrange(100) + visits + balance) % 4
    fee = tiers[tier] * 10
    query("UPDATE accounts SET balance = balance - %s WHERE name = %s", fee, name)
    query("INSERT INTO fees (name, fee, note) VALUES (%s, %s, %s)", name, fee, None)
    commit()
    if visits % 2 and tier < 2:
        cache.pipeline().set(f"fee:{name}", fee, ex=60).execute()
    else:
        cache.set(f"fee:{name}", fee)
    return {"balance": balance - fee, "visits": visits}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            status, body = 200, json.dumps(book(self.path[1:]))
        except IndexError as error:
            commit()
            status, body = 500, repr(error)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())


server = HTTPServer(("127.0.0.1", 0), Handler)
print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
