"""A step of loading on an RP2: finds where a file on littlefs lies in the address space.

Nothing here writes to the flash, or touches the user's mount.
"""

from __future__ import annotations

from array import array
from typing import Any

from . import layout
from .network import module

_BLOCK_BYTES = 4096
_FLASH_START = 0x10000000
_FILE_WORDS = 32  # An open file's last block is named within so many words of its object.


def run(file: Any, /) -> Any:
    """A FlashReader in place of `file`, if that is on an RP2's own flash."""
    try:
        at = __import__("uctypes").bytearray_at
        size, device = file.seek(0, 2), __import__("rp2").Flash()
        length = _BLOCK_BYTES * device.ioctl(4, 0)
        file.seek(0)
        header = file.read(layout.HEADER_BYTES)
        # Littlefs keeps the number of the file's last block just before its size.
        words = array("I", at(id(file), 4 * _FILE_WORDS))
        ends = [words[each] for each in range(_FILE_WORDS - 1) if words[each + 1] == size]
        # The filesystem lies at the end of the flash, whose size is a power of two.
        for bits in range(20, 25):
            flash = at(_FLASH_START + (1 << bits) - length, length)
            for last in ends if length < 1 << bits else ():
                places = _places(device, flash, last, size)
                # Only the right chain leads to this header, whose checksum covers the whole bundle.
                if places and memoryview(flash)[places[3] - places[2] :][: len(header)] == header:
                    reader = module("flash_reader").FlashReader(flash, places)
                    file.close()
                    return reader
    except (ImportError, AttributeError, MemoryError, OSError, ValueError):
        pass
    return file


def _places(device: Any, flash: Any, block: int, size: int) -> Any:
    """A FlashReader's `places`, or None unless `flash` shows the same chain as the device does."""
    places, end, index = array("I", (0, 2)), 0, 0
    while end < size:
        # A block starts with links to earlier ones: one more than the 0s that end its index.
        end += _BLOCK_BYTES - (4 * len(bin(index & -index)) - 8 if index else 0)
        places.append(min(end, size))
        places.append(_BLOCK_BYTES - max(0, end - size))
        index += 1
    head = bytearray(layout.HEADER_BYTES)
    for each in range(2 * index + 1, 1, -2):
        start = _BLOCK_BYTES * block
        if start >= len(flash):
            return None
        device.readblocks(block, head, 0)
        if flash[start : start + len(head)] != head:
            return None
        places[each] += start
        block = head[0] | head[1] << 8
    places.append(0)
    return places
