"""Kernels that map a picture's values: thermal readings, automatic contrast, and normalisation."""

from .. import layout
from ..viper import kernel, ptr8, ptr32, viper
from .memory import (
    copy_bytes,
    fill_words,
    load_address,
    output_row,
    parameter,
    source_row,
    state_address,
)
from .scaling import clamp

# Readings are made unsigned by flipping these bits. The weights are one word: the gain.
READING_FLIP = layout.NODE_PARAMETERS
READING_LOW = READING_FLIP + 1
READING_SPAN = READING_FLIP + 2
GAIN_BITS = 22

# The part of the picture that is not border.
STRETCH_TOP = layout.NODE_PARAMETERS
STRETCH_ROWS = STRETCH_TOP + 1
STRETCH_SKIPPED = STRETCH_TOP + 2
STRETCH_BYTES = STRETCH_TOP + 3
COUNT_BYTES = 4 * 256  # The scratch has a count for each value.
# The words of the state. All zeros leave a frame as it is.
STATE_BLACK = 0
STATE_EXTRA_GAIN = 1
STATE_WORDS = 2
IGNORED_ONE_IN = 100  # at each end, so that a few hot pixels do not count
LEAST_SPAN = 32  # so that a blank wall does not become noise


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


@kernel
def follow_contrast(call: int) -> None:
    _stretch(call, state_address(call))


@kernel
def stretch_contrast(call: int) -> None:
    """Bundles of format 1 name this one. Their levels lie after the counts."""
    _stretch(call, load_address(call, layout.CALL_SCRATCH) + COUNT_BYTES)


@viper
def _stretch(call: int, state: int) -> None:
    """Stretches by the previous frame's levels, and counts the values for the next frame."""
    row, length = output_row(call)
    source = source_row(call, 0)
    counts = load_address(call, layout.CALL_SCRATCH)
    line = ptr32(call)[layout.CALL_ROW] - parameter(call, STRETCH_TOP)
    last = parameter(call, STRETCH_ROWS) - 1
    if parameter(call, STRETCH_BYTES) - length | parameter(call, layout.NODE_ROWS) - 1 - last:
        copy_bytes(row, source, length, 1)
    if not line:
        fill_words(counts, COUNT_BYTES, 0)
    if (last - line | line) >= 0:
        black = ptr32(state)[STATE_BLACK]
        gain = ptr32(state)[STATE_EXTRA_GAIN] + (1 << 16)
        first = parameter(call, STRETCH_SKIPPED)
        for index in range(first, first + parameter(call, STRETCH_BYTES)):
            value = ptr8(source)[index]
            ptr32(counts)[value] = ptr32(counts)[value] + 1
            ptr8(row)[index] = clamp(((value - black) * gain >> 15) + 1 >> 1, 0, 255)
    if line == last:
        ignored = (last + 1) * parameter(call, STRETCH_BYTES) // IGNORED_ONE_IN
        black = _level_past(counts, ignored, 0, 1)
        span = _level_past(counts, ignored, 255, -1) - black
        if span < LEAST_SPAN:
            black = clamp(black - (LEAST_SPAN - span >> 1), 0, 255 - LEAST_SPAN)
            span = LEAST_SPAN
        ptr32(state)[STATE_BLACK] = black
        ptr32(state)[STATE_EXTRA_GAIN] = (255 << 16) // span - (1 << 16)


@viper
def _level_past(counts: int, ignored: int, level: int, step: int) -> int:
    ignored -= ptr32(counts)[level]
    while ignored >= 0:
        level += step
        ignored -= ptr32(counts)[level]
    return level
