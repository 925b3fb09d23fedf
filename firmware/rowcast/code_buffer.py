"""An ESP32 cannot run code from its heap, so its networks share one buffer in executable RAM.

Only an import can get such RAM, and only a soft reset frees it. So the buffer is the body of a
function in a module of zeros, which stays imported and is replaced only by a larger one.
"""

from __future__ import annotations

import sys
from typing import Any

from .mounting import import_from
from .network import Error, module

_NAME = "rowcast_buffer"
# What mpy-cross makes of one viper function `run`, from the header's last byte to that function.
_OPENING = b"\x1f\x03\x01\x02b\x00\x0f\x06run\x00\x00L\x00\x02\x012\x00\x16\x02Qc\x01"
_VIPER = 2


def buffer_for(code_bytes: int, /) -> Any:
    """Its `run` has room for a word and then the code. Its `sequencer` is imported only once."""
    before: Any = sys.modules.get(_NAME)
    if before and before.size > code_bytes:
        return before
    # Growing by half or more keeps all the smaller buffers under twice the last one.
    size = max(code_bytes + 4, before.size * 3 // 2 if before else 0) + 1023 & -1024
    sequencer = before.sequencer if before else module("machine_sequencer").run
    try:
        buffer = import_zeros(_NAME, size)
    except MemoryError:
        # The import reads the buffer into the heap first, and only then asks for executable RAM.
        esp32 = __import__("esp32")
        largest = max(region[2] for region in esp32.idf_heap_info(esp32.HEAP_EXEC))
        if largest >= size:
            raise
        raise Error(
            "out of executable RAM: the code needs %d bytes in one block, and the largest has %d: "
            "load it before Wi-Fi starts, or compile with --board auto" % (size, largest)
        )
    buffer.size, buffer.sequencer = size, sequencer
    return buffer


def import_zeros(name: str, size: int, /) -> Any:
    """A module whose `run` has a body of that size. It replaces any other of that name."""
    unread = head_of(size)

    def readinto(buffer: Any) -> int:
        nonlocal unread
        count = len(buffer)
        buffer[:] = (unread + bytes(count))[:count]
        unread = unread[count:]
        return count

    imported = sys.modules.pop(name, None)
    try:
        imported = import_from(name, readinto)
    finally:
        if imported:
            sys.modules[name] = imported
    return imported


def head_of(size: int, /) -> bytes:
    """The start of an .mpy file for this firmware. All the rest of it is zeros."""
    version = getattr(sys.implementation, "_mpy", 0).to_bytes(4, "little")[:2]
    number = size << 3 | _VIPER
    length = [number >> 21 | 128, number >> 14 & 127 | 128, number >> 7 & 127 | 128, number & 127]
    return b"M" + version + _OPENING + bytes(length)
