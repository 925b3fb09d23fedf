"""Tells whether a read from the bundle's file gave what it gave at load.

A file that is replaced stays open, but littlefs and FAT hand its blocks to other files.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from . import layout

if TYPE_CHECKING:
    ptr16 = Any

if sys.implementation.name == "micropython":
    import micropython  # type: ignore[import-not-found]

    @micropython.viper  # type: ignore[untyped-decorator]
    def digest(window: ptr16, count: int) -> int:
        """Of both ends, and of a sample that meets each block between: all would take too long."""
        total = count
        last = (count >> 1) - 2
        position = 0
        while position < last:
            total = (total * 251 + window[position]) * 241 + window[position + 1]
            position += layout.SAMPLE_SPACING // 2
        if last >= 0:
            total = (total * 251 + window[last]) * 241 + window[last + 1]
        return total & layout.DIGEST_MASK
else:
    from binascii import crc32

    def digest(window: Any, count: int) -> int:
        return crc32(window, count) & layout.DIGEST_MASK
