"""Has a microkernel scale its sums to 16 bits, as a recurrent layer's gates need them.

A microkernel moves on by one address for each result. So it is given half of the true address,
and that is doubled where a result is stored. Each value is stored plus WIDE_OFFSET.
"""

from typing import Any, NamedTuple

from .. import layout
from ..viper import ptr8, ptr16, ptr32, viper
from .memory import load_address, parameter
from .scaling import clamp, scale

WIDE_OFFSET = 1 << 15
_LARGEST_SUM = (1 << 29) - 1
# In the first, each multiplier is so short that its product fits a word. The others are TFLite
# Micro's: with only right shifts, with left ones too, and with sums too large to shift.
SHORT, RIGHT, LEFT, SATURATING = range(4)


class WideOutput(NamedTuple):
    """It takes the place of `scaling.Output`."""

    scaling: int  # one of the methods above
    adds_up: int = 0  # whether each sum is instead added to a word, at four times its address


@viper
def wide_result(total: int, record: int, output: WideOutput) -> int:
    if output.scaling == SHORT:
        total *= ptr16(record)[2 * layout.SCALING_MULTIPLIER]
        total = (total >> ptr8(record)[layout.SCALING_RIGHT_SHIFT]) + 1 >> 1
    else:
        total = _scaled(total, record, output.scaling)
    return clamp(total + WIDE_OFFSET, 0, 2 * WIDE_OFFSET - 1)


@viper
def _scaled(total: int, record: int, method: int) -> int:
    if method != RIGHT:
        shift = ptr8(record)[layout.SCALING_LEFT_SHIFT]
        if method == SATURATING:
            total = clamp(total, -(_LARGEST_SUM >> shift), _LARGEST_SUM >> shift)
        total <<= shift
    return scale(total, record)


@viper
def store_wide(half_address: int, index: int, total: int, record: int, output: WideOutput) -> None:
    if output.adds_up:
        ptr32(half_address << 2)[index] += total
    else:
        value = wide_result(total, record, output)
        ptr16(half_address << 1)[index] = value


@viper
def line_of(call: int, microkernel: Any, pixel: int) -> int:
    """Where one of a patch's vectors is lined up, so that it is aligned and has room to spare."""
    depth = parameter(call, layout.CONV_DEPTH)
    packed: int = microkernel.packed_bytes(depth)
    return load_address(call, layout.CALL_SCRATCH) + packed + pixel * depth


@viper
def patch_of(call: int, microkernel: Any, lines: int) -> int:
    if microkernel.reads_in_place:
        return lines
    patch, depth = load_address(call, layout.CALL_SCRATCH), parameter(call, layout.CONV_DEPTH)
    microkernel.pack(patch, lines, depth, depth)
    return patch


def is_wide(output: object) -> bool:
    """This runs at build time."""
    return isinstance(output, WideOutput)
