"""The geometry of convolutions. A tile module does the multiplying."""

from typing import Any

from .. import layout
from ..viper import NATIVE, kernel, viper
from . import plain_tile
from .memory import channel_range, copy_bytes, fill_bytes, load_address, parameter, store_address
from .scaling import output_of
from .window import Window, pixel_address, row_slots, tap_columns, window_of


@kernel
def convolve(call: int, tile: Any = plain_tile) -> None:
    """Gathers the inputs of `tile.PIXELS` outputs into a patch, and multiplies each channel."""
    window = window_of(call)
    output = output_of(call)
    width = parameter(call, layout.NODE_WIDTH)
    channels = parameter(call, layout.NODE_CHANNELS)
    group_inputs = parameter(call, layout.CONV_GROUP_INPUTS)
    group_outputs = parameter(call, layout.CONV_GROUP_OUTPUTS)
    depth = parameter(call, layout.CONV_DEPTH)
    weights = load_address(call, layout.CALL_WEIGHTS)
    scratch = load_address(call, layout.CALL_SCRATCH)
    first, count = channel_range(call)
    # A pass covers part of the only group, or several whole groups.
    groups = 1
    group = 0
    outputs = count
    if group_outputs != channels:
        groups = count // group_outputs
        group = first // group_outputs
        outputs = group_outputs
    tile.prepare(scratch, depth, outputs)
    for index in range(groups):
        row = load_address(call, layout.CALL_OUTPUT) + first + index * outputs
        block = weights + index * tile.weight_bytes(depth, outputs)
        channel = (group + index) * group_inputs
        for step in range(0, tile.covered_width(width), tile.PIXELS):
            x = tile.first_column(step, width)
            patch = _gather(call, window, tile, scratch, x, channel)
            tile.multiply(
                patch, scratch, depth, block, outputs, row + x * channels, channels, output
            )


@viper
def _gather(call: int, window: Window, tile: Any, scratch: int, x: int, channel: int) -> int:
    """Returns the address of the patch for the tile that starts at output column `x`."""
    in_width, in_channels, columns, stride, dilation, padding, padded = window
    group_inputs = parameter(call, layout.CONV_GROUP_INPUTS)
    depth = parameter(call, layout.CONV_DEPTH)
    run = columns * group_inputs
    left = x * stride - padding
    # Inside the source, the inputs under one row of a dense window are already side by side.
    scattered = (in_channels - group_inputs) | (dilation - 1) * (columns - 1)
    overhang = (in_width - (tile.PIXELS - 1) * stride - columns - left | left) >> 31
    indirect = scattered | overhang if padded else scattered
    patch = scratch
    cursor = scratch
    for slot in row_slots(call):
        row = load_address(slot, 0)
        source = left * in_channels + row
        step = stride * in_channels
        if indirect or (padded and not row):
            source = tile.staging(scratch, depth, cursor)
            step = run
            _stage(call, window, tile, row, x, channel, source)
        if tile.READS_IN_PLACE and run == depth:
            patch = source
        else:
            cursor = tile.pack(cursor, source, step, run, group_inputs)
    return patch


@viper
def _stage(call: int, window: Window, tile: Any, row: int, x: int, channel: int, to: int) -> None:
    """Lines up one window row of each pixel of the tile, padding included."""
    size = parameter(call, layout.CONV_GROUP_INPUTS)
    grain = size if NATIVE else 1  # in viper, a second loop for whole words is not worth its heap
    for pixel in range(tile.PIXELS):
        for column in tap_columns(window, x + pixel):
            source = pixel_address(window, row, column, channel, 0)
            if source:
                copy_bytes(to, source, size, grain)
            else:
                fill_bytes(to, size, parameter(call, layout.IN_FILL), grain)
            to += size


@kernel
def depthwise(call: int, tile: Any = plain_tile) -> None:
    """For each output pixel, lists the source pixel under every tap, then walks the channels."""
    window = window_of(call)
    output = output_of(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    taps = parameter(call, layout.WINDOW_ROWS) * parameter(call, layout.WINDOW_COLUMNS)
    weights = load_address(call, layout.CALL_WEIGHTS)
    first, count = channel_range(call)
    pixel = load_address(call, layout.CALL_OUTPUT) + first
    tap_list = load_address(call, layout.CALL_SCRATCH)
    blank = tap_list + taps * layout.ADDRESS_BYTES
    blank_bytes = count + 3 & -4
    fill_bytes(blank, blank_bytes, parameter(call, layout.IN_FILL), 4)
    tile.prepare_planes(blank + blank_bytes, count)
    for x in range(parameter(call, layout.NODE_WIDTH)):
        entry = tap_list
        for slot in row_slots(call):
            row = load_address(slot, 0)
            for column in tap_columns(window, x):
                store_address(entry, 0, pixel_address(window, row, column, first, blank))
                entry += layout.ADDRESS_BYTES
        tile.multiply_planes(tap_list, taps, weights, count, blank + blank_bytes, pixel, output)
        pixel += channels
