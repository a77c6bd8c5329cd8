"""Fails for about one order in three."""
import asyncio
import json
import random
import time
from dataclasses import dataclass


@dataclass
class Order:
    items: list
    total: int = 0


def draw():
    ticket = random.randrange(1, 1000000)
    return ticket


def add_up(order):
    for price in order.items:
        order.total += price  # adds
    return order.total


def split(order, ticket):
    parts = ticket % 3  # sets
    try:
        int("handled")
    except ValueError:
        note = "parts: %d" % parts  # before
    share = order.total // parts  # fails
    return {"share": share, "note": note}


def checkout(path, ticket):
    order = Order([3, 4, 5])  # begins
    add_up(order)
    print("ticket", ticket)
    if path == "/sleep":
        time.sleep(60)  # sleeps
    while path == "/spin":  # spins
        ticket += 1  # spins
    return json.dumps(split(order, ticket))  # calls


async def checkout_later(path):
    ticket = draw()  # draws
    await asyncio.sleep(0.002)  # awaits
    if path == "/sleep":
        print("ticket", ticket)
        await asyncio.sleep(60)  # sleeps
    return checkout(path, ticket)


def handle(event, context):
    return checkout(event.path, draw())
