"""Multiplies two random n x n matrices in plain loops, and describes the machine."""

import random
import time
from pathlib import Path
from typing import Any

MAX_N = 2000
MACHINE = ["/proc/self/cgroup", "/proc/cpuinfo", "/proc/meminfo", "/proc/uptime"]

Matrix = list[list[int]]


def random_matrix(n: int) -> Matrix:
    return [[random.randrange(100) for _ in range(n)] for _ in range(n)]


def multiply(a: Matrix, b: Matrix) -> Matrix:
    n = len(a)
    product = [[0] * n for _ in range(n)]
    for i in range(n):
        for j in range(n):
            for k in range(n):
                product[i][j] += a[i][k] * b[k][j]
    return product


def checksum(matrix: Matrix) -> int:
    total = 0
    for row in matrix:
        for value in row:
            total = (total * 31 + value) % 1_000_000_007
    return total


def handle(event: Any, context: Any) -> dict[str, object]:
    n = event.query.get("n", type=int) if "n" in event.query else 100
    if n is None or not 1 <= n <= MAX_N:
        return {"statusCode": 400, "body": f"n must be a whole number from 1 to {MAX_N}\n"}
    machine = {Path(name).name: Path(name).read_text() for name in MACHINE}
    start = time.perf_counter()
    product = multiply(random_matrix(n), random_matrix(n))
    milliseconds = (time.perf_counter() - start) * 1000
    return {"body": {"n": n, "checksum": checksum(product), "milliseconds": milliseconds,
                     "machine": machine}}
