"""A dense layer that takes its source one row per unit."""

from .. import layout
from ..viper import kernel, ptr8, ptr32
from .memory import load_address, load_signed, output_row, parameter, source_row
from .scaling import bias_of, output_of, requantize


@kernel
def running_dense(call: int) -> None:
    """The sums stay in scratch between units, and the final row turns them into results."""
    result, outputs = output_row(call)
    length = parameter(call, layout.IN_WIDTH) * parameter(call, layout.IN_CHANNELS)
    row = ptr32(call)[layout.CALL_ROW]
    source = source_row(call, 0)
    sums = load_address(call, layout.CALL_SCRATCH)
    record = load_address(call, layout.CALL_WEIGHTS)
    weights = record + outputs * (layout.SCALING_BYTES + row * length)
    for channel in range(outputs):
        total = load_signed(sums, channel) if row else bias_of(record)
        for index in range(length):
            total += (ptr8(weights)[index] - 128) * ptr8(source)[index]
        ptr32(sums)[channel] = total
        if row == parameter(call, layout.NODE_ROWS) - 1:
            ptr8(result)[channel] = requantize(total, record, output_of(call))
        weights += length
        record += layout.SCALING_BYTES
