"""Warps a source whose rows pass by once, in order, as those of a JPEG frame do.

Unit `n` has the source's rows `n - 1` and `n`, and makes every sample that lies between them.
The first and the last unit also make all that lie above and below the source. The samples of a
result row lie on a line, so each row is made from one end to the other.
"""

from .. import layout
from ..viper import kernel, ptr8, ptr16, ptr32, viper
from . import pixels, warp
from .memory import load_address, load_signed, parameter, source_row
from .scaling import clamp

ROW_WARP_COLUMNS = warp.WARP_PARAMETERS  # of the picture, which the result holds as one row
ROW_WARP_CHANNELS = ROW_WARP_COLUMNS + 1

# The state is the transform's words, and then a 16-bit count of each row's finished samples.
STATE_COUNTS = 24


@kernel
def warp_rows(call: int) -> None:
    state = load_address(call, layout.CALL_SCRATCH)
    target = load_address(call, layout.CALL_OUTPUT)
    columns = parameter(call, ROW_WARP_COLUMNS)
    channels = parameter(call, ROW_WARP_CHANNELS)
    unit = ptr32(call)[layout.CALL_ROW]
    limit = unit << warp.POSITION_BITS
    if unit == parameter(call, warp.WARP_HEIGHT):
        limit = (1 << 30) - 1
    x, y = load_signed(state, 2), load_signed(state, 5)
    x_step, y_step, step = load_signed(state, 0), load_signed(state, 3), channels
    if y_step < 0:
        # The rows' far ends come first.
        x += (columns - 1) * x_step
        y += (columns - 1) * y_step
        target += (columns - 1) * channels
        x_step, y_step, step = -x_step, -y_step, -step
    counts = state + STATE_COUNTS
    for count in range(counts, counts + 2 * parameter(call, layout.NODE_WIDTH), 2):
        done = ptr16(count)[0] if unit else 0
        while done * y_step + y < limit and done != columns:
            _sample(call, done * step + target, done * x_step + x, done * y_step + y)
            done += 1
        ptr16(count)[0] = done
        x += load_signed(state, 1)
        y += load_signed(state, 4)
        target += columns * channels


@viper
def _sample(call: int, target: int, x: int, y: int) -> None:
    channels = parameter(call, ROW_WARP_CHANNELS)
    column, row = x >> warp.POSITION_BITS, y >> warp.POSITION_BITS
    upper, lower = source_row(call, 0), source_row(call, 1)
    last_column = parameter(call, warp.WARP_WIDTH) - 1
    last_row = parameter(call, warp.WARP_HEIGHT) - 1
    first, third = column * channels + upper, column * channels + lower
    second, fourth = first + channels, third + channels
    if (last_column - 1 - column | column | last_row - 1 - row | row) < 0:
        upper, lower = upper if upper else lower, lower if lower else upper
        first, second = _corner(call, upper, column, row), _corner(call, upper, column + 1, row)
        third = _corner(call, lower, column, row + 1)
        fourth = _corner(call, lower, column + 1, row + 1)
    across, down = warp.share(x), warp.share(y)
    swaps = parameter(call, pixels.PIXEL_SWAPS_COLOURS)
    for part in range(channels):
        values = (ptr8(first)[part], ptr8(second)[part], ptr8(third)[part], ptr8(fourth)[part])
        ptr8(target)[channels - 1 - part if swaps else part] = warp.mix(values, across, down, 0)


@viper
def _corner(call: int, line: int, column: int, row: int) -> int:
    """`line` is the address of the source's row that is nearest to `row`."""
    last_column = parameter(call, warp.WARP_WIDTH) - 1
    outside = last_column - column | column | parameter(call, warp.WARP_HEIGHT) - 1 - row | row
    if outside < 0 and not parameter(call, warp.WARP_REPEATS_EDGE):
        return load_address(call, layout.CALL_WEIGHTS)
    return clamp(column, 0, last_column) * parameter(call, ROW_WARP_CHANNELS) + line
