"""The few channels of a convolution whose weights need nine bits, or whose sums need 31."""

from .. import layout
from ..viper import kernel, ptr8, ptr16, ptr32, viper
from .memory import copy_bytes, load_address, output_row, parameter, source_row
from .scaling import bias_of, clamp, output_of, rounded_shift
from .softmax import fraction_product
from .window import Window, pixel_address, row_slots, tap_columns, window_of

WIDE_COUNT = layout.WINDOW_PADDED + 1
WIDE_INPUTS = WIDE_COUNT + 1
WIDE_RECORD_WORDS = WIDE_COUNT + 2
WEIGHT_OFFSET = 256

# After a channel's scaling record, in 16 bits each: its number, its first input, its weights.
_CHANNEL = layout.SCALING_BYTES // 2
_FIRST_INPUT = _CHANNEL + 1
_WEIGHTS = layout.SCALING_BYTES + 4


@kernel
def wide_channels(call: int) -> None:
    """Takes the other channels from the second source."""
    window = window_of(call)
    output = output_of(call)
    row, length = output_row(call)
    others = source_row(call, parameter(call, layout.WINDOW_ROWS))
    copy_bytes(row, others, length, row | others | length)
    record = load_address(call, layout.CALL_WEIGHTS)
    for _ in range(parameter(call, WIDE_COUNT)):
        cursor = row + ptr16(record)[_CHANNEL]
        for x in range(parameter(call, layout.NODE_WIDTH)):
            total = _sum(call, window, record, x) << ptr8(record)[layout.SCALING_LEFT_SHIFT]
            total = fraction_product(total, ptr32(record)[layout.SCALING_MULTIPLIER])
            total = rounded_shift(total, ptr8(record)[layout.SCALING_RIGHT_SHIFT])
            ptr8(cursor)[0] = clamp(total + output.zero, output.lowest, output.highest)
            cursor += parameter(call, layout.NODE_CHANNELS)
        record += 4 * parameter(call, WIDE_RECORD_WORDS)


@viper
def _sum(call: int, window: Window, record: int, x: int) -> int:
    inputs = parameter(call, WIDE_INPUTS)
    zero = parameter(call, layout.IN_FILL)
    first = ptr16(record)[_FIRST_INPUT]
    total = bias_of(record)
    weights = record + _WEIGHTS
    for slot in row_slots(call):
        row = load_address(slot, 0)
        for column in tap_columns(window, x):
            pixel = pixel_address(window, row, column, first, 0)
            if pixel:
                for index in range(inputs):
                    total += (ptr16(weights)[index] - WEIGHT_OFFSET) * (ptr8(pixel)[index] - zero)
            weights += 2 * inputs
    return total
