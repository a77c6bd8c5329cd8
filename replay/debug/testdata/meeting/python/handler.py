"""Two calls wait for each other, and then count by turns. A third answers that its time was up."""
import threading
import time

meeting = threading.Barrier(2)


def count(name):
    for lap in range(3):
        meeting.wait()  # meets
    return name


def handle(event, context):
    if event.path == "/late":
        time.sleep(0.5)  # sleeps
        return {"statusCode": 504}
    return count(event.path)
