"""One row of a feature plane, from a window on each of its source planes."""

from .. import layout
from ..viper import kernel, ptr8, ptr32, registers, unrolled, viper
from .memory import fill_words, load_address, load_signed, output_row, parameter
from .scaling import bias_of, output_of, requantize

PLANE_SOURCES = layout.OUT_SHIFTS_LEFT + 1
PLANE_ROWS = PLANE_SOURCES + 1
PLANE_COLUMNS = PLANE_SOURCES + 2
BLOCK = 4  # pixels that share each load of a weight

# The weights are a scaling record, then for each source these words and a word for each tap.
_WIDTH = 0
_LEFT = 1
_ZERO = 2
_TAPS = 3


@kernel
def plane_sum(call: int) -> None:
    """The scratch holds a sum for each pixel, then one source row with its border."""
    row, width = output_row(call)
    columns = parameter(call, PLANE_COLUMNS)
    blocked = width + (BLOCK - 1) & -BLOCK
    record = load_address(call, layout.CALL_WEIGHTS)
    sums = load_address(call, layout.CALL_SCRATCH)
    line = sums + 4 * blocked
    fill_words(sums, 4 * blocked, 0)
    slot = call + 4 * layout.CALL_ROWS
    taps = record + layout.SCALING_BYTES
    for _ in range(parameter(call, PLANE_SOURCES)):
        source = taps
        taps += 4 * _TAPS
        for _row in range(parameter(call, PLANE_ROWS)):
            _fill_line(line, blocked + columns - 1, load_address(slot, 0), source)
            _add_products(sums, line, taps, columns)
            slot += layout.ADDRESS_BYTES
            taps += 4 * columns
    output = output_of(call)
    for cursor in range(row, row + width):
        ptr8(cursor)[0] = requantize(load_signed(sums, 0) + bias_of(record), record, output)
        sums += 4


@viper
def _fill_line(line: int, length: int, row: int, source: int) -> None:
    last = ptr32(source)[_WIDTH] - 1 if row else -1
    column = load_signed(source, _LEFT)
    for cursor in range(line, line + length):
        if (last - column | column) < 0:
            ptr8(cursor)[0] = ptr32(source)[_ZERO]
        else:
            ptr8(cursor)[0] = ptr8(row)[column]
        column += 1


@viper
def _add_products(sums: int, line: int, taps: int, columns: int) -> None:
    pixels = line
    totals = registers(BLOCK)
    for block in range(sums, line, 4 * BLOCK):
        for lane in unrolled(BLOCK):
            totals[lane] = ptr32(block)[lane]
        for tap in range(taps, taps + 4 * columns, 4):
            weight = load_signed(tap, 0)
            for lane in unrolled(BLOCK):
                totals[lane] += ptr8(pixels)[lane] * weight
            pixels += 1
        for lane in unrolled(BLOCK):
            ptr32(block)[lane] = totals[lane]
        pixels += BLOCK - columns
