"""Grows a random graph of n vertices by preferential attachment, and ranks them."""

import heapq
from typing import Any

import igraph

MAX_N = 1_000_000
EDGES_PER_VERTEX = 10


def handle(event: Any, context: Any) -> dict[str, object]:
    n = event.query.get("n", type=int) if "n" in event.query else 10_000
    if n is None or not 1 <= n <= MAX_N:
        return {"statusCode": 400, "body": f"n must be a whole number from 1 to {MAX_N}\n"}
    graph = igraph.Graph.Barabasi(n, EDGES_PER_VERTEX)
    ranks = graph.pagerank()
    top = [{"vertex": vertex, "rank": ranks[vertex]}
           for vertex in heapq.nlargest(3, range(n), key=ranks.__getitem__)]
    return {"body": {"n": n, "edges": graph.ecount(), "top": top}}
