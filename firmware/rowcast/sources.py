"""Streams for `net.run`, from cameras whose drivers offer none."""

from __future__ import annotations

from typing import Any

from .network import Error

_VERSION_REGISTER = b"\x40"
_MEGA_VERSIONS = range(0x81, 0x88)
# The first Minis open a frame with a dummy byte, as every Mega does. A Mini Plus does not.
_MINI_DUMMY_BYTES = {0x40: 1, 0x41: 1, 0x62: 0, 0x73: 0}


class SpiFifo:
    """A frame that waits in a camera's SPI FIFO, as in an Arducam.

    `SPI.readinto` returns None when it succeeds, which from a stream would mean a stall.
    Each read is a burst of its own, so the bus is free between rows and after an error.
    `dummy_bytes` come before each frame. By default the camera's version says how many.
    A `frame_bytes` of 0, which is what a network for JPEG has, allows frames of any length.
    """

    ends_with_frame = True

    def __init__(
        self,
        spi: Any,
        select: Any,
        frame_bytes: int = 0,
        command: int = 0x3C,
        dummy_bytes: int | None = None,
    ) -> None:
        self._spi = spi
        self._select = select
        self._frame_bytes = frame_bytes
        self._resume = bytes((command,))
        self._opening = b"" if dummy_bytes is None else self._resume + bytes(dummy_bytes)
        self._length = self._left = 0

    def begin(self, length: int) -> SpiFifo:
        """Call it after each capture, with the length that the camera reports."""
        self._left = 0
        # Some cameras pad the FIFO by a few bytes.
        if self._frame_bytes and not 0 <= length - self._frame_bytes < 64:
            raise Error(
                "the FIFO holds %d bytes and a frame has %d: set the camera to the size and "
                "format of --camera, which for JPEG is jpeg:WxH" % (length, self._frame_bytes)
            )
        if not self._opening:
            self._opening = self._resume + bytes(self._dummy_bytes())
        self._length = self._left = self._frame_bytes or length
        return self

    def readinto(self, target: Any) -> int:
        if len(target) > self._left:
            if not self._left:
                return 0
            target = memoryview(target)[: self._left]
        self._ask(self._opening if self._left == self._length else self._resume, target)
        self._left -= len(target)
        return len(target)

    def _dummy_bytes(self) -> int:
        reply = bytearray(2)
        self._ask(_VERSION_REGISTER, reply)
        # A Mini answers in the first byte, and a Mega in the second.
        if reply[1] in _MEGA_VERSIONS:
            return 1
        if reply[0] in _MINI_DUMMY_BYTES:
            return _MINI_DUMMY_BYTES[reply[0]]
        raise Error(
            "unknown camera version %02x %02x: check the wiring, or give SpiFifo dummy_bytes=1 "
            "if a spare byte comes before each frame, and 0 if not" % tuple(reply)
        )

    def _ask(self, command: bytes, reply: Any) -> None:
        self._select(0)
        try:
            self._spi.write(command)
            self._spi.readinto(reply)
        finally:
            self._select(1)
