"""Copies a file out of an RP2's flash, which lies in its address space. That beats littlefs."""

from __future__ import annotations

from typing import Any

from .desktop_viper import micropython, ptr32


@micropython.viper
def _copy(target: ptr32, source: ptr32, size: int, flash: ptr32) -> int:
    """`source` starts as the reader's `places`, since only two variables get a register."""
    places = source
    position = places[0]
    stop = position + size
    while position < stop:
        index = places[1]
        count = places[index]
        if not count:
            break
        if count <= position:
            places[1] = index + 2
            continue
        count = (stop if stop < count else count) - position
        source = ptr32(int(flash) + places[index + 1] - (places[index] - position))
        position += count
        while count >= 64:
            target[0] = source[0]
            target[1] = source[1]
            target[2] = source[2]
            target[3] = source[3]
            target[4] = source[4]
            target[5] = source[5]
            target[6] = source[6]
            target[7] = source[7]
            target[8] = source[8]
            target[9] = source[9]
            target[10] = source[10]
            target[11] = source[11]
            target[12] = source[12]
            target[13] = source[13]
            target[14] = source[14]
            target[15] = source[15]
            source = ptr32(int(source) + 64)
            target = ptr32(int(target) + 64)
            count -= 64
        while count > 0:
            target[0] = source[0]
            source = ptr32(int(source) + 4)
            target = ptr32(int(target) + 4)
            count -= 4
    places[0] = position
    return size - int(stop - position)


class FlashReader:
    """Like a file, as far as a frame needs one, but only for whole words. It allocates nothing.

    `places` has the position, and where to go on searching for its block. For each block it then
    has where that ends in the file and in `flash`. A zero comes last.
    """

    def __init__(self, flash: Any, places: Any, /) -> None:
        def seek(position: int, /) -> None:
            places[0] = position
            places[1] = 2 + 2 * (position >> 12)  # No block holds more than 4,096 bytes.

        # Closures spare each call the search for attributes and builtins.
        copy, length = _copy, len
        self.readinto = lambda window: copy(window, places, length(window), flash)
        self.seek = seek
        self.close = int
