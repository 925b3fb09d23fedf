"""Each channel of a pixel becomes the sum of the channels up to it."""

from .. import layout
from ..viper import kernel, ptr8
from .memory import load_address, output_row, parameter, source_row
from .scaling import clamp, output_of, requantize

SUM_ZERO = layout.OUT_SHIFTS_LEFT + 1  # the source's zero point, as stored
SUM_EXCLUSIVE = SUM_ZERO + 1  # 1 to leave each value out of its own sum
SUM_REVERSE = SUM_ZERO + 2  # 1 to start from the last channel
_SATURATING_SUM = 1024  # under any scaling that shifts left


@kernel
def cumulative_sum(call: int) -> None:
    row, length = output_row(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    record = load_address(call, layout.CALL_WEIGHTS)
    output = output_of(call)
    source = source_row(call, 0)
    for pixel in range(row, row + length, channels):
        total = 0
        for count in range(channels):
            channel = count
            if parameter(call, SUM_REVERSE):
                channel = channels - 1 - count
            value = ptr8(source)[channel] - parameter(call, SUM_ZERO)
            total += value
            result = total
            if parameter(call, SUM_EXCLUSIVE):
                result -= value
            if parameter(call, layout.OUT_SHIFTS_LEFT):
                result = clamp(result, -_SATURATING_SUM, _SATURATING_SUM)
            ptr8(pixel)[channel] = requantize(result, record, output)
        source += channels
