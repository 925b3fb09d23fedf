"""Operations that reduce a window or whole axes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from typing import Any

import numpy as np

from ...ir.ops.pooling import AveragePool, MaxPool
from ...ir.spans import Window
from ..int8 import layers, movement, reductions
from ..int8.builder import GraphBuilder, Value
from ..int8.layers import Result, Slide
from ..layouts import Dimensions
from .steps import Floats, Operation
from .weighted import Conv
from .windows import taps


@dataclass(frozen=True)
class Reduce(Operation):
    """`kind` is max or mean. The axes stay, with a size of 1."""

    kind: str
    axes: tuple[int, ...]
    pool: Window | None = None  # the file's own window, if this mean stands for a pool

    @property
    def only_selects(self) -> bool:
        return self.kind == "max"

    def evaluate(self, *values: Floats) -> Any:
        return getattr(np, self.kind)(values[0], self.axes, keepdims=True)

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        if self.kind == "max":
            return reductions.largest(builder, sources[0], self.axes, result)
        return reductions.mean(builder, sources[0], self.axes, result, self.pool)


@dataclass(frozen=True)
class Pool(Operation):
    """`kind` is max or mean. A window leaves its padding out."""

    kind: str
    rows: Slide
    columns: Slide

    @property
    def only_selects(self) -> bool:
        return self.kind == "max"

    def keeps_scale(self, is_stated: bool) -> bool:
        return self.kind == "max" or not is_stated

    def simplest(self, source: Dimensions) -> Operation:
        """An average of the whole picture is better as a mean, which can take a finer scale."""
        rows, columns = self.rows, self.columns
        is_padded = any(slide.before or slide.after for slide in (rows, columns))
        if self.kind == "max" or is_padded or (rows.taps, columns.taps) != source[1:3]:
            return self
        return Reduce("mean", (1, 2), Window(*(s.tied_if_padded().span for s in (rows, columns))))

    def evaluate(self, *values: Floats) -> Any:
        def over(image: Floats, combine: Any, fill: float) -> Any:
            return reduce(combine, (tap[2] for tap in taps(image, self.rows, self.columns, fill)))

        if self.kind == "max":
            return over(values[0], np.maximum, -np.inf)[None]
        counts = over(np.ones_like(values[0][..., :1]), np.add, 0)
        return (over(values[0], np.add, 0) / counts)[None]

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        (source,) = sources
        if source.quantization == result.quantization:
            op = MaxPool if self.kind == "max" else AveragePool
            return layers.pool(builder, op, source, self.rows, self.columns, result)
        # A pool cannot change the scale, and doing so afterwards would magnify its rounding.
        # So each stretch of windows with one number of pixels is a depthwise convolution.
        _, height, width, channels = source.dimensions
        ones = np.ones((channels, self.rows.taps, self.columns.taps, 1))
        strips = []
        for rows, ys, down in _stretches(self.rows, height):
            parts = []
            for columns, xs, across in _stretches(self.columns, width):
                shares = np.full(channels, 1 / (down * across))
                depthwise = Conv(ones * shares[0], 0 * shares, shares, rows, columns)
                under = movement.take(builder, source, {1: ys, 2: xs}, f"{result.name}/part")
                parts.append(depthwise.lower(builder, [under], result))
            strips.append(movement.concatenate(builder, parts, 2, result))
        return movement.concatenate(builder, strips, 1, result)


def _stretches(slide: Slide, size: int) -> Iterator[tuple[Slide, range, int]]:
    """Groups neighbouring windows that cover equally many pixels, padding left out.

    For each group it gives the slide, the source's pixels under it, and that count.
    """

    def inside(index: int) -> int:
        return max(1, sum(0 <= position < size for position in slide.span.positions(index)))

    for count, run in groupby(range(slide.outputs(size)), inside):
        windows = [slide.span.positions(index) for index in run]
        first, stop = windows[0][0], windows[-1][-1] + 1
        own = slide.tied_if_padded()._replace(before=max(0, -first), after=max(0, stop - size))
        yield own, range(max(0, first), min(size, stop)), count


@dataclass(frozen=True)
class Softmax(Operation):
    """It works along the last axis."""

    beta: float = 1.0

    def evaluate(self, *values: Floats) -> Any:
        powers = np.exp(self.beta * (values[0] - values[0].max(axis=-1, keepdims=True)))
        return powers / powers.sum(axis=-1, keepdims=True)

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        return layers.softmax(
            builder, sources[0], self.beta, Result(result.name, layers.PROBABILITIES)
        )


@dataclass(frozen=True)
class UnitLength(Operation):
    """It works along the last axis."""

    def evaluate(self, *values: Floats) -> Any:
        return values[0] / np.linalg.norm(values[0], axis=-1, keepdims=True).clip(1e-6)

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        return layers.unit_length(builder, sources[0], Result(result.name, layers.UNIT_RANGE))


@dataclass(frozen=True)
class ArgMax(Operation):
    """It works along the last axis, which stays, with a size of 1."""

    smallest: bool = False

    def evaluate(self, *values: Floats) -> Any:
        return (-values[0] if self.smallest else values[0]).argmax(axis=-1, keepdims=True)

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        return reductions.arg_max(builder, sources[0], result.name, self.smallest)
