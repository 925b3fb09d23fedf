"""Converts, crops, scales, flips and turns a frame, one result row at a time.

The weights are two tables of 16-bit fields, one for the source's rows and one for its columns.
Each entry is a first position, then a weight for each tap. So the kernels know no geometry.
"""

from typing import Any

from .. import layout
from ..viper import NATIVE, kernel, ptr16, ptr32, registers, unrolled, viper
from . import pixels
from .memory import fill_bytes, load_address, output_row, parameter, source_row

RESAMPLE_ROW_TAPS = pixels.PIXEL_PARAMETERS
RESAMPLE_COLUMN_TAPS = RESAMPLE_ROW_TAPS + 1
# The part of the result that shows the source. The rest is border.
RESAMPLE_LEFT = RESAMPLE_ROW_TAPS + 2
RESAMPLE_TOP = RESAMPLE_ROW_TAPS + 3
RESAMPLE_WIDTH = RESAMPLE_ROW_TAPS + 4
RESAMPLE_HEIGHT = RESAMPLE_ROW_TAPS + 5
RESAMPLE_BORDER = RESAMPLE_ROW_TAPS + 6
RESAMPLE_TURNED = RESAMPLE_ROW_TAPS + 7  # result rows run along source columns
RESAMPLE_WHOLE = RESAMPLE_ROW_TAPS + 8  # the window is the whole source
RESAMPLE_LAST_ROW = RESAMPLE_ROW_TAPS + 9

WEIGHT_BITS = 14
_MOST_UNROLLED = 2


@kernel
def resample_gray(call: int) -> None:
    _resample(call, pixels.GRAY)


@kernel
def resample_rgb888(call: int) -> None:
    _resample(call, pixels.RGB888)


@kernel
def resample_rgb888_gray(call: int) -> None:
    _resample(call, pixels.RGB888_GRAY)


@kernel
def resample_rgb565(call: int) -> None:
    _resample(call, pixels.RGB565)


@kernel
def resample_rgb565_gray(call: int) -> None:
    _resample(call, pixels.RGB565_GRAY)


@kernel
def resample_yuv(call: int) -> None:
    _resample(call, pixels.YUV)


@kernel
def resample_bayer(call: int) -> None:
    _resample(call, pixels.BAYER)


@kernel
def resample_bayer_gray(call: int) -> None:
    _resample(call, pixels.BAYER_GRAY)


@viper
def _resample(call: int, reader: pixels.Reader) -> None:
    target, length = output_row(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    width = parameter(call, RESAMPLE_WIDTH)
    height = parameter(call, RESAMPLE_HEIGHT)
    if parameter(call, layout.NODE_WIDTH) - width | parameter(call, layout.NODE_ROWS) - height:
        fill_bytes(target, length, parameter(call, RESAMPLE_BORDER), 1)
    line = ptr32(call)[layout.CALL_ROW] - parameter(call, RESAMPLE_TOP)
    if (height - 1 - line | line) >= 0:
        taps = (parameter(call, RESAMPLE_ROW_TAPS), parameter(call, RESAMPLE_COLUMN_TAPS))
        row_step = 2 * taps[0] + 2
        column_step = 2 * taps[1] + 2
        rows = load_address(call, layout.CALL_WEIGHTS)
        if parameter(call, RESAMPLE_TURNED):
            columns = rows + width * row_step + line * column_step
            column_step = 0
        else:
            columns = rows + height * row_step
            rows += line * row_step
            row_step = 0
        source = (reader, pixels.parts_of(call), parameter(call, RESAMPLE_WHOLE))
        swaps = parameter(call, pixels.PIXEL_SWAPS_COLOURS)
        target += parameter(call, RESAMPLE_LEFT) * channels
        for cursor in range(target, target + width * channels, channels):
            pixels.store_pixel(cursor, _blend(call, source, rows, columns, taps), channels, swaps)
            rows += row_step
            columns += column_step


@viper
def _each(count: int) -> Any:
    return unrolled(count) if NATIVE and count <= _MOST_UNROLLED else range(count)


@viper
def _blend(call: int, source: Any, rows: int, columns: int, taps: tuple[int, int]) -> list[int]:
    """Across each row, then down. Between the two, values have 8 bits of fraction."""
    reader, parts, whole = source
    read, count, fraction, margin = reader
    totals = registers(count)
    sums = registers(count)
    for part in unrolled(count):
        totals[part] = 0
    first = ptr16(columns)[0]
    for row_tap in _each(taps[0]):
        row_weight = _weight(rows, row_tap, taps[0])
        # A row outside the source has no address, and no weight.
        if row_weight:
            place = _place(call, rows, row_tap, whole, margin)
            for part in unrolled(count):
                sums[part] = 0
            for tap in _each(taps[1]):
                values = read(place, first + tap, parts)
                weight = _weight(columns, tap, taps[1])
                for part in unrolled(count):
                    sums[part] += values[part] * weight
            for part in unrolled(count):
                across = sums[part] >> WEIGHT_BITS + fraction - pixels.FRACTION_BITS
                totals[part] += across * row_weight
    for part in unrolled(count):
        totals[part] = (totals[part] >> WEIGHT_BITS + pixels.FRACTION_BITS - 1) + 1 >> 1
    return totals


@viper
def _weight(entry: int, tap: int, taps: int) -> int:
    if NATIVE and taps == 1:
        return 1 << WEIGHT_BITS
    return ptr16(entry)[tap + 1]


@viper
def _place(call: int, rows: int, tap: int, whole: int, margin: int) -> pixels.Place:
    row = _row(call, rows, tap, whole, margin)
    if not margin:
        return (row,)
    y = ptr16(rows)[0] + tap & 0xFFFF
    above = tap - 1 if y else tap + 1
    below = tap + 1 if y - parameter(call, RESAMPLE_LAST_ROW) else above
    return (
        row,
        _row(call, rows, above, whole, margin),
        _row(call, rows, below, whole, margin),
        y,
    )


@viper
def _row(call: int, rows: int, tap: int, whole: int, margin: int) -> int:
    return source_row(call, tap + (ptr16(rows)[0] if whole else margin))
