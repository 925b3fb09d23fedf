"""The kernel that gathers patches for a `PatchMicrokernel`, in the subset of `rowcast.viper`.

Unlike `convolve`, it takes a varying number of pixels at once. So it lines up only those whose
own windows leave the source, and no patch overlaps the one before it.
"""

from typing import Any

from rowcast import layout
from rowcast.kernels.convolution import line_up
from rowcast.kernels.memory import channel_range, load_address, parameter
from rowcast.kernels.window import left_column, row_slots, window_of
from rowcast.viper import viper


@viper
def vector_convolve(call: int, microkernel: Any) -> None:
    width = parameter(call, layout.NODE_WIDTH)
    channels = parameter(call, layout.NODE_CHANNELS)
    weights = load_address(call, layout.CALL_WEIGHTS)
    patch = load_address(call, layout.CALL_SCRATCH)
    first, count = channel_range(call)
    row = load_address(call, layout.CALL_OUTPUT) + first
    # A pass covers part of the only group, or several whole groups.
    groups = 1
    group = 0
    if microkernel.outputs != channels:
        groups = count // microkernel.outputs
        group = first // microkernel.outputs
        count = microkernel.outputs
    span = (width + microkernel.pixels - 1) // microkernel.pixels * microkernel.pixels
    for index in range(group, group + groups):
        for x in range(0, span, microkernel.pixels):
            pixels = microkernel.pixels
            if span != width and width - x < pixels:
                pixels = width - x
            _gather(call, microkernel, x, pixels, index * parameter(call, layout.CONV_GROUP_INPUTS))
            microkernel.multiply(patch, weights, count, x * channels + row, pixels)
        row += count
        weights += microkernel.group_bytes


@viper
def _gather(call: int, microkernel: Any, first: int, pixels: int, channel: int) -> None:
    """Packs each row of the windows, in stretches of pixels that are alike."""
    window = window_of(call)
    in_width, in_channels, columns, stride, dilation, padding, padded = window
    inputs = parameter(call, layout.CONV_GROUP_INPUTS)
    scattered = (in_channels - inputs) | (dilation - 1) * (columns - 1)
    overhanging = (in_width + padding - columns) // stride + 1  # the first to leave on the right
    patch = load_address(call, layout.CALL_SCRATCH)
    line = patch + microkernel.line_offset
    for slot in row_slots(call):
        row = load_address(slot, 0)
        if not scattered and not padded:
            source = left_column(window, first) * in_channels + row
            microkernel.pack(patch, source, stride * in_channels, pixels)
        else:
            x = first
            while x != first + pixels:
                count = first + pixels - x
                source = left_column(window, x) * in_channels + row
                step = stride * in_channels
                if scattered or not row or left_column(window, x) < 0 or x >= overhanging:
                    line_up(call, window, 1, row, x, channel, line, 0)
                    source = line
                    step = 0
                    if row:
                        count = 1
                elif count > overhanging - x:
                    count = overhanging - x
                microkernel.pack((x - first) * microkernel.patch_bytes + patch, source, step, count)
                x += count
        patch += microkernel.run_bytes
