"""The likeliest classes of a classifier."""

from __future__ import annotations

from typing import Any

from . import layout
from .answers import Output, best_under


def top_k(net: Any, count: int = 5, index: int = 0) -> list[tuple[Any, float]]:
    """The best labels and their real values, best first. Of equals, the earlier class wins."""
    output = Output(net, index)
    values = net.stored(index)
    record = net.outputs[index]
    if record[layout.OUTPUT_IS_INDEX]:
        return [(int.from_bytes(values, "little"), 1.0)][:count]
    step, classes = record[layout.OUTPUT_CLASS_STEP], record[layout.OUTPUT_CLASSES]
    best: list[tuple[Any, float]] = []
    position, value = len(values), 256
    for _ in range(min(count, len(values))):
        # The next of the same value, or else the first of the greatest below it.
        position = best_under(values, position + 1, len(values), 1, value + 1)
        if position < 0 or values[position] < value:
            position = best_under(values, 0, len(values), 1, value)
        value = values[position]
        best.append((net.label(position // step % classes), output.real(value)))
    return best
