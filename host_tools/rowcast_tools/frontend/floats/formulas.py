"""Layers that the board has no kernel for, written as several steps that it has."""

from __future__ import annotations

import numpy as np

from .arithmetic import Binary, Map
from .reductions import Reduce
from .steps import Sketch, Step

Axes = tuple[int, ...]


def log_softmax(sketch: Sketch, name: str, source: Step) -> Step:
    """Along the last axis. The logarithm of an int8 softmax would lose every small probability."""
    last, count = (len(source.dimensions) - 1,), source.dimensions[-1]
    largest = sketch.add(f"{name}/largest", Reduce("max", last), source)
    below = sketch.add(f"{name}/below", Binary("sub"), source, largest, bounds=(-np.inf, 0))
    powers = sketch.add(f"{name}/powers", Map(np.exp), below)
    mean = sketch.add(f"{name}/mean", Reduce("mean", last), powers)
    total = sketch.add(f"{name}/total", Map(lambda x: np.log(np.maximum(x * count, 1))), mean)
    return sketch.add(name, Binary("sub"), below, total, bounds=(-np.inf, 0))


def smallest(sketch: Sketch, name: str, source: Step, axes: Axes) -> Step:
    negated = sketch.add(f"{name}/negated", Map(np.negative), source)
    largest = sketch.add(f"{name}/largest", Reduce("max", axes), negated)
    return sketch.add(name, Map(np.negative), largest)


def standardised(sketch: Sketch, name: str, source: Step, axes: Axes, epsilon: float) -> Step:
    """Shifts and scales the values to a mean of 0 and a variance of 1 over those axes."""
    mean = sketch.add(f"{name}/mean", Reduce("mean", axes), source)
    centred = sketch.add(f"{name}/centred", Binary("sub"), source, mean)
    squares = sketch.add(f"{name}/squares", Map(np.square), centred)
    variance = sketch.add(f"{name}/variance", Reduce("mean", axes), squares)
    spread = sketch.add(f"{name}/spread", Map(lambda x: np.sqrt(x + epsilon)), variance)
    return sketch.add(name, Binary("div"), centred, spread)
