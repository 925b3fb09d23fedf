"""A JPEG made from a seed, for the self-test of a bundle that takes JPEG frames."""

from __future__ import annotations

import struct
from typing import Any

_TILES = 7  # different MCUs. Few frames have a multiple of 7 in a row, so the rows differ.
# Each code and its value make one byte that is never 0xFF, so the coded data needs no packing.
# A DC is 00 and six bits. An AC is three bits, for a run of 0 to 3, and five. 0x80 ends a block.
_DC_TABLE = b"\x00\x00\x01" + bytes(14) + b"\x06"
_AC_TABLE = b"\x10\x00\x00\x04\x00\x00\x00\x00\x01" + bytes(8) + b"\x05\x15\x25\x35\x00"


class SeededJpeg:
    """A stream of one 4:2:0 frame, over and over. No read goes past a frame's end."""

    ends_with_frame = True

    def __init__(self, noise: Any, width: int, height: int) -> None:
        """`noise` is a stream of seeded bytes."""
        tiles = bytearray(_TILES * 6 * 5)
        noise.readinto(tiles)
        for at in range(len(tiles)):
            tiles[at] = tiles[at] * 37 & (0x3F, 0x7F, 0x7F, 0x7F, 0)[at % 5] | (at % 5 == 4) << 7
        # The same tiles follow with each DC negated, so that the brightness does not run away.
        tiles += bytes(tiles[at] ^ (0 if at % 5 else 0x3F) for at in range(len(tiles)))
        self._tiles = memoryview(tiles)
        self._coded_bytes = (width + 15 >> 4) * (height + 15 >> 4) * 6 * 5
        components = b"\x03\x01\x22\x00\x02\x11\x00\x03\x11\x00"
        self._header = b"\xff\xd8"
        for marker, data in (
            (0xDB, b"\x00" + bytes(3 + step % 5 for step in range(64))),
            (0xC4, _DC_TABLE + _AC_TABLE),
            (0xC0, struct.pack(">BHH", 8, height, width) + components),
            (0xDA, b"\x03\x01\x00\x02\x00\x03\x00\x00\x3f\x00"),
        ):
            self._header += struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data
        self.size = len(self._header) + self._coded_bytes + 2
        self._unread: Any = b""
        self._left = -1

    def readinto(self, target: Any) -> int:
        if self._left < 0 and not self._unread:
            self._unread, self._left = self._header, self._coded_bytes
        filled = 0
        while filled < len(target) and (self._unread or self._left >= 0):
            if not self._unread:
                self._unread = self._tiles[: self._left] or b"\xff\xd9"
                self._left -= len(self._unread)
            count = min(len(self._unread), len(target) - filled)
            target[filled : filled + count] = self._unread[:count]
            self._unread = self._unread[count:]
            filled += count
        return filled
