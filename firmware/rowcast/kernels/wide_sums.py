"""Has a microkernel scale its sums to 16 bits, as a recurrent layer's gates need them.

A microkernel moves on by one address for each result. So it is given half of the true address,
and that is doubled where a result is stored. Each value is stored plus WIDE_OFFSET.
"""

from typing import NamedTuple

from .. import layout
from ..viper import ptr8, ptr16, viper
from .scaling import clamp, scale

WIDE_OFFSET = 1 << 15
_LARGEST_SUM = (1 << 29) - 1


class WideOutput(NamedTuple):
    """It takes the place of `scaling.Output`."""

    shifts_left: int  # whether any channel does
    may_overflow: int  # whether a sum can be too large to shift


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
    value = wide_result(total, record, output)
    ptr16(half_address << 1)[index] = value


def is_wide(output: object) -> bool:
    """This runs at build time."""
    return isinstance(output, WideOutput)
