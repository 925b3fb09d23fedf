"""One channel of a depthwise row on Xtensa's MAC16 unit, which has one sum to work with.

So outputs are made one at a time. The weights are halves, which stream through m0 and m1.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from rowcast import layout
from rowcast.kernels.scaling import Output, bias_of
from rowcast.kernels.window import Window, is_outside, left_column, tap_columns

from ....targets.isa.xtensa_mac16 import M0
from ...expansion import tree
from ...expansion.builder import Builder
from ...expansion.tree import Expression, Variable
from ..selection import Selector
from .base import requantizer, stepping
from .mac16_unit import (
    LOADS_AHEAD,
    add_product,
    first_factors,
    inline,
    load_factor,
    read_sum,
    set_sum,
)

_LONGEST_STEP = 128  # bytes that one instruction can take from a pointer


def slide_by_mac16(
    code: Builder,
    record: Expression,
    rows: Sequence[Expression],
    target: Expression,
    fill: Expression,
    output: Output,
    *,
    window: Window,
    width: int,
    multiplier: int,
    unroll: int,
) -> None:
    """The arguments are those of `SlidingMicrokernel.slide`, and its fields."""
    channels, outputs = window.source_channels, window.source_channels * multiplier
    bias = code.settle(code.call(bias_of, record))
    requantize = requantizer(code, record, output, by_line=False)
    factors = first_factors(code, record + layout.SCALING_BYTES, M0)

    def make(index: int, rows: Sequence[Expression], to: Expression) -> None:
        set_sum(code, bias)
        taps = [
            fill if is_outside(window, column) else tree.load(1, row, channels * column)
            for column in tap_columns(window, index)
            for row in rows
        ]
        _stream(code, taps, factors)
        quadruple = read_sum(code)
        code.store(1, to, outputs * index, requantize(quadruple >> 2, quadruple))

    inside = [
        index
        for index in range(width)
        if not any(is_outside(window, column) for column in tap_columns(window, index))
    ]
    rounds = len(inside) // unroll
    looped = inside[: rounds * unroll] if rounds > 1 else []
    for index in range(looped[0] if looped else width):
        make(index, rows, target)
    if looped:
        advance, reach = outputs * unroll, channels * unroll * window.stride
        # The cursors start at the loop's first output, so that offsets stay short.
        made, read = outputs * looped[0], channels * left_column(window, looped[0])
        cursors = [(0, 1), (target + made, advance), *((row + read, reach) for row in rows)]
        with stepping(code, rounds, cursors) as (_, to, *moving):
            for index in looped[:unroll]:
                make(index, [row - read for row in moving], to - made)
        made, read = made + rounds * advance, read + rounds * reach
        for index in range(looped[-1] + 1, width):
            make(index, [row - read for row in moving], to - made)


def _stream(code: Builder, taps: Sequence[Expression], factors: Variable) -> None:
    """Multiplies each tap by its weight. The first word of weights is in m0 before and after."""
    words = (len(taps) + 1) // 2
    values = [code.settle(tap) for tap in taps[:LOADS_AHEAD]]

    def write(selector: Selector, pointer: int, value: int | None = None, *, index: int) -> None:
        word, half = divmod(index, 2)
        load = None
        if index == len(taps) - 1:
            for left in range(4 * words, 0, -_LONGEST_STEP):
                selector.emit("+i", (pointer,), (pointer,), -min(left, _LONGEST_STEP))
            load = (M0, pointer)
        elif not half and word + 1 < words:
            load = (M0 + (word + 1) % 2, pointer)
        if value is not None:
            add_product(selector, ("ll", "hl")[half], M0 + word % 2, value, load)
        elif load:
            load_factor(selector, *load)

    for index in range(len(taps)):
        values += [code.settle(tap) for tap in taps[index + LOADS_AHEAD :][:1]]
        # Padding after a ReLU is zero, and needs no product.
        operands = [values[index]] * (values[index] != 0)
        inline(code, partial(write, index=index), [factors], *operands)
