"""Reads a file on an ESP32's littlefs straight from the flash, a block at a time."""

from __future__ import annotations

from typing import Any

from .desktop_viper import micropython, ptr8, ptr32

_BLOCK_BYTES = 4096


@micropython.viper
def _aim(fields: ptr32, window: ptr8, start: int, size: int) -> int:
    """Makes a bytearray stand for `size` bytes of the window, since slicing would allocate."""
    fields[2] = size
    fields[3] = int(window) + start
    return size


def _link_bytes(index: int) -> int:
    """A file's block starts with links to earlier ones: one more than the 0s that end its index."""
    size = 4 if index else 0
    while index and not index & 1:
        index >>= 1
        size += 4
    return size


class BlockReader:
    """Like a file, as far as a frame needs one. It allocates nothing."""

    blocks: Any  # the partition's number for each of the file's blocks

    def __init__(self, partition: Any, /) -> None:
        at = __import__("uctypes").bytearray_at
        self._read = partition.readblocks
        self._part = at(0, 0)
        self._fields = at(id(self._part), 16)

    def seek(self, position: int, /) -> int:
        """Returns the index of the block that holds that byte."""
        # Before block n lie 8 bytes of links for each block, less 4 for each 1 in n - 1 and 8.
        index = position // (_BLOCK_BYTES - 8)
        while index:
            start = (_BLOCK_BYTES - 8) * index + 8
            bits = index - 1
            while bits:
                start += 4
                bits &= bits - 1
            if start <= position:
                position -= start
                break
            index -= 1
        self._index = index
        self._offset = position + _link_bytes(index)
        return index

    def readinto(self, window: Any, /) -> int:
        index = self._index
        offset = self._offset
        size = len(window)
        done = 0
        while done < size:
            if offset == _BLOCK_BYTES:
                index += 1
                offset = _link_bytes(index)
            count = size - done if size - done < _BLOCK_BYTES - offset else _BLOCK_BYTES - offset
            done += _aim(self._fields, window, done, count)
            self._read(self.blocks[index], self._part, offset)
            offset += count
        self._index = index
        self._offset = offset
        return size

    def close(self) -> None:
        pass
