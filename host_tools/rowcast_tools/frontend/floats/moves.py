"""Operations that move, repeat or blend values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..int8 import layers, movement, upsampling
from ..int8.activations import clamp_to
from ..int8.builder import GraphBuilder, Value
from ..int8.layers import Result
from ..layouts import Dimensions, check_size, image_shape
from .steps import Floats, Operation, constant_of


class _Selection(Operation):
    only_selects = True


@dataclass(frozen=True)
class Reshape(_Selection):
    """One size may be -1."""

    dimensions: Dimensions

    def evaluate(self, *values: Floats) -> Any:
        return values[0].reshape(self.dimensions)

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        settled = np.broadcast_to(0, sources[0].dimensions).reshape(self.dimensions).shape
        return layers.reshape(builder, sources[0], settled)


@dataclass(frozen=True)
class Transpose(_Selection):
    order: tuple[int, ...]

    def evaluate(self, *values: Floats) -> Any:
        return values[0].transpose(self.order)

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        return movement.transpose(sources[0], self.order)


@dataclass(frozen=True)
class Rearrange(_Selection):
    """Any shuffle: `places` holds the source's flat index for each result, as int32."""

    dimensions: Dimensions
    places: bytes = field(repr=False)
    kind: str = "rearrange"

    @classmethod
    def of(cls, places: NDArray[np.integer], kind: str = "rearrange") -> Rearrange:
        return cls(places.shape, places.astype(np.int32).tobytes(), kind)

    def evaluate(self, *values: NDArray[Any]) -> Any:
        return values[0].ravel()[np.frombuffer(self.places, np.int32)].reshape(self.dimensions)

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        positions = self.evaluate(sources[0].positions())
        return builder.gather(result.name, sources[0], positions, self.kind)


@dataclass(frozen=True, eq=False)
class Take(_Selection):
    """Takes these indices along each axis: a slice, a mirrored border or a nearest resize."""

    indices: Sequence[NDArray[np.integer]]
    kind: str = "slice"

    def evaluate(self, *values: Floats) -> Any:
        check_size(tuple(map(len, self.indices)))
        return values[0][np.ix_(*self.indices)]

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        indices = dict(enumerate(self.indices))
        return movement.take(builder, sources[0], indices, result.name, self.kind)


@dataclass(frozen=True)
class Pad(Operation):
    amounts: tuple[tuple[int, int], ...]
    value: float = 0.0

    @property
    def only_selects(self) -> bool:
        return self.value == 0

    @property
    def _fill(self) -> float | None:
        """None for a value that stands for minus infinity, as before a maximum."""
        return self.value if self.value > -1e30 else None

    def evaluate(self, *values: Floats) -> Any:
        sizes = zip(values[0].shape, self.amounts, strict=True)
        check_size(tuple(size + sum(amounts) for size, amounts in sizes))
        fill = values[0].min() if self._fill is None else self._fill
        return np.pad(values[0], self.amounts, constant_values=fill)

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        source = layers.requantize(
            builder, sources[0], result._replace(name=f"{result.name}/inner")
        )
        fill = clamp_to(self.value, math.inf, result.quantization).lowest
        return movement.pad(builder, source, self.amounts, result.name, fill)

    def reach(self, sources: Sequence[Value]) -> Any:
        return np.append(super().reach(sources), self._fill or 0)


@dataclass(frozen=True)
class Concatenate(Operation):
    axis: int

    def evaluate(self, *values: Floats) -> Any:
        return np.concatenate(values, self.axis)

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        return movement.concatenate(builder, sources, self.axis, result)


@dataclass(frozen=True, eq=False)
class Literal(Operation):
    """A constant among a join's sources. It ignores its own source."""

    values: NDArray[Any]

    def evaluate(self, *values: Floats) -> Any:
        return self.values

    def reach(self, sources: Sequence[Value]) -> Any:
        return self.values

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        constant = constant_of(self.values, result.quantization)
        return movement.written_out(builder, constant, result.name)


@dataclass(frozen=True, eq=False)
class Interpolate(Operation):
    """Bilinear. Each result row and column has a position inside the source."""

    rows: NDArray[np.floating]
    columns: NDArray[np.floating]

    def keeps_scale(self, is_stated: bool) -> bool:
        return True

    def evaluate(self, *values: Floats) -> Any:
        check_size((len(self.rows), len(self.columns), image_shape(values[0].shape).channels))
        blended = values[0][0]
        for positions in (self.rows, self.columns):
            near, far = np.floor(positions).astype(int), np.ceil(positions).astype(int)
            share = (positions - near)[:, None, None]
            blended = (blended[near] * (1 - share) + blended[far] * share).swapaxes(0, 1)
        return blended[None]

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        return upsampling.resize_bilinear(builder, sources[0], self.rows, self.columns, result.name)


def resizing(dimensions: Dimensions, rows: Any, columns: Any) -> Operation:
    """Samples an image at these positions. One outside it takes the edge's value."""
    height, width, channels = image_shape(dimensions)
    rows, columns = np.clip(rows, 0, height - 1), np.clip(columns, 0, width - 1)
    if (rows % 1).any() or (columns % 1).any():
        return Interpolate(rows, columns)
    indices = (np.arange(1), rows.astype(int), columns.astype(int), np.arange(channels))
    return Take(indices, "resize nearest")


def mirrored(dimensions: Dimensions, amounts: Any, mode: Any) -> Take:
    """A border of the tensor's own values, in one of numpy.pad's modes."""
    pairs = list(zip(dimensions, amounts, strict=True))
    check_size(tuple(size + sum(each) for size, each in pairs))
    return Take([np.pad(np.arange(size), each, mode) for size, each in pairs], "pad")
