"""A step of loading on an ESP32: finds the blocks of flash that hold a file on littlefs.

Stock littlefs reads 128 bytes at a time there, and each read costs as much as 2 KB of data. Nothing
here writes to the flash, or touches the user's mount.
"""

from __future__ import annotations

import os
from array import array
from typing import Any

from . import layout
from .network import module

_DATA_PARTITION = 1


class _Watcher:
    """A block device that can only be read, and that notes the latest block."""

    def __init__(self, partition: Any) -> None:
        self._partition = partition
        self.ioctl = partition.ioctl

    def readblocks(self, block: int, *others: Any) -> None:
        self.latest = block
        self._partition.readblocks(block, *others)


def run(file: Any, path: str, /) -> Any:
    """A BlockReader in place of `file`, unless it is on an SD card or another filesystem."""
    try:
        partition = __import__("esp32").Partition.find(_DATA_PARTITION, label="vfs")[0]
        watcher = _Watcher(partition)
        own_view = __import__("vfs").VfsLfs2(watcher)
        size = file.seek(0, 2)
        with own_view.open(path if path[0] == "/" else os.getcwd() + "/" + path, "rb") as same:
            same.seek(size - 1)
            same.read(1)
        reader = module("block_reader").BlockReader(partition)
        reader.blocks = blocks = array("H", range(reader.seek(size - 1) + 1))
        # Each block but the first starts with the number of the one before it.
        number, head = watcher.latest, bytearray(layout.HEADER_BYTES)
        for index in range(len(blocks) - 1, -1, -1):
            blocks[index] = number
            partition.readblocks(number, head, 0)
            number = head[0] | head[1] << 8
        # The header's checksum covers the whole bundle, and only the right chain leads to it.
        found = bytearray(len(head))
        reader.seek(0)
        reader.readinto(found)
        file.seek(0)
        if found != file.read(len(found)):
            return file
    except (ImportError, AttributeError, IndexError, OSError):
        return file
    file.close()
    return reader
