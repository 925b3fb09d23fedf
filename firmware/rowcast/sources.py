"""Streams for `net.run`, from cameras whose drivers offer none."""

from __future__ import annotations

from typing import Any

from .network import Error


class SpiFifo:
    """A frame that waits in a camera's SPI FIFO, as in an Arducam.

    `SPI.readinto` returns None when it succeeds, which from a stream would mean a stall.
    Each read is a burst of its own, so the bus is free between rows and after an error.
    """

    def __init__(
        self, spi: Any, select: Any, frame_bytes: int, command: int = 0x3C, dummy_bytes: int = 1
    ) -> None:
        self._spi = spi
        self._select = select
        self._frame_bytes = frame_bytes
        self._resume = bytes((command,))
        self._opening = self._resume + bytes(dummy_bytes)
        self._left = 0

    def begin(self, length: int) -> SpiFifo:
        """Call it after each capture, with the length that the camera reports."""
        self._left = 0
        # Some cameras pad the FIFO by a few bytes.
        if not 0 <= length - self._frame_bytes < 64:
            raise Error(
                "the FIFO holds %d bytes and a frame has %d: set the camera to the size and raw "
                "format (not JPEG) of --camera" % (length, self._frame_bytes)
            )
        self._left = self._frame_bytes
        return self

    def readinto(self, target: Any) -> int:
        if len(target) > self._left:
            return 0
        self._select(0)
        try:
            self._spi.write(self._opening if self._left == self._frame_bytes else self._resume)
            self._spi.readinto(target)
        finally:
            self._select(1)
        self._left -= len(target)
        return len(target)
