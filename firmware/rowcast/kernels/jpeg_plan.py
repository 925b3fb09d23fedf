"""The JPEG decoder's parameters, and the places that follow from them."""

from typing import NamedTuple

from .. import jpeg_layout, layout
from ..viper import ptr32, viper
from .memory import load_address, parameter

JPEG_WIDTH = layout.NODE_PARAMETERS  # of the frame
JPEG_HEIGHT = JPEG_WIDTH + 1
JPEG_SHRINK = JPEG_WIDTH + 2  # the frame is halved this many times, from 0 to 3
# These four are in reduced pixels.
JPEG_LEFT = JPEG_WIDTH + 3  # the result's corner
JPEG_TOP = JPEG_WIDTH + 4
JPEG_BAND_LEFT = JPEG_WIDTH + 5  # a multiple of the widest MCU
JPEG_BAND_WIDTH = JPEG_WIDTH + 6
JPEG_STANDARD_BYTES = JPEG_WIDTH + 7
JPEG_IS_AIMED = JPEG_WIDTH + 8  # a warp's hook sets the window

# The weights: each coefficient's offset in its block, and then the standard Huffman tables.
WEIGHTS_STANDARD = 64


class Plan(NamedTuple):
    state: int
    weights: int
    channels: int
    side: int  # of a decoded luma block
    width: int  # of the reduced frame
    height: int
    band_left: int
    stride: int
    context: int  # whether each plane of the band also keeps the row above it
    plane_bytes: int
    band: int  # its place in the state


@viper
def plan_of(call: int) -> Plan:
    shrink = parameter(call, JPEG_SHRINK)
    channels = parameter(call, layout.NODE_CHANNELS)
    stride = parameter(call, JPEG_BAND_WIDTH)
    context = channels >> 1 & 8 >> shrink >> 3
    return Plan(
        load_address(call, layout.CALL_SCRATCH),
        load_address(call, layout.CALL_WEIGHTS),
        channels,
        8 >> shrink,
        (parameter(call, JPEG_WIDTH) - 1 >> shrink) + 1,
        (parameter(call, JPEG_HEIGHT) - 1 >> shrink) + 1,
        parameter(call, JPEG_BAND_LEFT),
        stride,
        context,
        ((16 >> shrink) + context) * stride,
        jpeg_layout.COMMON_BYTES + ((channels >> 1) - context) * jpeg_layout.COEFFICIENT_BYTES,
    )


@viper
def plane_at(plan: Plan, component: int) -> int:
    """The place in the state of that plane's first row."""
    return component * plan.plane_bytes + plan.context * plan.stride + plan.band


@viper
def fail_if(state: int, problem: int, status: int) -> None:
    """Callers join their tests with `|`, which makes less code than a branch for each."""
    if problem:
        ptr32(state)[jpeg_layout.STATUS] = status
