"""Which source pixels lie under a sliding window, and which of them are padding.

This deals with columns. The sequencer chooses the rows, and gives 0 as the address of a row that
is padding. Where the window is known while compiling, the host calls these functions directly.
"""

from typing import Any, NamedTuple

from .. import layout
from ..viper import unrolled, viper
from .memory import fill_bytes, parameter


class Window(NamedTuple):
    source_width: int
    source_channels: int
    columns: int
    stride: int
    dilation: int
    padding: int  # columns to the left of the source
    padded: int  # whether the window ever leaves the source, on any side


@viper
def window_of(call: int) -> Window:
    return read_window(parameter, call)


@viper
def read_window(read: Any, node: Any) -> Window:
    """`read(node, field)` gives one of the node's parameters, on the board or on the host."""
    return Window(
        read(node, layout.IN_WIDTH),
        read(node, layout.IN_CHANNELS),
        read(node, layout.WINDOW_COLUMNS),
        read(node, layout.WINDOW_STRIDE),
        read(node, layout.WINDOW_DILATION),
        read(node, layout.WINDOW_PADDING),
        read(node, layout.WINDOW_PADDED),
    )


@viper
def row_slots(call: int) -> range:
    """The slots that hold the address of each window row."""
    first = call + 4 * layout.CALL_ROWS
    size = parameter(call, layout.WINDOW_ROWS) * layout.ADDRESS_BYTES
    return range(first, first + size, layout.ADDRESS_BYTES)


@viper
def left_column(window: Window, x: int) -> int:
    """The first source column under the window of output column `x`."""
    return x * window.stride - window.padding


@viper
def tap_columns(window: Window, x: int) -> range:
    """All the source columns under the window of output column `x`."""
    left = left_column(window, x)
    return range(left, left + window.columns * window.dilation, window.dilation)


@viper
def is_outside(window: Window, column: int) -> int:
    return window.padded and (window.source_width - 1 - column | column) < 0


@viper
def pixel_address(window: Window, row: int, column: int, channel: int, padding: int) -> int:
    """Where a channel of a source pixel is, or `padding` if the pixel lies outside the source."""
    if (window.padded and not row) or is_outside(window, column):
        return padding
    return column * window.source_channels + row + channel


@viper
def pad_rows(rows: list[int], blank: int, size: int, fill: int) -> None:
    """Points each of `rows` that is padding at `blank`, a row of `size` bytes of `fill`."""
    if _any_is_padding(rows, len(rows)):
        fill_bytes(blank, size, fill, 4)
        for index in unrolled(len(rows)):
            if not rows[index]:
                rows[index] = blank


@viper
def _any_is_padding(rows: list[int], count: int) -> int:
    return count and (_any_is_padding(rows, count - 1) or not rows[count - 1])
