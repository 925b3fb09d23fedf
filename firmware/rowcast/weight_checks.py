"""Tells whether a read from the bundle's file gave what it gave at load.

A file that is replaced stays open, but littlefs and FAT hand its blocks to other files.
"""

from __future__ import annotations

import sys
from typing import Any

from . import layout
from .desktop_viper import micropython, ptr32

if sys.implementation.name == "micropython":

    @micropython.viper
    def check(window: ptr32, count: int, checks: ptr32, /) -> int:
        """Digests both ends of a read and a word of each block, since all would take too long.

        Its constants are small, since large ones are misaligned when frozen for a Cortex-M0+.
        """
        digest = count
        count >>= 2
        while count > 1:
            digest = digest * 251 + window[count - 1]
            count -= layout.SAMPLE_SPACING
        checks[layout.CHECKS_FOUND] = digest * 251 + window[0]
        count = checks[layout.CHECKS_NEXT]
        checks[layout.CHECKS_NEXT] = count + 1
        if checks[count] != checks[layout.CHECKS_FOUND]:
            return layout.READ_CHANGED
        return layout.READ_LAST if count + 1 == checks[layout.CHECKS_HEADER] else layout.READ_SAME
else:
    from binascii import crc32

    def check(window: Any, count: int, checks: Any, /) -> int:
        checks[layout.CHECKS_FOUND] = crc32(window, count) >> 1
        index = checks[layout.CHECKS_NEXT]
        checks[layout.CHECKS_NEXT] = index + 1
        if checks[index] != checks[layout.CHECKS_FOUND]:
            return layout.READ_CHANGED
        return layout.READ_LAST if index + 1 == checks[layout.CHECKS_HEADER] else layout.READ_SAME
