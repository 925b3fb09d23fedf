"""The number of each pixel's largest channel."""

from .. import layout
from ..viper import kernel, ptr8
from .memory import output_row, parameter, source_row

ARG_CHOICES = layout.NODE_PARAMETERS
ARG_FLIP = ARG_CHOICES + 1  # 255 to find the smallest


@kernel
def arg_max(call: int) -> None:
    row, length = output_row(call)
    choices = parameter(call, ARG_CHOICES)
    flip = parameter(call, ARG_FLIP)
    source = source_row(call, 0)
    size = parameter(call, layout.NODE_CHANNELS)
    for cursor in range(row, row + length, size):
        largest = -1
        best = 0
        for choice in range(choices):
            value = ptr8(source)[choice] ^ flip
            if value > largest:
                largest = value
                best = choice
        ptr8(cursor)[size - 1] = best >> 8
        ptr8(cursor)[0] = best
        source += choices
