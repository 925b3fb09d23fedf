"""Bilinear resizing. The weights say where each column, and then each row, falls in the source."""

from .. import layout
from ..viper import kernel, ptr8, ptr32, viper
from .memory import load_address, output_row, parameter

FRACTION_BITS = 10
# A position's 32-bit words: the offsets of its two neighbours, and the second one's share.
_NEAR, _FAR, _SHARE = range(3)
_POSITION_BYTES = 12


@kernel
def resize_bilinear(call: int) -> None:
    row, length = output_row(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    column = load_address(call, layout.CALL_WEIGHTS)
    position = parameter(call, layout.NODE_WIDTH) + ptr32(call)[layout.CALL_ROW]
    position = position * _POSITION_BYTES + column
    slots = call + 4 * layout.CALL_ROWS
    upper = load_address(slots + ptr32(position)[_NEAR], 0)
    lower = load_address(slots + ptr32(position)[_FAR], 0)
    down = ptr32(position)[_SHARE]
    for pixel in range(row, row + length, channels):
        left = ptr32(column)[_NEAR]
        right = ptr32(column)[_FAR]
        across = ptr32(column)[_SHARE]
        for cursor in range(pixel, pixel + channels):
            top = _blend(ptr8(upper)[left], ptr8(upper)[right], across)
            total = _blend(top, _blend(ptr8(lower)[left], ptr8(lower)[right], across), down)
            # Halves round away from int8 zero, which is stored as 128.
            total += (total >> 2 * FRACTION_BITS + 7) + ((1 << 2 * FRACTION_BITS - 1) - 1)
            ptr8(cursor)[0] = total >> 2 * FRACTION_BITS
            left += 1
            right += 1
        column += _POSITION_BYTES


@viper
def _blend(near: int, far: int, share: int) -> int:
    return (far - near) * share + (near << FRACTION_BITS)
