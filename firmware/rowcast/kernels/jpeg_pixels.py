"""Turns a JPEG block's coefficients into pixels of the band, and the band's rows into colours.

A transform to fewer than 8 points takes that many of the lowest frequencies, and gives the mean
of the pixels that each point stands for. The full one is Loeffler, Ligtenberg and Moschytz's,
with 12 multiplications. Sums may wrap around, but only in a frame that no camera would send.
"""

from math import cos, pi, sqrt
from typing import Any

from .. import jpeg_layout as at
from ..viper import NATIVE, WIDE, ptr8, ptr16, ptr32, registers, unrolled, viper
from .jpeg_plan import Plan, plane_at
from .memory import load_signed, nearby
from .scaling import clamp_low_byte

_BITS = 13  # of fraction in each factor
COLUMN_SHIFT = _BITS - 2
ROW_SHIFT = _BITS + 5
COLUMN_BIAS = 1 << COLUMN_SHIFT - 1
ROW_BIAS = 257 << ROW_SHIFT - 1  # It rounds, and adds the 128 that the encoder took off.
COLOUR_BITS = 16
RED_V, GREEN_U, GREEN_V, BLUE_U = (
    round(gain * (1 << COLOUR_BITS)) for gain in (1.402, 0.344136, 0.714136, 1.772)
)


def _factor(*sixteenths: int, over: int = 1) -> int:
    """The root of 2 times a sum of cosines. A negative angle subtracts its cosine."""
    total = sum(cos(each * pi / 16) * (1 if each > 0 else -1) for each in sixteenths)
    return round(sqrt(2) * total / over * (1 << _BITS))


_TWO = _factor(1, 3, 5, 7, over=4)
_FOUR_EVEN = _factor(2, 6, over=2)
_FOUR_ODD = (
    (_factor(1, 3, over=2), _factor(3, -7, over=2)),
    (_factor(5, 7, over=2), _factor(-1, -5, over=2)),
)
_EVEN = (_factor(6), _factor(2, -6), _factor(-2, -6))
_ODD_SHARED = _factor(3)
_ODD_PAIRS = (_factor(7, -3), _factor(-1, -3), _factor(-3, -5), _factor(5, -3))
_ODD_OWN = (
    _factor(1, 3, -5, -7),
    _factor(1, 3, 5, -7),
    _factor(1, 3, -5, 7),
    _factor(-1, 3, 5, -7),
)


@viper
def transform(values: Any, bias: int) -> Any:
    """Each point, times 2 ** 13 and plus `bias`. The host runs it too, on arrays."""
    base = nearby((values[0] << _BITS) + bias)
    if len(values) == 1:
        return (base,)
    if len(values) == 2:
        odd = values[1] * _TWO
        return base + odd, base - odd
    if len(values) == 4:
        even = values[2] * _FOUR_EVEN
        outer = values[1] * _FOUR_ODD[0][0] + values[3] * _FOUR_ODD[0][1]
        inner = values[1] * _FOUR_ODD[1][0] + values[3] * _FOUR_ODD[1][1]
        high, low = base + even, base - even
        return high + outer, low + inner, low - inner, high - outer
    a, b, c, d = _odd_half(values[1], values[3], values[5], values[7])
    shared = (values[2] + values[6]) * _EVEN[0]
    outer, inner = shared + values[2] * _EVEN[1], shared + values[6] * _EVEN[2]
    high, low = base + (values[4] << _BITS), base - (values[4] << _BITS)
    e, f, g, h = high + outer, low + inner, low - inner, high - outer
    return e + a, f + b, g + c, h + d, h - d, g - c, f - b, e - a


@viper
def _odd_half(one: int, three: int, five: int, seven: int) -> tuple[int, int, int, int]:
    shared = (seven + three + five + one) * _ODD_SHARED
    ends, middle = (seven + one) * _ODD_PAIRS[0], (five + three) * _ODD_PAIRS[1]
    upper, lower = (seven + three) * _ODD_PAIRS[2] + shared, (five + one) * _ODD_PAIRS[3] + shared
    return (
        one * _ODD_OWN[0] + ends + lower,
        three * _ODD_OWN[1] + middle + upper,
        five * _ODD_OWN[2] + middle + lower,
        seven * _ODD_OWN[3] + ends + upper,
    )


@viper
def _shifted(total: int, shift: int) -> int:
    return total << 32 >> 32 + shift if WIDE else total >> shift


@viper
def _take(cell: int, step: int, count: int) -> Any:
    """A tuple of `count` words that lie `step` words apart."""
    if count == 1:
        return (load_signed(cell, 0),)
    half = count >> 1
    return _joined(_take(cell, step, half), _take(cell + 4 * step * half, step, half))


def _joined(first: Any, second: Any) -> Any:
    return first + second


@viper
def _sizes(plan: Plan) -> tuple[int, ...]:
    """The transforms that a block may need. Native code leaves out the others."""
    if not NATIVE:
        return 1, 2, 4, 8
    if plan.channels == 1 or plan.side == 8:
        return (plan.side,)
    return plan.side, 2 * plan.side


@viper
def _size_of(plan: Plan, block: int) -> tuple[int, int]:
    if len(_sizes(plan)) == 1:
        return plan.side, plan.side
    return ptr16(block)[at.BLOCK_WIDTH], ptr16(block)[at.BLOCK_HEIGHT]


