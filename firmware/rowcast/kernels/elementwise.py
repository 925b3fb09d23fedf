"""Kernels that move or map single values. A frame may be unaligned."""

from typing import Any

from .. import layout
from ..viper import NATIVE, kernel, ptr8, ptr32, unrolled, viper
from .memory import copy_bytes, load_address, load_signed, output_row, parameter, source_row
from .scaling import clamp, clamp_low_byte

_BLOCK = 8
_GUESS_WORDS = 4


@kernel
def copy(call: int) -> None:
    """Takes the next bytes of the source, whatever its row length, and flips the given bits."""
    row, length = output_row(call)
    flip = parameter(call, layout.COPY_FLIP)
    source_bytes = parameter(call, layout.COPY_SOURCE_BYTES)
    skipped = ptr32(call)[layout.CALL_ROW] * length - ptr32(call)[layout.CALL_TOP] * source_bytes
    slot = call + 4 * layout.CALL_ROWS
    while length:
        source = load_address(slot, 0) + skipped
        count = source_bytes - skipped
        if count > length:
            count = length
        _flip_bytes(row, source, count, flip)
        row += count
        length -= count
        slot += layout.ADDRESS_BYTES
        skipped = 0


@viper
def _flip_bytes(target: int, source: int, count: int, flip: int) -> None:
    if NATIVE and not (target | source | count) & 3:
        flips = flip << 8 | flip
        flips |= flips << 16
        for word in range(target, target + count, 4):
            ptr32(word)[0] = ptr32(source)[0] ^ flips
            source += 4
    else:
        while count:
            count -= 1
            ptr8(target)[count] = ptr8(source)[count] ^ flip


@kernel
def literal(call: int) -> None:
    row, length = output_row(call)
    values = load_address(call, layout.CALL_WEIGHTS) + ptr32(call)[layout.CALL_ROW] * length
    copy_bytes(row, values, length, row | values | length)


@kernel
def look_up(call: int) -> None:
    row, length = output_row(call)
    table = load_address(call, layout.CALL_WEIGHTS)
    source = source_row(call, 0)
    end = row + length
    if NATIVE:
        for block in range(row, row + (length & -_BLOCK), _BLOCK):
            for index in unrolled(_BLOCK):
                ptr8(block)[index] = ptr8(table)[ptr8(source)[index]]
            source += _BLOCK
        row += length & -_BLOCK
    for cursor in range(row, end):
        ptr8(cursor)[0] = ptr8(table)[ptr8(source)[0]]
        source += 1


@kernel
def look_up_channels(call: int) -> None:
    """The weights are a table for each channel."""
    _by_channel(call, _looked_up, parameter(call, layout.NODE_CHANNELS), 256, False)


@kernel
def look_up_planes(call: int) -> None:
    """Each channel comes from a window row of its own."""
    _by_channel(call, _looked_up, 1, 0, True)


@kernel
def quantize_planes(call: int) -> None:
    _by_channel(call, _quantized, 4, 0, True)


@viper
def _by_channel(call: int, convert: Any, source_step: int, table_step: int, planar: bool) -> None:
    row, length = output_row(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    table = load_address(call, layout.CALL_WEIGHTS)
    for channel in range(channels):
        source = source_row(call, channel) if planar else source_row(call, 0) + channel
        for cursor in range(row + channel, row + channel + length, channels):
            ptr8(cursor)[0] = convert(source, table)
            source += source_step
        table += table_step


@viper
def _looked_up(source: int, table: int) -> int:
    return ptr8(table)[ptr8(source)[0]]


@kernel
def quantize_floats(call: int) -> None:
    row, length = output_row(call)
    thresholds = load_address(call, layout.CALL_WEIGHTS)
    source = source_row(call, 0)
    for cursor in range(row, row + length):
        ptr8(cursor)[0] = _quantized(source, thresholds)
        source += 4


@kernel
def quantize_by_guess(call: int) -> None:
    """Guesses a magnitude's steps from its leading bits. One threshold then settles the rounding.

    The weights are the least and greatest magnitude that matter, the guess's factor and shift, and
    the least magnitude that rounds to each number of steps, from 1.
    """
    source = source_row(call, 0)
    if source & 3:
        _guess_row(call, source, False)
    else:
        _guess_row(call, source, True)


@viper
def _guess_row(call: int, source: int, aligned: bool) -> None:
    row, length = output_row(call)
    weights = load_address(call, layout.CALL_WEIGHTS)
    least, most = load_signed(weights, 0), load_signed(weights, 1)
    factor, shift = load_signed(weights, 2), load_signed(weights, 3)
    zero, leading = parameter(call, layout.OUT_ZERO), factor << 14
    block = 2 - (length & 1) if NATIVE and aligned else 1
    for cursor in range(row, row + length, block):
        for index in unrolled(block):
            if aligned:
                bits = load_signed(source, index)
            else:
                top = (ptr8(source)[3] ^ 128) - 128
                bits = ((top << 8 | ptr8(source)[2]) << 8 | ptr8(source)[1]) << 8 | ptr8(source)[0]
            size = bits & 0x7FFFFFFF
            if (size - least | most - size) < 0:
                size = clamp(size, least, most)
            steps = (size >> 9 & 0x3FFF) * factor + leading >> shift - (size >> 23)
            # This leaves one less than the rounded steps, whose complement is their negative.
            steps += size - load_signed(weights + 4 * steps, _GUESS_WORDS) >> 31
            sign = bits >> 31
            ptr8(cursor)[index] = clamp_low_byte((steps ^ sign) + sign + (zero + 1), 0, 255)
        source += 4 * block


@viper
def _quantized(source: int, thresholds: int) -> int:
    """The thresholds are the least float that reaches each level, as a signed magnitude."""
    top = ptr8(source)[3]
    key = (((top & 127) << 8 | ptr8(source)[2]) << 8 | ptr8(source)[1]) << 8 | ptr8(source)[0]
    if top >> 7:
        key = 0 - key
    level = 0
    for step in (128, 64, 32, 16, 8, 4, 2, 1):
        if key >= load_signed(thresholds, level + step):
            level += step
    return level
