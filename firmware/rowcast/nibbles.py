"""Reads weights that the bundle's file holds at 4 bits each, and widens them on the way.

The hook takes the place of the network's file, so the tables and kernels see only whole bytes.
The weights section is a series of blocks, each a series of runs. A run's first byte has its kind
in the top 2 bits, and then the number of bytes that follow. A zero ends the block.
"""

from __future__ import annotations

from array import array
from typing import Any

from . import hooks
from .desktop_viper import micropython, ptr8, ptr32

BLOCK_BYTES = 512


@micropython.viper
def widen(window: ptr8, size: int, block: ptr8, places: ptr32, /) -> int:
    """Returns the bytes still to fill, or -1 for a run that does not fit.

    `places` holds the positions in the block and in the window, and then the block's size.
    """
    source = places[0]
    target = places[1]
    while target < size and source < places[2] and block[source]:
        kind = block[source] >> 6
        end = source + 1 + (block[source] & 63)
        source += 1
        length = end - source
        if kind:
            length += length
        if end > places[2] or target + length > size:
            return -1
        if kind:
            lowest = (kind << 7) + 120  # Kind 1 makes signed bytes, and kind 2 stored ones.
            while source < end:
                pair = block[source]
                window[target] = (pair & 15) + lowest & 255
                window[target + 1] = (pair >> 4) + lowest & 255
                source += 1
                target += 2
        while source < end:
            window[target] = block[source]
            source += 1
            target += 1
    places[0] = source
    places[1] = target
    return size - int(target)


class Hook(hooks.Hook):
    def __init__(self, network: Any, manifest: Any, view: Any, /) -> None:
        self._file = network.file
        self._header = network.spare[0]
        self._block = bytearray(BLOCK_BYTES)
        self._places = array("i", (0, 0, BLOCK_BYTES))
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
        while (left := widen(window, len(window), self._block, places)) > 0:
            places[0] = 0
            if not self._file.readinto(self._block):
                break
        return 0 if left else len(window)

    def close(self) -> None:
        self._file.close()
