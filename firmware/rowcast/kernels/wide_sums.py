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


class WideOutput(NamedTuple):
    """It takes the place of `scaling.Output`."""

    shifts_left: int  # whether any channel does
    may_overflow: int  # whether a sum can be too large to shift
    adds_up: int = 0  # whether each sum is instead added to a word, at four times its address


@viper
def wide_result(total: int, record: int, output: WideOutput) -> int:
    if output.shifts_left:
        shift = ptr8(record)[layout.SCALING_LEFT_SHIFT]
        if output.may_overflow:
            total = clamp(total, -(_LARGEST_SUM >> shift), _LARGEST_SUM >> shift)
        total <<= shift
    return clamp(scale(total, record) + WIDE_OFFSET, 0, 2 * WIDE_OFFSET - 1)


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
    return load_address(call, layout.CALL_SCRATCH) + microkernel.packed_bytes(depth) + pixel * depth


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
