"""The spatial transformer: an affine warp with bilinear sampling.

A transform is six words, a to f, with POSITION_BITS of fraction. Result pixel (x, y) samples the
source at (a x + b y + c, d x + e y + f), where whole numbers are the centres of pixels. Positions
may lie anywhere, and nothing is read outside the source, so long as they do not overflow a word.
"""

from typing import Any

from .. import layout
from ..viper import kernel, ptr8, ptr32, viper
from . import pixels
from .memory import load_address, load_signed, output_row, parameter, source_row
from .scaling import clamp

WARP_WIDTH = pixels.PIXEL_PARAMETERS  # of the source
WARP_HEIGHT = WARP_WIDTH + 1
WARP_REPEATS_EDGE = WARP_WIDTH + 2  # or else the weights are the pixel that lies all around
WARP_PARAMETERS = WARP_WIDTH + 3

POSITION_BITS = layout.WARP_POSITION_BITS
BLEND_BITS = 11

LOCATE_ROWS = layout.NODE_PARAMETERS
LOCATE_ROW_BYTES = LOCATE_ROWS + 1
LOCATE_ZERO = LOCATE_ROWS + 2
# Each coefficient's weights open with these words.
LOCATE_BIAS = 0
LOCATE_RIGHT_SHIFT = 1
LOCATE_LIMIT = 2
LOCATE_LEFT_SHIFT = 3
LOCATE_WORDS = 4

Corners = tuple[int, int, int, int]
Sample = tuple[Corners, int, int]  # with the shares of the second column and the second row


@kernel
def locate(call: int) -> None:
    """A dense layer whose six results are a transform's words, never rounded to int8."""
    target, length = output_row(call)
    weights = load_address(call, layout.CALL_WEIGHTS)
    zero = parameter(call, LOCATE_ZERO)
    for cursor in range(target, target + length, 4):
        record = weights
        weights += 4 * LOCATE_WORDS
        total = load_signed(record, LOCATE_BIAS)
        for row in range(parameter(call, LOCATE_ROWS)):
            source = source_row(call, row)
            for value in range(source, source + parameter(call, LOCATE_ROW_BYTES)):
                total += (ptr8(value)[0] - zero) * load_signed(weights, 0)
                weights += 4
        limit = ptr32(record)[LOCATE_LIMIT]
        total = clamp(total >> ptr32(record)[LOCATE_RIGHT_SHIFT], 0 - limit, limit)
        ptr32(cursor)[0] = total << ptr32(record)[LOCATE_LEFT_SHIFT]


@kernel
def warp(call: int) -> None:
    """The sources are the transform, then a page with any number of channels."""
    channels = parameter(call, layout.NODE_CHANNELS)
    store = ((call, channels), _page_holds, _page_sample, _page_pixel)
    warp_row(call, source_row(call, 0), store, _blend_channels, channels)


@viper
def _page_holds(page: tuple[int, int], row: int, other: int) -> int:
    return 1


@viper
def _page_pixel(page: tuple[int, int], column: int, row: int, corner: int) -> int:
    call, channels = page
    return column * channels + source_row(call, row + 1)


@viper
def _page_sample(page: tuple[int, int], x: int, y: int) -> Sample:
    """A page's rows may lie in different pieces of the arena."""
    upper = _page_pixel(page, x >> POSITION_BITS, y >> POSITION_BITS, 0)
    lower = _page_pixel(page, x >> POSITION_BITS, (y >> POSITION_BITS) + 1, 0)
    return (upper, upper + page[1], lower, lower + page[1]), share(x), share(y)


@viper
def _blend_channels(target: int, sample: Sample, channels: int) -> None:
    corners, across, down = sample
    for channel in range(channels):
        values = (
            ptr8(corners[0])[channel],
            ptr8(corners[1])[channel],
            ptr8(corners[2])[channel],
            ptr8(corners[3])[channel],
        )
        ptr8(target)[channel] = mix(values, across, down, 0)


@viper
def mix(values: Corners, across: int, down: int, fraction: int) -> int:
    """`values` have `fraction` bits of fraction, and the result has none."""
    upper = (values[1] - values[0]) * across + (values[0] << BLEND_BITS) >> fraction
    lower = (values[3] - values[2]) * across + (values[2] << BLEND_BITS) >> fraction
    return ((lower - upper) * down >> BLEND_BITS) + upper + (1 << BLEND_BITS - 1) >> BLEND_BITS


@viper
def share(position: int) -> int:
    return position >> POSITION_BITS - BLEND_BITS & (1 << BLEND_BITS) - 1


@viper
def warp_row(call: int, transform: int, store: Any, blend: Any, settings: Any) -> None:
    """`store` is a source's description, and three functions of it: whether two rows and the
    next after each lie together, the Sample if they do, and the address of any one corner.
    """
    source, _, sample_at, _ = store
    target = load_address(call, layout.CALL_OUTPUT)
    channels = parameter(call, layout.NODE_CHANNELS)
    last = (parameter(call, WARP_WIDTH) - 1, parameter(call, WARP_HEIGHT) - 1)
    line = ptr32(call)[layout.CALL_ROW]
    x = load_signed(transform, 1) * line + load_signed(transform, 2)
    y = load_signed(transform, 4) * line + load_signed(transform, 5)
    x_step = load_signed(transform, 0)
    y_step = load_signed(transform, 3)
    index = 0
    while index != parameter(call, layout.NODE_WIDTH):
        start = index * channels + target
        if _is_inner(store, last, x, y, y):
            # Samples lie on a line, so all those between two inner ones need no check.
            further = parameter(call, layout.NODE_WIDTH) - 1 - index
            inner = 0
            while not inner:
                inner = _is_inner(store, last, further * x_step + x, further * y_step + y, y)
                further >>= 1 - inner
            index += further + 1
            for cursor in range(start, index * channels + target, channels):
                blend(cursor, sample_at(source, x, y), settings)
                x += x_step
                y += y_step
        else:
            each = _each_corner(call, store, index, x >> POSITION_BITS, y >> POSITION_BITS, last)
            blend(start, (each, share(x), share(y)), settings)
            index += 1
            x += x_step
            y += y_step


@viper
def _is_inner(store: Any, last: tuple[int, int], x: int, y: int, other_y: int) -> int:
    """Whether a sample's corners are all inside the source, and lie together with another's."""
    source, holds, _, _ = store
    column = x >> POSITION_BITS
    row = y >> POSITION_BITS
    if (last[0] - 1 - column | column | last[1] - 1 - row | row) < 0:
        return 0
    return 1 if holds(source, row, other_y >> POSITION_BITS) else 0


@viper
def _each_corner(
    call: int, store: Any, index: int, column: int, row: int, last: tuple[int, int]
) -> Corners:
    source, _, _, pixel_at = store
    first, second, third, fourth = 0, 0, 0, 0
    for corner in range(4):
        x = column + (corner & 1)
        y = row + (corner >> 1)
        if parameter(call, WARP_REPEATS_EDGE):
            x = clamp(x, 0, last[0])
            y = clamp(y, 0, last[1])
        if (last[0] - x | x | last[1] - y | y) < 0:
            address = load_address(call, layout.CALL_WEIGHTS)
        else:
            address = pixel_at(source, x, y, 4 * index + corner)
        first, second, third, fourth = second, third, fourth, address
    return first, second, third, fourth
