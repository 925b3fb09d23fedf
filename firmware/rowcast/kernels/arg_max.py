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
    for cursor in range(row, row + length):
        largest = -1
        for choice in range(choices):
            value = ptr8(source)[choice] ^ flip
            if value > largest:
                largest = value
                ptr8(cursor)[0] = choice
        source += choices
