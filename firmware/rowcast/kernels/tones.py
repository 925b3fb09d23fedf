"""Kernels that map a picture's values: thermal readings, and each channel's normalisation."""

from .. import layout
from ..viper import kernel, ptr8, ptr32
from .memory import load_address, output_row, parameter, source_row
from .scaling import clamp

# Readings are made unsigned by flipping these bits. The weights are one word: the gain.
READING_FLIP = layout.NODE_PARAMETERS
READING_LOW = READING_FLIP + 1
READING_SPAN = READING_FLIP + 2
GAIN_BITS = 22


@kernel
def scale_readings(call: int) -> None:
    """From little-endian 16-bit readings to grey."""
    row, length = output_row(call)
    source = source_row(call, 0)
    flip = parameter(call, READING_FLIP)
    low = parameter(call, READING_LOW)
    span = parameter(call, READING_SPAN)
    gain = ptr32(load_address(call, layout.CALL_WEIGHTS))[0]
    for cursor in range(row, row + length):
        reading = (ptr8(source)[1] << 8 | ptr8(source)[0]) ^ flip
        ptr8(cursor)[0] = (clamp(reading - low, 0, span) * gain >> GAIN_BITS - 1) + 1 >> 1
        source += 2


@kernel
def look_up_colours(call: int) -> None:
    """The weights are a table of 256 values for each of three channels."""
    row, length = output_row(call)
    tables = load_address(call, layout.CALL_WEIGHTS)
    source = source_row(call, 0)
    for cursor in range(row, row + length, 3):
        for channel in (0, 1, 2):
            ptr8(cursor)[channel] = ptr8(tables + 256 * channel)[ptr8(source)[channel]]
        source += 3
