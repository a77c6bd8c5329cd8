"""For each line "PROGRAM COUNT", runs the program so often, and prints the nanoseconds it took.

The argument is the size of the heap to hold meanwhile, in megabytes.
"""

import subprocess
import sys
import time

heap = b"x" * (int(sys.argv[1]) * 1_000_000)  # not zeros, which would take no pages

for line in sys.stdin:
    program, count = line.split()
    start = time.perf_counter_ns()
    for _ in range(int(count)):
        subprocess.run([program], check=True)
    print(time.perf_counter_ns() - start, flush=True)
