"""Looks values up in a few tables, each of which serves a group of channels."""

from .. import layout
from ..viper import kernel, ptr8
from .memory import load_address, output_row, parameter, source_row


@kernel
def look_up_groups(call: int) -> None:
    """The weights are the number of each channel's table, and then the tables."""
    row, length = output_row(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    numbers = load_address(call, layout.CALL_WEIGHTS)
    source = source_row(call, 0)
    for channel in range(channels):
        table = numbers + channels + (ptr8(numbers)[channel] << 8)
        for at in range(channel, channel + length, channels):
            ptr8(row)[at] = ptr8(table)[ptr8(source)[at]]
