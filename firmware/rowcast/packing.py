"""Runs the steps of loading when RAM is short, so that they borrow only the arena's future place.

The heap hands out its lowest free block. So each step is imported at the top, what it keeps lies
together at the bottom, and `load` then finds the rest in one piece for the arena.
"""

from __future__ import annotations

import gc
import sys
from typing import Any

from . import layout
from .network import Network, forget, module

_STEPS = (("opening",), ("linking", "native"), ("finishing",))


def _import(names: Any, skipped: int = 0) -> None:
    """Imports modules above a block of `skipped` bytes, and above every gap below that block."""
    filler: Any = (0,) * (skipped // (8 if sys.maxsize >> 32 else 4))
    block = id(filler)
    while skipped and id(filler := (filler,)) < block:
        pass
    for name in names:
        module(name)


def _empty_spare_exception() -> None:
    """A full heap raises MicroPython's one spare exception, which keeps its parts until next time.

    They would lie in the arena's place. Raised under a locked heap, it can keep none.
    """
    micropython = __import__("micropython")
    micropython.heap_lock()
    try:
        bytearray(1)
    except MemoryError:
        pass
    micropython.heap_unlock()


def import_at_top(*names: str) -> None:
    forget(*names)
    _import(names)  # This makes the names and the table entries that stay, low in the heap.
    forget(*names)
    free = gc.mem_free()  # type: ignore[attr-defined]
    room = 3072
    while room < free:
        try:
            return _import(names, free - room)
        except MemoryError:
            _empty_spare_exception()
            room += room // 2
        forget(*names)


def run(network: Network, job: Any, /) -> None:
    # Every import leaves a gap, so they all go first, and the bundle's file then fills it.
    for name in ("linking", "native", "finishing"):
        module(name)
        forget(name)
    try:
        _import(job[layout.JOB_KEPT].split())
    except ValueError:
        pass  # The board has refused one, and linking will say why.
    job[layout.JOB_KEPT] = None
    forget("archive")
    for names in _STEPS:
        try:
            import_at_top(*names)
            module(names[0]).run(network, job)
        finally:
            forget(*names)
