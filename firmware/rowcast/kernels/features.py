"""Quantises a frame of floats whose features each have a range of their own."""

from .. import layout
from ..viper import kernel, ptr8, viper
from .memory import load_address, load_signed, output_row, parameter, source_row

# The words of a feature's record. The last three count in units that the exponent sets.
EXPONENT = 0
LOW = 1
SPAN = 2
MULTIPLIER = 3
RECORD_BYTES = 16

SPARE_BITS = 6  # a float's 24 bits move up by this many, to fill 30
MULTIPLIER_BITS = 22


@kernel
def quantize_features(call: int) -> None:
    """The weights are a record for each channel."""
    row, length = output_row(call)
    first = load_address(call, layout.CALL_WEIGHTS)
    end = first + RECORD_BYTES * parameter(call, layout.NODE_CHANNELS)
    record = first
    source = source_row(call, 0)
    for cursor in range(row, row + length):
        ptr8(cursor)[0] = _feature_level(source, record)
        source += 4
        record += RECORD_BYTES
        if record == end:
            record = first


@viper
def _feature_level(source: int, record: int) -> int:
    top = ptr8(source)[3]
    third = ptr8(source)[2]
    units = (((third | 128) << 8 | ptr8(source)[1]) << 8 | ptr8(source)[0]) << SPARE_BITS
    shift = load_signed(record, EXPONENT) - ((top & 127) << 1 | third >> 7)
    if shift > 30:
        shift = 30
    # A value that is too large to shift is beyond the range as it is.
    if shift > 0:
        units >>= shift
    if top >> 7:
        units = 0 - units
    units -= load_signed(record, LOW)
    if units < 0:
        units = 0
    if units > load_signed(record, SPAN):
        units = load_signed(record, SPAN)
    return (units * load_signed(record, MULTIPLIER) + (1 << MULTIPLIER_BITS - 1)) >> MULTIPLIER_BITS
