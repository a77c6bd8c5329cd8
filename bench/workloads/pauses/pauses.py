"""pauses.c, with a heap of small objects."""

import os
import random
import sys
import time

OBJECT_SIZE = 1000
WORK_PER_STEP = 2000
STEPS_PER_CHANGE = 32
LONG_STEP = 100_000  # nanoseconds

megabytes, seconds = int(sys.argv[1]), int(sys.argv[2])
heap = [random.randbytes(OBJECT_SIZE) for _ in range(megabytes * 10**6 // OBJECT_SIZE)]

start = time.monotonic_ns()
print("ready", flush=True)
pauses = []
step = last = 0
while last < seconds * 10**9:
    sum(range(WORK_PER_STEP))
    step += 1
    if step % STEPS_PER_CHANGE == 0:
        heap[random.randrange(len(heap))] = random.randbytes(OBJECT_SIZE)
    os.getppid()
    end = time.monotonic_ns() - start
    if end - last > LONG_STEP:
        pauses.append(f"{end} {end - last}\n")
    last = end
sys.stdout.write("".join(pauses))
