"""The likeliest classes of a classifier."""

from __future__ import annotations

from typing import Any

from .answers import Output, find, keep_best


def top_k(net: Any, count: int = 5, index: int = 0) -> list[tuple[Any, float]]:
    """The best labels and their real values, best first. Of equals, the earlier class wins."""
    output = Output(net, index)
    values = net._stored(index)
    best: list[tuple[int, int]] = []
    position = level = 0
    while count > 0:
        position = find(values, position, len(values), 1, level)
        if position >= len(values):
            break
        best.append((values[position], -position))
        position += 1
        if len(best) == 2 * count:
            keep_best(best, count)
            level = best[-1][0] + 1
    keep_best(best, count)
    classes = output.shape[-1] if output.shape else 1
    return [(net.label(-place % classes), output.real(value)) for value, place in best]
