"""Finds the inputs of each output of a convolution, for a microkernel to multiply."""

from typing import Any

from .. import layout
from ..viper import NATIVE, kernel, viper
from . import portable_microkernel
from .memory import channel_range, copy_bytes, fill_bytes, load_address, parameter, store_address
from .scaling import output_of
from .window import (
    Window,
    is_outside,
    left_column,
    pixel_address,
    row_slots,
    tap_columns,
    window_of,
)


@kernel
def convolve(
    call: int, microkernel: Any = portable_microkernel, tails: tuple[Any, ...] = ()
) -> None:
    """Gathers the inputs of a few output pixels into a patch, which the microkernel multiplies.

    A narrower microkernel in `tails` finishes the row. Without one, the last patch overlaps the
    one before it.
    """
    window = window_of(call)
    output = output_of(call)
    width = parameter(call, layout.NODE_WIDTH)
    channels = parameter(call, layout.NODE_CHANNELS)
    group_outputs = parameter(call, layout.CONV_GROUP_OUTPUTS)
    weights = load_address(call, layout.CALL_WEIGHTS)
    first, count = channel_range(call)
    row = load_address(call, layout.CALL_OUTPUT) + first
    # A pass covers part of the only group, or several whole groups.
    groups = 1
    group = 0
    if group_outputs != channels:
        groups = count // group_outputs
        group = first // group_outputs
        count = group_outputs
    for tail in tails:
        width -= tail.pixels
    span = (width + microkernel.pixels - 1) // microkernel.pixels * microkernel.pixels
    microkernel.prepare(call, count)
    for index in range(group, group + groups):
        channel = index * parameter(call, layout.CONV_GROUP_INPUTS)
        for step in range(0, span, microkernel.pixels):
            x = step
            if microkernel.pixels > 1 and span != width and step > width - microkernel.pixels:
                x = width - microkernel.pixels
            patch = _gather(call, window, microkernel, x, channel)
            microkernel.multiply(call, patch, weights, count, x * channels + row, output)
        for tail in tails:
            patch = _gather(call, window, tail, width, channel)
            tail.multiply(call, patch, weights, count, width * channels + row, output)
        row += count
        weights += microkernel.weight_bytes(call, count)


@viper
def _gather(call: int, window: Window, microkernel: Any, x: int, channel: int) -> int:
    """Returns the address of the patch that starts at output column `x`.

    Each pixel's inputs are lined up as bytes, then packed if the microkernel has its own format.
    One that `packs_rows` takes a window row at a time, straight from the source if it can.
    """
    in_width, in_channels, columns, stride, dilation, padding, padded = window
    group_inputs = parameter(call, layout.CONV_GROUP_INPUTS)
    depth = parameter(call, layout.CONV_DEPTH)
    patch = load_address(call, layout.CALL_SCRATCH)
    run = columns * group_inputs
    left = left_column(window, x)
    # Inside the source, the inputs under one row of a dense window are already side by side.
    scattered = (in_channels - group_inputs) | (dilation - 1) * (columns - 1)
    overhang = (in_width - (microkernel.pixels - 1) * stride - columns - left | left) >> 31
    indirect = scattered | overhang if padded else scattered
    lines = patch + microkernel.packed_bytes(depth)
    line_bytes = run if microkernel.packs_rows else depth
    cursor = patch if microkernel.packs_rows else lines
    for slot in row_slots(call):
        row = load_address(slot, 0)
        source = left * in_channels + row
        step = stride * in_channels
        if indirect or (padded and not row):
            source = lines if microkernel.packs_rows else cursor
            pixels = microkernel.pixels
            taps = columns
            spacing = dilation
            if microkernel.packs_rows and not scattered:
                # The pixels can share one strip, as they would share the source.
                taps += (pixels - 1) * stride
                spacing = 1
                pixels = 1
            else:
                step = line_bytes
            strip = Window(in_width, in_channels, taps, stride, spacing, padding, padded)
            line_up(call, strip, pixels, row, x, channel, source, line_bytes)
        elif microkernel.reads_in_place and run == depth:
            patch = source
        elif not microkernel.packs_rows:
            for pixel in range(microkernel.pixels):
                copy_bytes(cursor + pixel * depth, source + pixel * step, run, group_inputs)
        if microkernel.packs_rows:
            microkernel.pack(cursor, source, step, run)
            cursor += microkernel.row_bytes(run)
        else:
            cursor += run
    if not microkernel.packs_rows and not microkernel.reads_in_place:
        microkernel.pack(patch, lines, depth, depth)
    return patch


@viper
def line_up(
    call: int, window: Window, pixels: int, row: int, x: int, channel: int, lines: int, gap: int
) -> None:
    """Copies the inputs under one row of each pixel's window, padding included."""
    size = parameter(call, layout.CONV_GROUP_INPUTS)
    fill = parameter(call, layout.IN_FILL)
    grain = size if NATIVE else 1  # in viper, a second loop for whole words is not worth its heap
    if row:
        for pixel in range(pixels):
            target = pixel * gap + lines
            for column in tap_columns(window, x + pixel):
                if is_outside(window, column):
                    fill_bytes(target, size, fill, grain)
                else:
                    copy_bytes(target, column * window.source_channels + row + channel, size, grain)
                target += size
    else:
        for pixel in range(pixels):
            fill_bytes(pixel * gap + lines, window.columns * size, fill, grain)


@kernel
def depthwise(call: int, microkernel: Any = portable_microkernel) -> None:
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
    microkernel.prepare_planes(blank + blank_bytes, count)
    for x in range(parameter(call, layout.NODE_WIDTH)):
        entry = tap_list
        for slot in row_slots(call):
            row = load_address(slot, 0)
            for column in tap_columns(window, x):
                store_address(entry, 0, pixel_address(window, row, column, first, blank))
                entry += layout.ADDRESS_BYTES
        microkernel.multiply_planes(
            tap_list, taps, weights, count, blank + blank_bytes, pixel, output
        )
        pixel += channels
