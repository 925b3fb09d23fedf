"""The latest rows of an endless signal, for a model that must run on each whole window."""

from __future__ import annotations

from io import BytesIO
from typing import Any


class History:
    """A ring of one frame's bytes. The network reads it as a stream, from the oldest row on."""

    def __init__(self, size: int, hop_bytes: int) -> None:
        self._size = size
        self._hop_bytes = hop_bytes
        self._ring = BytesIO()  # unlike a slice, its seek() allocates nothing
        self._ring.seek(size - 1)
        self._ring.write(b"\0")
        self.clear()

    def clear(self) -> None:
        self._oldest = 0
        self._missing = self._size
        self.window = -1  # the number of the latest whole window

    def add(self, row: Any) -> bool:
        """True if the row completes a window, which can then be read."""
        self._ring.seek(self._oldest)
        self._ring.write(row)
        self._oldest = (self._oldest + len(row)) % self._size
        self._missing -= len(row)
        if self._missing:
            return False
        self._missing = self._hop_bytes
        self.window = (self.window + 1) & 0x3FFFFFFF  # a larger number would be allocated
        return True

    def readinto(self, row: Any) -> int:
        if self._ring.seek(0, 1) == self._size:
            self._ring.seek(0)
        return self._ring.readinto(row)
