"""The likeliest classes of a classifier."""

from __future__ import annotations

from typing import Any

from . import layout
from .answers import Output, best_under, exp, reaching, sigmoid
from .desktop_viper import micropython, ptr8
from .network import Error

_NEGLIGIBLE = 17  # A logit this far under the best adds nothing to a sum of 32-bit floats.


def top_k(
    net: Any, count: int = 5, index: int = 0, probabilities: bool = False
) -> list[tuple[Any, float]]:
    """The best labels and their real values, best first. Of equals, the earlier class wins.

    With `probabilities`, logits go through a softmax, or a sigmoid if there is only one.
    """
    output = Output(net, index)
    values = net.stored(index)
    record = net.outputs[index]
    if record[layout.OUTPUT_IS_INDEX]:
        return [(int.from_bytes(values, "little"), 1.0)][:count]
    step, classes = record[layout.OUTPUT_CLASS_STEP], record[layout.OUTPUT_CLASSES]
    score_of = _softmax(output, classes) if probabilities else output.real
    numbers, scores = [], []
    position = size = len(values)
    value = 256
    for _ in range(min(count, size)):
        # The next of the same value, or else the first of the greatest below it.
        position = best_under(values, position + 1, size, 1, value + 1)
        if position < 0 or values[position] < value:
            position = best_under(values, 0, size, 1, value)
        value = values[position]
        numbers.append(position // step % classes)
        scores.append(score_of(value))
    return list(zip(_labels(net.labels, numbers), scores))


def _softmax(output: Output, classes: int) -> Any:
    """Returns the function from a stored value to its probability."""
    if output.is_probability():
        return output.real
    if output.size != classes:
        raise Error("probabilities need an output with one value for each class")
    if classes == 1:
        return lambda value: sigmoid(output.real(value))
    values, scale = output.values(), output.scale
    best = values[best_under(values, 0, classes, 1, 256)]
    near = reaching(values, 0, classes, 1, output.level(output.real(best) - _NEGLIGIBLE))
    total = sum(exp((values[at] - best) * scale) for at in near)
    return lambda value: exp((value - best) * scale) / total


def _labels(text: bytes, numbers: list[int]) -> list[Any]:
    """Finds them all in one pass over the text. A class with no label keeps its number."""
    if not text:
        return numbers
    found = {}
    start = line = 0
    for number in sorted(numbers):
        start = _skip_lines(text, start, len(text), number - line)
        line = number
        end = text.find(b"\n", start)
        found[number] = number if end < 0 else text[start:end].decode()
    return [found[number] for number in numbers]


@micropython.viper
def _skip_lines(text: ptr8, position: int, stop: int, count: int) -> int:
    while stop > position and text[stop - 1] != 10:  # Padding may follow the last line.
        stop -= 1
    while count and position < stop:
        while text[position] != 10:
            position += 1
        position += 1
        count -= 1
    return position
