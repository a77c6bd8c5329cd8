"""Scenarios for CPython. A line that may differ from run to run starts with a tilde."""

import hashlib
import multiprocessing
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import uuid


def chance():
    print("~", random.random(), uuid.uuid4(), time.time_ns(), time.process_time_ns())
    print("~", hash("text"), id(object()), os.getpid(), set("abcdefgh"))
    print(hashlib.sha256(b"reprise" * 10000).hexdigest())
    print("~", random.getrandbits(64), file=sys.stderr)
    sys.exit(3)


def threads():
    order = []

    def work(name):
        for _ in range(40):
            sum(range(random.randrange(20000)))
            order.append(name)

    workers = [threading.Thread(target=work, args=(name,)) for name in "abcd"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    print(len(order))
    print("~", "".join(order), time.monotonic_ns())


def spin():
    stop = []
    signal.signal(signal.SIGALRM, lambda *_: stop.append(True))
    for arm in (
        threading.Timer(0.02, stop.append, [True]).start,
        lambda: signal.setitimer(signal.ITIMER_REAL, 0.02),
    ):
        stop.clear()
        arm()
        laps = 0
        while not stop:
            laps += 1
        print("~", laps)


def children():
    print(subprocess.run(["tr", "a-z", "A-Z"], input=b"quiet", stdout=subprocess.PIPE).stdout)
    try:
        subprocess.run(["./missing"])
    except FileNotFoundError as error:
        print(error)
    with multiprocessing.Pool(2) as pool:
        print(pool.map(abs, range(-5, 5)))
        print("~", pool.apply(os.urandom, [8]))


def wal():
    def connect():
        return sqlite3.connect("rows.db", timeout=20, isolation_level=None)

    db = connect()
    print(db.execute("pragma journal_mode = wal").fetchone())
    db.execute("create table rows (writer, value)")
    db.close()
    child = os.fork()
    db = connect()
    db.execute("pragma synchronous = off")
    for _ in range(50):
        db.execute("insert into rows values (?, random() % 1000)", [child == 0])
    if child == 0:
        db.close()
        os._exit(0)
    print(os.waitpid(child, 0)[1])
    print(db.execute("select writer, count(*) from rows group by 1").fetchall())
    print("~", db.execute("select group_concat(value) from rows").fetchone())


globals()[sys.argv[1]]()
