"""Pools: each channel's maximum or sum over a window."""

from typing import Any

from .. import layout
from ..viper import NATIVE, ptr8, ptr32, registers, unrolled, variant, viper
from .memory import fill_words, load_address, output_row, parameter, source_row
from .scaling import Output, bias_of, clamp, output_of, requantize
from .window import (
    Window,
    is_outside,
    left_column,
    pixel_address,
    row_slots,
    tap_columns,
    window_of,
)

_UNROLLED_TAPS = 25
_SATURATING_SUM = 1024  # under any scaling that shifts left


@viper
def _accumulate(call: int, include: Any, finish: Any) -> None:
    """Adds one source row to the totals in scratch. The final row turns them into results."""
    accumulate(call, _include_row, include, finish)


@viper
def _include_row(call: int, totals: int, end: int, length: int, columns: int, include: Any) -> None:
    source = source_row(call, 0)
    for total in range(totals, end, 4):
        running = ptr32(total)[0]
        for value in range(source, source + columns * length, length):
            running = include(running, ptr8(value)[0])
        ptr32(total)[0] = running
        source += 1


@viper
def accumulate(call: int, include_row: Any, include: Any, finish: Any) -> None:
    cursor, length = output_row(call)
    totals = load_address(call, layout.CALL_SCRATCH)
    end = totals + 4 * length
    rows = parameter(call, layout.NODE_ROWS)
    columns = parameter(call, layout.WINDOW_COLUMNS)
    if not ptr32(call)[layout.CALL_ROW]:
        fill_words(totals, 4 * length, 0)
    include_row(call, totals, end, length, columns, include)
    if ptr32(call)[layout.CALL_ROW] == rows - 1:
        output = output_of(call)
        for total in range(totals, end, 4):
            ptr8(cursor)[0] = finish(call, ptr32(total)[0], rows * columns, output)
            cursor += 1


@viper
def _pool(call: int, include: Any, finish: Any) -> None:
    window = window_of(call)
    output = output_of(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    cursor = load_address(call, layout.CALL_OUTPUT)
    for x in range(parameter(call, layout.NODE_WIDTH)):
        if NATIVE and _is_small_and_inside(call, window, x):
            _pool_in_registers(call, window, x, cursor, (include, finish, output))
        else:
            _pool_in_scratch(call, window, x, cursor, (include, finish, output))
        cursor += channels


@viper
def _is_small_and_inside(call: int, window: Window, x: int) -> int:
    rows = parameter(call, layout.WINDOW_ROWS)
    if rows * window.columns > _UNROLLED_TAPS:
        return 0
    if not window.padded:
        return 1
    left = left_column(window, x)
    if is_outside(window, left) or is_outside(
        window, left + (window.columns - 1) * window.dilation
    ):
        return 0
    return source_row(call, 0) != 0 and source_row(call, rows - 1) != 0


@viper
def _pool_in_registers(call: int, window: Window, x: int, cursor: int, how: Any) -> None:
    include, finish, output = how
    channels, columns, dilation = window.source_channels, window.columns, window.dilation
    rows = parameter(call, layout.WINDOW_ROWS)
    sources = registers(rows)
    for row in unrolled(rows):
        sources[row] = source_row(call, row) + left_column(window, x) * channels
    for target in range(cursor, cursor + channels):
        total = ptr8(sources[0])[0]
        for row in unrolled(rows):
            for column in unrolled(columns):
                if row or column:
                    total = include(total, ptr8(sources[row])[column * dilation * channels])
            sources[row] += 1
        ptr8(target)[0] = finish(call, total, rows * columns, output)


@viper
def _pool_in_scratch(call: int, window: Window, x: int, cursor: int, how: Any) -> None:
    include, finish, output = how
    totals = load_address(call, layout.CALL_SCRATCH)
    size = 4 * parameter(call, layout.NODE_CHANNELS)
    fill_words(totals, size, 0)
    count = 0
    for slot in row_slots(call):
        for column in tap_columns(window, x):
            source = pixel_address(window, load_address(slot, 0), column, 0, 0)
            if not source and parameter(call, layout.POOL_COUNTS_PADDING):
                count += 1
                for total in range(totals, totals + size, 4):
                    ptr32(total)[0] = include(ptr32(total)[0], parameter(call, layout.IN_FILL))
            if source:
                count += 1
                for total in range(totals, totals + size, 4):
                    ptr32(total)[0] = include(ptr32(total)[0], ptr8(source)[0])
                    source += 1
    for total in range(totals, totals + size, 4):
        ptr8(cursor)[0] = finish(call, ptr32(total)[0], count, output)
        cursor += 1


@viper
def _larger(total: int, value: int) -> int:
    if value > total:
        total = value
    return total


@viper
def _sum(total: int, value: int) -> int:
    return total + value


@viper
def _as_is(call: int, total: int, count: int, output: Output) -> int:
    if output.lowest or output.highest != 255:
        total = clamp(total, output.lowest, output.highest)
    return total


@viper
def _divided(call: int, total: int, count: int, output: Output) -> int:
    """Halves round away from int8 zero, which is stored as 128."""
    rounding = (count + (total - 128 * count >> 31)) >> 1
    return _as_is(call, (total + rounding) // count, count, output)


@viper
def _scaled(call: int, total: int, count: int, output: Output) -> int:
    record = load_address(call, layout.CALL_WEIGHTS)
    total += bias_of(record)
    if output.shifts_left:
        total = clamp(total, -_SATURATING_SUM, _SATURATING_SUM)
    return requantize(total, record, output)


# How each kind of pool takes a value into its total, and how it makes a result of that.
POOLS = {"max_pool": (_larger, _as_is), "average_pool": (_sum, _divided), "mean": (_sum, _scaled)}
for _name, _steps in POOLS.items():
    variant(_name, _pool, *_steps)
    variant(f"running_{_name}", _accumulate, *_steps)
