"""Saves what the model saw as a PNG file, a row at a time."""

from __future__ import annotations

import struct
from binascii import crc32
from typing import Any

from .network import Error

TAP = "camera"
_ADLER_MODULUS = 65521


def save_input(net: Any, path: str) -> None:
    """After run(), in a bundle compiled with `--tap camera`."""
    if TAP not in net.taps:
        raise Error("the model's input was not kept: compile with --camera and --tap " + TAP)
    pixels = net.stored(net.taps[TAP])
    height, width, channels = net.shape(net.taps[TAP])[-3:]
    size = width * channels
    row = bytearray(1 + size)  # it opens with the number of PNG's filter: none
    low, high = 1, 0
    with open(path, "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        _chunk(file, b"IHDR", struct.pack(">IIBBBBB", width, height, 8, channels - 1, 0, 0, 0))
        # Stock firmware often lacks a compressor, so each row is one stored block.
        _chunk(file, b"IDAT", b"\x78\x01")
        for y in range(height):
            row[1:] = pixels[y * size : (y + 1) * size]
            if channels == 3 and hasattr(net, "camera_is_bgr"):
                for at in range(1, size, 3):
                    row[at], row[at + 2] = row[at + 2], row[at]
            for value in row:
                low = (low + value) % _ADLER_MODULUS
                high = (high + low) % _ADLER_MODULUS
            block = struct.pack("<BHH", y == height - 1, len(row), len(row) ^ 0xFFFF)
            _chunk(file, b"IDAT", block + row)
        _chunk(file, b"IDAT", struct.pack(">HH", high, low))
        _chunk(file, b"IEND", b"")


def _chunk(file: Any, kind: bytes, data: bytes) -> None:
    file.write(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", crc32(kind + data)))
