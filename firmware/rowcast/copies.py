"""Copies an output, for `raw` and `output`. It is small, to fit in the heap that loading left."""

from __future__ import annotations

from array import array
from typing import Any

from . import layout
from .desktop_viper import micropython, ptr8, ptr32

_EVERY_BYTE = bytes(range(256))
_BIT_LENGTHS = b"\0" + b"".join(bytes([bits + 1]) * (1 << bits) for bits in range(8))


def raw(net: Any, index: int, /) -> Any:
    stored = net.stored(index)
    is_signed = net.outputs[index][layout.OUTPUT_TYPE] != "uint8"
    values = _blank("b" if is_signed else "B", 1, len(stored))
    _flip(values, stored, len(stored), 128 * is_signed)
    return values


def reals(net: Any, index: int, /) -> Any:
    stored = net.stored(index)
    scale, zero = net.outputs[index][layout.OUTPUT_SCALE], net.outputs[index][layout.OUTPUT_ZERO]
    count = len(stored)
    values = _blank("f", 4, count)
    if zero >> 8:  # An output that lies far from zero would overflow the product in _scale.
        for position in range(count):
            values[position] = (stored[position] - zero) * scale
        return values
    if count > 600:  # The first 256 values serve the others as a table, and are then replaced.
        values[0] = scale
        _scale(values, _EVERY_BYTE, 256, zero, _BIT_LENGTHS)
        _look_up(values, stored, count)
        count = 256
    values[0] = scale
    _scale(values, stored, count, zero, _BIT_LENGTHS)
    return values


def _blank(code: str, size: int, count: int) -> Any:
    try:
        return array(code, bytearray(size * count))
    except MemoryError:  # That holds it twice. From a range it is slower, but is made in place.
        return array(code, range(count))


@micropython.viper
def _flip(target: ptr8, source: ptr8, count: int, bits: int):  # type: ignore[no-untyped-def]
    while count:
        count -= 1
        target[count] = source[count] ^ bits


@micropython.viper
def _look_up(target: ptr32, source: ptr8, count: int):  # type: ignore[no-untyped-def]
    while count > 256:
        count -= 1
        target[count] = target[source[count]]


@micropython.viper
def _scale(target: ptr32, source: ptr8, count: int, zero: int, lengths: ptr8):  # type: ignore[no-untyped-def]
    """Multiplies each value less `zero` by the float in `target[0]`, and rounds as a float does."""
    mantissa = target[0] & 0x7FFFFF | 0x800000
    exponent = target[0] - mantissa
    while count:
        count -= 1
        word = source[count] - zero
        if word:
            sign = 0
            if word < 0:
                sign = 1
                word = 0 - word
            word *= mantissa
            shift = lengths[word >> 24 & 255]  # the product's bits that do not fit
            kept = word >> shift & 0xFFFFFF
            if (word - (kept << shift) << 1) + (kept & 1) > 1 << shift:
                kept += 1
            word = exponent + (shift << 23) + kept | sign << 31
        target[count] = word
