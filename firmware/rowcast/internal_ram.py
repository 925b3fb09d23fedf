"""Lends internal RAM for an arena and weights, on an ESP32 whose heap lies in the slower PSRAM.

MicroPython asks for internal RAM only for code, but most of that is also on the data bus. So each
is the body of a function, as the code buffer is. Only a soft reset frees them, and networks use
them in turn: they are taken for as long as this module stays imported.
"""

from __future__ import annotations

import sys
from typing import Any

from .network import forget, module

_LEFT_BYTES = 96 << 10  # for Wi-Fi, and a camera driver's buffers
_INTERNAL_DATA = 1 << 11 | 1 << 2
_ALIGNMENT = 16
_BODY_OF_FUNCTION = 12


def arena_for(manifest: Any, /) -> Any:
    """A view of zeros, or None if there is too little internal RAM."""
    return _holding("rowcast_arena", bytes, manifest["arena"], manifest)


def weights_for(manifest: Any, weights: Any, /) -> Any:
    """A copy of them, or else the same weights."""
    return _holding("rowcast_weights", lambda _: weights, len(weights), manifest) or weights


def _holding(name: str, contents: Any, size: int, manifest: Any) -> Any:
    kept: Any = sys.modules.get(name)
    try:
        if not kept or len(kept.room) < size:
            kept = _take(name, size + _ALIGNMENT, manifest.get("native", {}).get("code_bytes", 0))
        if kept and len(kept.room) >= size:
            kept.room[:size] = contents(size)
            return kept.room[:size]
    except (MemoryError, ValueError):  # The heap will do, or else will give the better message.
        pass
    finally:
        forget("code_buffer", "mounting")
    return None


def _take(name: str, size: int, code_bytes: int) -> Any:
    esp32, uctypes = __import__("esp32"), __import__("uctypes")
    data, executable = esp32.idf_heap_info(_INTERNAL_DATA), esp32.idf_heap_info(esp32.HEAP_EXEC)
    # The system would rather give out RAM that is not on the data bus, if the request fits there.
    size = max([size] + [region[2] + 1024 for region in executable if region not in data]) + 3 & -4
    needed = size + 2 * code_bytes
    if needed > min(max(x[2] for x in executable), sum(x[1] for x in data) - _LEFT_BYTES):
        return None
    kept = module("code_buffer").import_zeros(name, size)
    body = uctypes.bytearray_at(id(kept.run) + _BODY_OF_FUNCTION, 4)
    start = data_address(int.from_bytes(body, "little"), size)
    skipped = -start % _ALIGNMENT
    kept.room = memoryview(uctypes.bytearray_at(start + skipped, size - skipped if start else 0))
    return kept


def data_address(start: int, size: int, /) -> int:
    """Where that stretch of executable RAM starts on the data bus, or 0 if it is not there."""
    chip = module("processor").chip_of(getattr(sys.implementation, "_machine", ""))
    forget("processor")
    if chip == "esp32s3" and 0x40378000 <= start <= 0x403E0000 - size:
        return start - 0x6F0000
    if chip == "esp32" and 0x400A0000 <= start <= 0x400C0000 - size:
        return 0x3FFE0000 + 0x400C0000 - start - size  # The two buses run in opposite directions.
    return 0
