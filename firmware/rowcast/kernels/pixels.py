"""Reads one pixel of each camera format. Every load is a byte, since a frame may be unaligned.

A reader returns one component (grey) or three (red, green, blue), with or without 8 bits of
fraction. Its `place` is the row's address, then for Bayer those above and below and the row's
number.
"""

from typing import Any, NamedTuple

from .. import layout
from ..viper import ptr8, viper
from .memory import parameter
from .scaling import clamp

# The bytes from one pixel to the next, then where each of its parts lies. For Bayer: the last
# column, and the column and row of the first red pixel.
PIXEL_BYTES = layout.NODE_PARAMETERS
PIXEL_FIRST = PIXEL_BYTES + 1
PIXEL_SECOND = PIXEL_BYTES + 2
PIXEL_THIRD = PIXEL_BYTES + 3
PIXEL_VIDEO_RANGE = PIXEL_BYTES + 4
PIXEL_SWAPS_COLOURS = PIXEL_BYTES + 5  # the result is blue, green, red
PIXEL_PARAMETERS = PIXEL_BYTES + 6

FRACTION_BITS = 8
WHITE = 255 << FRACTION_BITS
LUMA = (19595, 38470, 7471)  # BT.601, in 16 bits
# 255/31 and 255/63, and the same times LUMA.
RGB565_GAINS = (2106, 1036, 2106)
RGB565_LUMA = (630, 608, 240)
RGB565_GREEN_NUDGE = 4  # with it, all 64 greens round to the nearest level
# Black, then in 12 bits: Y's gain, red from V, green from U and from V, blue from U.
YUV_FULL = (0, 4096, 5743, 1410, 2925, 7258)
YUV_VIDEO = (16, 4769, 6537, 1605, 3330, 8263)

Place = tuple[int, ...]
Colour = tuple[int, int, int]


class Parts(NamedTuple):
    """The parameters from PIXEL_BYTES to PIXEL_VIDEO_RANGE."""

    step: int
    first: int
    second: int
    third: int
    video_range: int


@viper
def parts_of(call: int) -> Parts:
    return Parts(
        parameter(call, PIXEL_BYTES),
        parameter(call, PIXEL_FIRST),
        parameter(call, PIXEL_SECOND),
        parameter(call, PIXEL_THIRD),
        parameter(call, PIXEL_VIDEO_RANGE),
    )


@viper
def _luma(colour: Colour, gains: Colour) -> int:
    return colour[0] * gains[0] + colour[1] * gains[1] + colour[2] * gains[2]


@viper
def _gray(place: Place, column: int, parts: Parts) -> tuple[int]:
    return (ptr8(column * parts.step + place[0])[parts.first],)


@viper
def _rgb888(place: Place, column: int, parts: Parts) -> Colour:
    pixel = column * 3 + place[0]
    return ptr8(pixel)[parts.first], ptr8(pixel)[1], ptr8(pixel)[parts.third]


@viper
def _rgb888_gray(place: Place, column: int, parts: Parts) -> tuple[int]:
    return (_luma(_rgb888(place, column, parts), LUMA) >> 8,)


@viper
def _rgb565_fields(place: Place, column: int, parts: Parts) -> Colour:
    pixel = column * 2 + place[0]
    word = ptr8(pixel)[parts.first] << 8 | ptr8(pixel)[parts.second]
    return word >> 11, word >> 5, word


@viper
def _rgb565(place: Place, column: int, parts: Parts) -> Colour:
    red, green, blue = _rgb565_fields(place, column, parts)
    green = (green & 63) * RGB565_GAINS[1] + RGB565_GREEN_NUDGE
    return red * RGB565_GAINS[0], green, (blue & 31) * RGB565_GAINS[2]


@viper
def _rgb565_gray(place: Place, column: int, parts: Parts) -> tuple[int]:
    """No field is masked. Instead, each gain cancels what its field adds to the fields below."""
    red, green, blue = RGB565_LUMA
    gains = (red - 64 * green, green - 32 * blue, blue)
    return (_luma(_rgb565_fields(place, column, parts), gains),)


@viper
def _yuv(place: Place, column: int, parts: Parts) -> Colour:
    pair = (column >> 1 << 2) + place[0]
    u = ptr8(pair)[parts.second] - 128
    v = ptr8(pair)[parts.third] - 128
    y = ptr8(column * 2 + place[0])[parts.first]
    if parts.video_range:
        red, green, blue = _from_yuv(y, u, v, YUV_VIDEO)
    else:
        red, green, blue = _from_yuv(y, u, v, YUV_FULL)
    return clamp(red, 0, WHITE), clamp(green, 0, WHITE), clamp(blue, 0, WHITE)


@viper
def _from_yuv(y: int, u: int, v: int, matrix: tuple[int, ...]) -> Colour:
    black, gain, red_v, green_u, green_v, blue_u = matrix
    y = (y - black) * gain
    return y + v * red_v >> 4, y - u * green_u - v * green_v >> 4, y + u * blue_u >> 4


@viper
def _bayer_quarters(place: Place, column: int, parts: Parts) -> Colour:
    """Four times each colour: the mean of its nearest sites, mirrored at the frame's edges."""
    row, above, below, y = place
    left = column - 1 if column else 1
    right = column + 1 if column - parts.first else left
    own = ptr8(row)[column] << 2
    across = ptr8(row)[left] + ptr8(row)[right]
    down = ptr8(above)[column] + ptr8(below)[column]
    blue_row = (y ^ parts.third) & 1
    if (column ^ parts.second) & 1 ^ blue_row:
        near, green, far = across << 1, own, down << 1
    else:
        near, green = own, across + down
        far = ptr8(above)[left] + ptr8(above)[right] + ptr8(below)[left] + ptr8(below)[right]
    if blue_row:
        near, far = far, near
    return near, green, far


@viper
def _bayer(place: Place, column: int, parts: Parts) -> Colour:
    red, green, blue = _bayer_quarters(place, column, parts)
    return red << 6, green << 6, blue << 6


@viper
def _bayer_gray(place: Place, column: int, parts: Parts) -> tuple[int]:
    return (_luma(_bayer_quarters(place, column, parts), LUMA) >> 10,)


class Reader(NamedTuple):
    read: Any
    components: int
    fraction: int = FRACTION_BITS
    margin: int = 0  # the rows that it needs on each side
    needs_column: bool = False  # or else a pixel's address is enough


READERS = {
    "gray": Reader(_gray, components=1, fraction=0),
    "rgb888": Reader(_rgb888, components=3, fraction=0),
    "rgb888_gray": Reader(_rgb888_gray, components=1),
    "rgb565": Reader(_rgb565, components=3),
    "rgb565_gray": Reader(_rgb565_gray, components=1),
    "yuv": Reader(_yuv, components=3, needs_column=True),
    "bayer": Reader(_bayer, components=3, margin=1, needs_column=True),
    "bayer_gray": Reader(_bayer_gray, components=1, margin=1, needs_column=True),
}


@viper
def store_pixel(target: int, values: Any, channels: int, swaps: int) -> None:
    """A grey value fills every channel."""
    if len(values) == 3:
        ptr8(target)[2 * swaps] = values[0]
        ptr8(target)[1] = values[1]
        ptr8(target)[2 - 2 * swaps] = values[2]
    else:
        ptr8(target)[0] = values[0]
        if channels - 1:
            ptr8(target)[1] = values[0]
            ptr8(target)[2] = values[0]
