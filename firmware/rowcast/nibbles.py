"""Reads weights that the bundle's file holds at 4 bits each, and widens them on the way.

The hook takes the place of the network's file, so the tables and kernels see only whole bytes.
The weights section is a series of blocks, each a series of runs. A run is a header word, some
words to copy, and then some words of nibbles. A header of zero ends the block.
"""

from __future__ import annotations

from array import array
from typing import Any

from . import hooks, layout
from .desktop_viper import micropython, ptr32

BLOCK_BYTES = 1024


@micropython.viper
def widen(window: ptr32, block: ptr32, size: int, places: ptr32, /) -> int:
    """Returns the bytes still to fill, or -1 for a run that does not fit.

    `places` holds the word that comes next in the block and in the window, and the block's words.
    The constants are built up, since large ones are misaligned when frozen for a Cortex-M0+.
    """
    source = places[0]
    target = places[1]
    ones = 1
    ones |= ones << 8
    ones |= ones << 16
    mask = ones * 15
    lowest = ones * layout.NIBBLE_LOWEST
    while target << 2 < size and source < places[2] and block[source]:
        header = block[source]
        source += 1
        middle = source + (header & 255)
        end = middle + (header >> layout.NIBBLE_NARROW_SHIFT & 255)
        flip = ones * (header >> layout.NIBBLE_FLIP_SHIFT & 128)
        if end > places[2] or target + end - source + end - middle << 2 > size:
            return -1
        while source < middle:
            window[target] = block[source]
            source += 1
            target += 1
        while source < end:
            word = block[source]
            window[target] = (word & mask) + lowest ^ flip
            window[target + 1] = (word >> 4 & mask) + lowest ^ flip
            source += 1
            target += 2
    places[0] = source
    places[1] = target
    return size - (int(target) << 2)


class Hook(hooks.Hook):
    def __init__(self, network: Any, manifest: Any, view: Any, /) -> None:
        self._file = network.file
        self._header = network.spare[0]
        self._block = bytearray(BLOCK_BYTES)
        self._places = array("i", (0, 0, BLOCK_BYTES // 4))
        network.file = self

    def seek(self, position: int, /) -> None:
        """It goes to the start of a block, or to the bundle's header."""
        self._file.seek(position)
        self._places[0] = BLOCK_BYTES

    def readinto(self, window: Any, /) -> Any:
        if window is self._header:
            return self._file.readinto(window)
        places = self._places
        places[1] = 0
        while (left := widen(window, self._block, len(window), places)) > 0:
            places[0] = 0
            if not self._file.readinto(self._block):
                break
        return 0 if left else len(window)

    def close(self) -> None:
        self._file.close()
