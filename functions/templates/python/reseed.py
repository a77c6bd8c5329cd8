"""Gives each copy of a snapshot random numbers of its own.

A generator that was seeded with a small constant is left alone: it gives the same numbers in every
process that starts cold, too.
"""

from __future__ import annotations

import gc
import os
import random
import sys
import weakref
from collections.abc import Callable
from typing import Any

_unpredictable: weakref.WeakSet[random.Random] = weakref.WeakSet()


def _is_constant(seed: object) -> bool:
    """A seed that was taken from a clock or from the system is far larger."""
    return isinstance(seed, int) and abs(seed) < 1 << 28


def watch() -> None:
    """Call it before the handler is loaded."""
    seed = random.Random.seed

    def noted_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, a, version)
        if type(self).__hash__ is not None:
            (_unpredictable.discard if _is_constant(a) else _unpredictable.add)(self)

    setattr(random.Random, "seed", noted_seed)
    random.seed = random.seed.__self__.seed  # type: ignore[attr-defined]
    random.seed()


def _numpy_generators() -> list[Any]:
    numpy_random = sys.modules.get("numpy.random")
    if not hasattr(numpy_random, "BitGenerator"):
        return []
    kind = getattr(numpy_random, "BitGenerator")
    return [g for g in gc.get_objects()
            if issubclass(type(g), kind) and not _is_constant(_numpy_seed(g))]


def _numpy_seed(generator: Any) -> object:
    if generator._seed_seq is not None:
        return getattr(generator._seed_seq, "entropy", None)
    # numpy.random.seed leaves no sequence, but the state begins with the seed until it is used.
    state = generator.state["state"]
    return int(state["key"][0]) if state.get("pos") == len(state.get("key", ())) else None


def prepare() -> Callable[[], None]:
    """Does the slow part once the handler is loaded, and returns what each copy has to do."""
    numpy_generators = _numpy_generators()

    def reseed() -> None:
        for generator in list(_unpredictable):
            generator.seed()
        for bits in numpy_generators:
            bits.state = type(bits)().state
        if ssl := sys.modules.get("_ssl"):
            ssl.RAND_add(os.urandom(32), 32.0)

    return reseed
