"""Prices an order, by a tariff from a bucket and a rate from a server."""
import json
import os
import ssl
from urllib.request import urlopen


def fetch(url):
    with urlopen(url, context=ssl._create_unverified_context()) as answer:
        return json.load(answer)


def handle(event, context):
    order = json.loads(event.body)
    tariff = fetch(os.environ["TARIFF"])
    rate = fetch(os.environ["RATES"] + "/rate?to=" + order["to"])["rate"]
    total = 0
    for weight in order["weights"]:
        total += weight * tariff["perKilo"]
    if rate == 0:  # parts
        fetch(os.environ["RATES"] + "/complain")  # complains
        return {"statusCode": 500}
    return {"body": {"price": total // rate}}  # answers
