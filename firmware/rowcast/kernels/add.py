"""The sum of two rows."""

from .. import layout
from ..viper import kernel, ptr8, viper
from .memory import load_address, load_signed, output_row, source_row
from .scaling import bias_of, clamp, output_of, scale


@kernel
def add(call: int) -> None:
    """Two products settle almost every value. The host has worked out when they may not."""
    zero, lowest, highest, _, _ = output_of(call)
    row, length = output_row(call)
    first = source_row(call, 0)
    second = source_row(call, 1)
    records = load_address(call, layout.CALL_WEIGHTS)
    first_factor = load_signed(records, layout.ADD_FIRST_FACTOR)
    second_factor = load_signed(records, layout.ADD_SECOND_FACTOR)
    offset = load_signed(records, layout.ADD_OFFSET)
    shift = load_signed(records, layout.ADD_SHIFT)
    doubt = load_signed(records, layout.ADD_DOUBT)
    while length:
        length -= 1
        estimate = (
            ptr8(first)[length] * first_factor + ptr8(second)[length] * second_factor + offset
        )
        value = estimate >> shift
        if (estimate - doubt) >> shift != value:
            value = _exact_sum(ptr8(first)[length], ptr8(second)[length], records) + zero
        ptr8(row)[length] = clamp(value, lowest, highest)


@viper
def _exact_sum(first: int, second: int, record: int) -> int:
    total = 0
    for _ in range(2):
        total += scale((first + bias_of(record)) << layout.ADD_INPUT_SHIFT, record)
        first = second
        record += layout.SCALING_BYTES
    return scale(total, record)