@viper
def draw_block(plan: Plan, block: int, coefficients: int, target: int, has_detail: int) -> None:
    """It leaves zeros in place of the coefficients that it reads, but for the DC."""
    width, height = _size_of(plan, block)
    coefficients = nearby(coefficients)
    sizes = _sizes(plan)
    end = target + height * plan.stride
    if NATIVE and len(sizes) == 1 and plan.side <= 2:
        _draw_small(plan, coefficients, target)
    elif has_detail:
        if NATIVE and plan.side <= 2 and width + height == 2 * plan.side:
            _draw_small(plan, coefficients, target)
        else:
            _draw_large(plan, coefficients, target, width, height)
    else:
        column = _shifted(transform(_take(coefficients, 8, 1), COLUMN_BIAS)[0], COLUMN_SHIFT)
        level = clamp_low_byte(_shifted(transform((column,), ROW_BIAS)[0], ROW_SHIFT), 0, 255)
        for size in sizes:
            if size == width:
                for line in range(target, end, plan.stride):
                    for index in unrolled(size):
                        ptr8(line)[index] = level


@viper
def _draw_large(plan: Plan, coefficients: int, target: int, width: int, height: int) -> None:
    sizes = _sizes(plan)
    for size in sizes:
        if size == height:
            for cell in range(coefficients, coefficients + 4 * width, 4):
                points = transform(_take(cell, 8, size), COLUMN_BIAS)
                for index in unrolled(size):
                    ptr32(cell)[8 * index] = _shifted(points[index], COLUMN_SHIFT)
    row = coefficients
    for size in sizes:
        if size == width:
            for line in range(target, target + height * plan.stride, plan.stride):
                start = nearby(row)
                values = _take(start, 1, size)
                for index in unrolled(size):
                    ptr32(start)[index] = 0
                row = start + 32
                points = transform(values, ROW_BIAS)
                for index in unrolled(size):
                    ptr8(line)[index] = clamp_low_byte(_shifted(points[index], ROW_SHIFT), 0, 255)


@viper
def _draw_small(plan: Plan, coefficients: int, target: int) -> None:
    """The same for a block so small that it can stay in registers."""
    side = plan.side
    halfway = registers(side * side)
    for x in unrolled(side):
        points = transform(_take(coefficients + 4 * x, 8, side), COLUMN_BIAS)
        for y in unrolled(side):
            halfway[y * side + x] = points[y] >> COLUMN_SHIFT
    if side == 2:
        for index in (1, 8, 9):
            ptr32(coefficients)[index] = 0
    for y in unrolled(side):
        points = transform((halfway[y * 2], halfway[y * 2 + 1]) if side == 2 else halfway, ROW_BIAS)
        for x in unrolled(side):
            ptr8(target + y * plan.stride)[x] = clamp_low_byte(points[x] >> ROW_SHIFT, 0, 255)


@viper
def to_colour(luma: Any, u: Any, v: Any) -> Any:
    """Red, green and blue, not yet clamped. The host runs it too, on arrays."""
    base = (luma << 1 | 1) << COLOUR_BITS - 1
    u, v = u - 128, v - 128
    red, green, blue = base + v * RED_V, base - u * GREEN_U - v * GREEN_V, base + u * BLUE_U
    return red >> COLOUR_BITS, green >> COLOUR_BITS, blue >> COLOUR_BITS


@viper
def _neighbours(position: int, halved: int, length: int) -> tuple[int, int]:
    """Along one axis, the chroma sample that is nearest to a pixel, and the next nearest."""
    near = position >> halved
    far = near + ((position & 1) * 2 - 1) * halved
    if far < 0 or far > length - 1 >> halved:
        far = near
    return near, far


@viper
def _blend(near_row: int, far_row: int, near: int, far: int) -> int:
    near_sum = 3 * ptr8(near_row)[near] + ptr8(far_row)[near]
    return 3 * near_sum + 3 * ptr8(near_row)[far] + ptr8(far_row)[far] + 8 >> 4


@viper
def write_colours(plan: Plan, target: int, y: int, left: int, right: int) -> None:
    """Converts those columns of a whole frame's row `y`, and interpolates chroma that is halved."""
    words = ptr32(plan.state)
    top = words[at.BAND_TOP]
    lumas = plan.state + plane_at(plan, 0) + (y - top) * plan.stride - plan.band_left
    size = plan.plane_bytes
    half_columns, half_rows = words[at.HALF_COLUMNS], words[at.HALF_ROWS]
    near_y, far_y = _neighbours(y, half_rows, plan.height)
    chroma = plan.state + plane_at(plan, 1) - (plan.band_left >> half_columns)
    near_row = chroma + (near_y - (top >> half_rows)) * plan.stride
    far_row = near_row + (far_y - near_y) * plan.stride
    for x in range(left, right):
        near, far = _neighbours(x, half_columns, plan.width)
        u = _blend(near_row, far_row, near, far)
        v = _blend(near_row + size, far_row + size, near, far)
        store_colour(target, ptr8(lumas)[x], u, v, 0)
        target += 3


@viper
def store_colour(target: int, luma: int, u: int, v: int, swaps: int) -> None:
    colour = to_colour(luma, u, v)
    for part in unrolled(3):
        ptr8(target)[part + (2 - 2 * part) * swaps] = clamp_low_byte(colour[part], 0, 255)
