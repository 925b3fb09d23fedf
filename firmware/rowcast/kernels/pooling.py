"""Pools: each channel's maximum or sum over a window."""

from typing import Any

from .. import layout
from ..viper import kernel, ptr8, ptr32, viper
from .memory import fill_words, load_address, output_row, parameter, source_row
from .scaling import Output, bias_of, clamp, output_of, requantize
from .window import pixel_address, row_slots, tap_columns, window_of

SATURATING_SUM = 1024  # under any scaling that shifts left


@kernel
def max_pool(call: int) -> None:
    _pool(call, _keep_larger, _as_is)


@kernel
def average_pool(call: int) -> None:
    _pool(call, _add, _divided)


@kernel
def mean(call: int) -> None:
    _pool(call, _add, _scaled)


@kernel
def running_max_pool(call: int) -> None:
    _accumulate(call, _keep_larger, _as_is)


@kernel
def running_average_pool(call: int) -> None:
    _accumulate(call, _add, _divided)


@kernel
def running_mean(call: int) -> None:
    _accumulate(call, _add, _scaled)


@viper
def _accumulate(call: int, include: Any, finish: Any) -> None:
    """Takes in one source row. The totals last in scratch, and the last row finishes them."""
    cursor, length = output_row(call)
    totals = load_address(call, layout.CALL_SCRATCH)
    end = totals + 4 * length
    rows = parameter(call, layout.NODE_ROWS)
    columns = parameter(call, layout.WINDOW_COLUMNS)
    if not ptr32(call)[layout.CALL_ROW]:
        fill_words(totals, 4 * length, 0)
    source = source_row(call, 0)
    for _ in range(columns):
        for total in range(totals, end, 4):
            include(total, ptr8(source)[0])
            source += 1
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
    totals = load_address(call, layout.CALL_SCRATCH)
    end = totals + 4 * channels
    cursor = load_address(call, layout.CALL_OUTPUT)
    for x in range(parameter(call, layout.NODE_WIDTH)):
        fill_words(totals, 4 * channels, 0)
        count = 0
        for slot in row_slots(call):
            for column in tap_columns(window, x):
                source = pixel_address(window, load_address(slot, 0), column, 0, 0)
                step = 1
                if not source and parameter(call, layout.POOL_COUNTS_PADDING):
                    source = load_address(call, layout.CALL_NODE) + 2 * layout.IN_FILL
                    step = 0
                if source:
                    count += 1
                    for total in range(totals, end, 4):
                        include(total, ptr8(source)[0])
                        source += step
        for total in range(totals, end, 4):
            ptr8(cursor)[0] = finish(call, ptr32(total)[0], count, output)
            cursor += 1


@viper
def _keep_larger(total: int, value: int) -> None:
    if value > ptr32(total)[0]:
        ptr32(total)[0] = value


@viper
def _add(total: int, value: int) -> None:
    ptr32(total)[0] = ptr32(total)[0] + value


@viper
def _as_is(call: int, total: int, count: int, output: Output) -> int:
    _, lowest, highest, _, _ = output
    return clamp(total, lowest, highest)


@viper
def _divided(call: int, total: int, count: int, output: Output) -> int:
    """Halves round away from int8 zero, which is stored as 128."""
    rounding = (count + (total - 128 * count >> 31)) >> 1
    return _as_is(call, (total + rounding) // count, count, output)


@viper
def _scaled(call: int, total: int, count: int, output: Output) -> int:
    record = load_address(call, layout.CALL_WEIGHTS)
    _, _, _, shifts_left, _ = output
    total += bias_of(record)
    if shifts_left:
        total = clamp(total, -SATURATING_SUM, SATURATING_SUM)
    return requantize(total, record, output)
