"""Scales a JPEG frame that was decoded at a reduced size, and only then converts its colours.

Each source row holds a plane of luma, and for colour two of chroma, as whole words. So the rows
are blended four pixels at a time, and then the columns. That takes under half the time of
`resample` on RGB. The weights are a table for the rows and one for the columns, as there.
"""

from .. import layout
from ..viper import NATIVE, kernel, ptr8, ptr16, ptr32, registers, unrolled, viper
from .jpeg_pixels import store_colour
from .memory import load_address, nearby, output_row, parameter, source_row

SCALER_PLANE_BYTES = layout.NODE_PARAMETERS
SCALER_ROW_TAPS = SCALER_PLANE_BYTES + 1
SCALER_COLUMN_TAPS = SCALER_PLANE_BYTES + 2
SCALER_SWAPS_COLOURS = SCALER_PLANE_BYTES + 3

WEIGHT_BITS = 8
HALF = 1 << WEIGHT_BITS - 1
_EVEN_BYTES = 0x00FF00FF


@kernel
def scale_planes(call: int) -> None:
    target, length = output_row(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    plane_bytes = parameter(call, SCALER_PLANE_BYTES)
    row_taps, taps = parameter(call, SCALER_ROW_TAPS), parameter(call, SCALER_COLUMN_TAPS)
    rows = load_address(call, layout.CALL_WEIGHTS)
    columns = rows + 2 * (row_taps + 1) * parameter(call, layout.NODE_ROWS)
    rows += 2 * (row_taps + 1) * ptr32(call)[layout.CALL_ROW]
    blended = load_address(call, layout.CALL_SCRATCH)
    _blend_rows(call, rows, row_taps, blended, channels * plane_bytes)
    columns, planes = nearby(columns), nearby(blended)
    target = nearby(target)
    for cursor in range(target, target + length, channels):
        luma = planes + ptr16(columns)[0]
        if channels == 1:
            ptr8(cursor)[0] = _blend_columns(luma, columns, taps, plane_bytes, 1)[0]
        else:
            y, u, v = _each(_blend_columns(luma, columns, taps, plane_bytes, 3))
            store_colour(cursor, y, u, v, parameter(call, SCALER_SWAPS_COLOURS))
        columns += 2 * (taps + 1)


@viper
def _each(values: list[int]) -> tuple[int, int, int]:
    return values[0], values[1], values[2]


@viper
def _blend_rows(call: int, entry: int, taps: int, target: int, size: int) -> None:
    """A row outside the window has no address, and no weight."""
    top = ptr16(entry)[0]
    if NATIVE and taps == 2:
        weight = ptr16(entry)[2]
        upper = source_row(call, top)
        gap = source_row(call, top + 1) - upper if weight else 0
        target -= upper
        for cursor in range(upper, upper + size, 4):
            first, second = ptr32(cursor)[0], ptr32(cursor + gap)[0]
            even = _between(first & _EVEN_BYTES, second & _EVEN_BYTES, weight)
            odd = _between(first >> 8 & _EVEN_BYTES, second >> 8 & _EVEN_BYTES, weight)
            ptr32(cursor + target)[0] = _joined(even, odd)
    else:
        for offset in range(0, size, 4):
            even, odd = 0, 0
            for tap in range(taps):
                weight = ptr16(entry)[tap + 1]
                if weight:
                    word = ptr32(source_row(call, top + tap) + offset)[0]
                    even += (word & _EVEN_BYTES) * weight
                    odd += (word >> 8 & _EVEN_BYTES) * weight
            ptr32(target + offset)[0] = _joined(even, odd)


@viper
def _between(first: int, second: int, weight: int) -> int:
    return (second - first) * weight + (first << WEIGHT_BITS)


@viper
def _joined(even: int, odd: int) -> int:
    """Rounds the two sums in each word, and makes bytes of them again."""
    even = (even + HALF * 0x10001 >> 8) & _EVEN_BYTES
    return (odd + HALF * 0x10001 | _EVEN_BYTES) ^ _EVEN_BYTES | even


@viper
def _blend_columns(pixel: int, entry: int, taps: int, plane_bytes: int, planes: int) -> list[int]:
    values = registers(planes)
    if NATIVE and taps == 2:
        weight = ptr16(entry)[2]
    for plane in unrolled(planes):
        if NATIVE and taps == 2:
            left = ptr8(pixel)[0]
            values[plane] = ((ptr8(pixel)[1] - left) * weight + HALF >> WEIGHT_BITS) + left
        else:
            total = HALF
            for tap in range(taps):
                total += ptr8(pixel)[tap] * ptr16(entry)[tap + 1]
            values[plane] = total >> WEIGHT_BITS
        if plane != planes - 1:
            pixel = nearby(pixel + plane_bytes)
    return values
