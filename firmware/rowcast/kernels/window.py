"""The columns of a sliding window. The sequencer has already settled its rows."""

from .. import layout
from ..viper import viper
from .memory import parameter

# source width and channels; the window's columns, stride, dilation and left padding; whether
# it ever covers padding
Window = tuple[int, int, int, int, int, int, int]


@viper
def window_of(call: int) -> Window:
    return (
        parameter(call, layout.IN_WIDTH),
        parameter(call, layout.IN_CHANNELS),
        parameter(call, layout.WINDOW_COLUMNS),
        parameter(call, layout.WINDOW_STRIDE),
        parameter(call, layout.WINDOW_DILATION),
        parameter(call, layout.WINDOW_PADDING),
        parameter(call, layout.WINDOW_PADDED),
    )


@viper
def row_slots(call: int) -> range:
    """The slots that hold the address of each window row."""
    first = call + 4 * layout.CALL_ROWS
    size = parameter(call, layout.WINDOW_ROWS) * layout.ADDRESS_BYTES
    return range(first, first + size, layout.ADDRESS_BYTES)


@viper
def tap_columns(window: Window, x: int) -> range:
    """The source columns under the window of output column `x`."""
    _, _, columns, stride, dilation, padding, _ = window
    left = x * stride - padding
    return range(left, left + columns * dilation, dilation)


@viper
def is_outside(window: Window, column: int) -> int:
    width, _, _, _, _, _, padded = window
    return padded and (width - 1 - column | column) < 0


@viper
def pixel_address(window: Window, row: int, column: int, channel: int, padding: int) -> int:
    """Where a channel of a source pixel is, or `padding` if the pixel lies outside the source."""
    _, channels, _, _, _, _, padded = window
    if (padded and not row) or is_outside(window, column):
        return padding
    return column * channels + row + channel
