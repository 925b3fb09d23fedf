"""Scales a JPEG frame that was decoded at a reduced size, and only then converts its colours.

Each source row holds a plane of luma, and for colour two of chroma, as whole words. So the rows
are blended four pixels at a time, and then the columns. That takes half the time of converting
first. The weights are a table for the rows and one for the columns, as for `resample`, but without
the first tap's weight, which is what the others leave.
"""

from .. import layout
from ..viper import kernel, ptr8, ptr16, ptr32, viper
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
    blended = load_address(call, layout.CALL_SCRATCH)
    entry = rows + 2 * row_taps * ptr32(call)[layout.CALL_ROW]
    _blend_rows(call, entry, row_taps, blended, channels * plane_bytes)
    columns = nearby(rows + 2 * row_taps * parameter(call, layout.NODE_ROWS))
    target, planes = nearby(target), nearby(blended)
    for cursor in range(target, target + length, channels):
        pixel = planes + ptr16(columns)[0]
        luma = _blend_columns(pixel, columns, taps)
        if channels == 1:
            ptr8(cursor)[0] = luma
        else:
            pixel = nearby(pixel + plane_bytes)
            u = _blend_columns(pixel, columns, taps)
            v = _blend_columns(nearby(pixel + plane_bytes), columns, taps)
            store_colour(cursor, luma, u, v, parameter(call, SCALER_SWAPS_COLOURS))
        columns += 2 * taps


@viper
def _blend_rows(call: int, entry: int, taps: int, target: int, size: int) -> None:
    """A row outside the window has no address, and no weight."""
    top = ptr16(entry)[0]
    upper = source_row(call, top)
    # The second row is found beforehand, since there is seldom a third.
    weight = ptr16(entry)[1] if taps > 1 else 0
    gap = source_row(call, top + 1) - upper if weight else 0
    target -= upper
    for cursor in range(upper, upper + size, 4):
        first = _halves(cursor)
        even, odd = _added(first, _halves(cursor + gap), weight)
        even += first[0] << WEIGHT_BITS
        odd += first[1] << WEIGHT_BITS
        if taps > 2:
            for tap in range(2, taps):
                if ptr16(entry)[tap]:
                    other = _halves(source_row(call, top + tap) + cursor - upper)
                    more = _added(first, other, ptr16(entry)[tap])
                    even += more[0]
                    odd += more[1]
        ptr32(cursor + target)[0] = _joined(even, odd)


@viper
def _halves(address: int) -> tuple[int, int]:
    """A word's even bytes and its odd ones, each with room for a product."""
    word = ptr32(address)[0]
    return word & _EVEN_BYTES, word >> 8 & _EVEN_BYTES


@viper
def _added(first: tuple[int, int], other: tuple[int, int], weight: int) -> tuple[int, int]:
    return (other[0] - first[0]) * weight, (other[1] - first[1]) * weight


@viper
def _joined(even: int, odd: int) -> int:
    """Rounds the two sums in each word, and makes bytes of them again."""
    even = (even + HALF * 0x10001 >> 8) & _EVEN_BYTES
    return (odd + HALF * 0x10001 | _EVEN_BYTES) ^ _EVEN_BYTES | even


@viper
def _blend_columns(pixel: int, entry: int, taps: int) -> int:
    first = ptr8(pixel)[0]
    total = HALF
    for tap in range(1, taps):
        total += (ptr8(pixel)[tap] - first) * ptr16(entry)[tap]
    return (total >> WEIGHT_BITS) + first
