"""One pass in place of a chain of per-value layers. It may add two sources, and then maps the sum.

The weights are the sum's two factors and offset, if it adds, and then what the mapping needs.
"""

from typing import Any

from .. import layout
from ..viper import NATIVE, ptr8, registers, unrolled, variant, viper
from .memory import load_address, load_signed, output_row, parameter, source_row
from .scaling import clamp

CHAIN_BLOCK = layout.OUT_SHIFTS_LEFT + 1  # the values in one round of native code's loop
CHAIN_TOGETHER = CHAIN_BLOCK + 1  # how many of those are in registers at once
CHAIN_SHIFT = CHAIN_BLOCK + 2  # the sum's bits after the point
SUM_BYTES = 12
TABLE_BYTES = 256
SLOPE_BYTES = 8  # a channel's factor and offset
SLOPE_POINT = 16


@viper
def _chain(call: int, adds: bool, mapped: Any, channel_bytes: int) -> None:
    weights = load_address(call, layout.CALL_WEIGHTS)
    chain_row(call, source_row(call, 0), weights, adds, mapped, channel_bytes)


@viper
def chain_row(
    call: int, first: int, shared: int, adds: bool, mapped: Any, channel_bytes: int
) -> None:
    """`mapped` finds its tables at `shared`, and `channel_bytes` for each channel at `own`."""
    row, length = output_row(call)
    block = parameter(call, CHAIN_BLOCK) if NATIVE else 1
    together = parameter(call, CHAIN_TOGETHER) if NATIVE else 1
    if adds:
        second = source_row(call, 1)
        first_factor, second_factor = load_signed(shared, 0), load_signed(shared, 1)
        offset, shift = load_signed(shared, 2), parameter(call, CHAIN_SHIFT)
        lowest, highest = parameter(call, layout.OUT_LOWEST), parameter(call, layout.OUT_HIGHEST)
        shared += SUM_BYTES
    run = parameter(call, layout.NODE_CHANNELS) if channel_bytes else length
    for pixel in range(row, row + length, run):
        own = shared
        for target in range(pixel, pixel + run, block):
            for group in unrolled(block // together):
                at = group * together
                values, others = registers(together), registers(together)
                for index in unrolled(together):
                    values[index] = ptr8(first)[at + index]
                    if adds:
                        others[index] = ptr8(second)[at + index]
                for index in unrolled(together if adds else 0):
                    total = values[index] * first_factor + offset
                    total += others[index] * second_factor
                    values[index] = clamp(total >> shift, lowest, highest)
                for index in unrolled(together):
                    values[index] = mapped(values[index], shared, own, at + index)
                for index in unrolled(together):
                    ptr8(target)[at + index] = values[index]
            first += block
            own += block * channel_bytes
            if adds:
                second += block


@viper
def _unchanged(value: int, shared: int, own: int, channel: int) -> int:
    return value


@viper
def _by_table(value: int, shared: int, own: int, channel: int) -> int:
    return ptr8(shared)[value]


@viper
def _by_own_table(value: int, shared: int, own: int, channel: int) -> int:
    return ptr8(own + value)[channel * TABLE_BYTES]


@viper
def _rectified(value: int, shared: int, own: int, channel: int) -> int:
    """The larger of the value through one table, and of the channel's slope through another."""
    word = (2 * TABLE_BYTES + channel * SLOPE_BYTES) // 4
    sloped = value * load_signed(own, word) + load_signed(own, word + 1)
    leaked = ptr8(shared + TABLE_BYTES)[clamp(sloped >> SLOPE_POINT, 0, 255)]
    return leaked + clamp(ptr8(shared)[value] - leaked, 0, 255)


# What each kernel does after its addition: the last two arguments of `chain_row`.
AFTER_SUM = {
    "add_and_look_up": (_by_table, 0),
    "add_and_map_channels": (_by_own_table, TABLE_BYTES),
    "add_and_rectify": (_rectified, SLOPE_BYTES),
}
variant("add_along_line", _chain, True, _unchanged, 0)
for _name, _mapping in AFTER_SUM.items():
    variant(_name, _chain, True, *_mapping)
variant("map_channels", _chain, False, _by_own_table, TABLE_BYTES)
variant("rectify", _chain, False, _rectified, SLOPE_BYTES)
