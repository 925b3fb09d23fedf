"""Imports a step of loading when RAM is short, so that it borrows only the arena's future place.

The heap hands out its lowest free block, and never moves anything. So a step is imported at the
top, what it keeps lies at the bottom, and `load` then finds the rest in one piece for the arena.
"""

from __future__ import annotations

import gc
import sys
from typing import Any

from .network import forget, module

_FILE_BYTES = 1536  # An import also opens a file, which takes 1.1 KB on a Pico.
_MOST_PLUGS = 200
_WORD_BYTES = 8 if sys.maxsize >> 32 else 4


def run(step: str, /) -> None:
    module(step)
    room = _FILE_BYTES - _free()
    free = largest = _free(step)
    room += free
    # The filler is a list, since clear() frees that even if the stack still holds its address.
    filler: Any = []
    while largest > room and not filler:
        try:
            filler = [None] * (largest // _WORD_BYTES)
        except MemoryError:
            largest -= 512
    filler.clear()
    # A plug takes a block of four words in some gap, and a word in its list.
    plugs: Any = [None] * min((free - largest) // (5 * _WORD_BYTES), _MOST_PLUGS)
    try:
        for index in range(len(plugs)):
            plugs[index] = (index,)
        filler = [None] * ((min(largest, _free()) - room) // _WORD_BYTES)
        module(step)
    except MemoryError:
        pass  # The free heap is in fragments, so `load` must import the step wherever it fits.
    filler.clear()
    plugs.clear()


def _free(*forgotten: str) -> Any:
    forget(*forgotten)
    return gc.mem_free()  # type: ignore[attr-defined]
