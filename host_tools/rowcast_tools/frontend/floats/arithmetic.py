"""Operations that work value by value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..functions import BINARY, STEEP, leaky_relu
from ..int8 import arithmetic, layers
from ..int8.builder import GraphBuilder, Quantization, Value
from ..int8.layers import Result, Slide
from ..int8.tables import Chain, add_chain, not_one_tensor
from ..int8.values import levels_of, quantization_for
from ..layouts import broadcast, natural_shape
from ..problems import Problem
from .steps import Floats, Identity, Operation, PerValue, Sketch, Step, constant_of
from .weighted import Conv, Reals


@dataclass(frozen=True)
class Map(PerValue):
    """`function` takes a value of each source. All sources must derive from one tensor."""

    function: Callable[..., Any]
    kind: str = ""

    @property
    def is_steep(self) -> bool:
        return self.kind.lower() in STEEP

    def evaluate(self, *values: Floats) -> Any:
        return self.function(*values)

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        if len(sources) > 1:
            raise not_one_tensor(self.kind)
        return super().lower(builder, sources, result)


def mapped(
    sketch: Sketch,
    name: str,
    kind: str,
    function: Callable[..., Any],
    operands: Sequence[Step | Reals],
) -> Step:
    """Adds a step that applies `function` value by value. A constant must be a single number."""
    if any(not isinstance(each, Step) and each.size > 1 for each in operands):
        raise not_one_tensor(kind)

    def applied(*values: Floats) -> Any:
        computed = iter(values)
        return function(
            *(next(computed) if isinstance(each, Step) else each.item() for each in operands)
        )

    return sketch.add(
        name, Map(applied, kind), *(each for each in operands if isinstance(each, Step))
    )


@dataclass(frozen=True, eq=False)
class Affine(PerValue):
    """`scale` and `offset` are single numbers, or have one for each place on the last axis."""

    scale: Reals
    offset: Reals

    @property
    def is_per_value(self) -> bool:
        return self.scale.size == self.offset.size == 1

    def then(self, scale: Reals, offset: Reals) -> Affine:
        return Affine(self.scale * scale, self.offset * scale + offset)

    def evaluate(self, *values: Floats) -> Any:
        return values[0] * self.scale.astype(np.float32) + self.offset.astype(np.float32)

    def reach(self, sources: Sequence[Value]) -> Any:
        return self.evaluate(levels_of(sources[0].quantization)[:, None])

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        if self.is_per_value:
            return super().lower(builder, sources, result)
        # A depthwise layer of one tap scales each channel, and rounds only once.
        (source,), (scale, offset) = sources, np.broadcast_arrays(self.scale, self.offset)
        image = layers.reshape(builder, source, (1, *natural_shape(source.dimensions)))
        if abs(scale).max() * source.quantization.scale > 127 * result.quantization.scale:
            # That layer's bias would be coarser than the result's steps, so a table is used.
            table = result.clamp.apply(
                constant_of(self.reach(sources).T, result.quantization).values
            )
            chain = Chain(builder.held_as(source, natural_shape(source.dimensions)), table)
            return add_chain(builder, chain, result.name, result.quantization)
        depthwise = Conv(scale.reshape(-1, 1, 1, 1), offset, None, Slide(1), Slide(1))
        return layers.reshape(builder, depthwise.lower(builder, [image], result), source.dimensions)


@dataclass(frozen=True)
class Binary(Operation):
    """`kind` is a key of BINARY. The sources broadcast."""

    kind: str

    clamps = True
    is_per_value = True

    @property
    def is_steep(self) -> bool:
        return self.kind in STEEP

    def evaluate(self, *values: Floats) -> Any:
        return BINARY[self.kind](*values)

    def reach(self, sources: Sequence[Value]) -> Any:
        first, second = (levels_of(source.quantization) for source in sources)
        return self.evaluate(first[:, None], second)

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        return arithmetic.binary(builder, self.kind, sources[0], sources[1], result)


@dataclass(frozen=True, eq=False)
class WithConstant(Operation):
    """Like Binary, with a constant for the second operand. `kind` may also be prelu."""

    kind: str
    constant: Reals
    quantization: Quantization | None = None

    clamps = True

    def evaluate(self, *values: Floats) -> Any:
        return (leaky_relu if self.kind == "prelu" else BINARY[self.kind])(values[0], self.constant)

    def reach(self, sources: Sequence[Value]) -> Any:
        ends = np.array([[self.constant.min()], [self.constant.max()]])
        return WithConstant(self.kind, ends).evaluate(levels_of(sources[0].quantization))

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        own = self.quantization or quantization_for(self.constant.min(), self.constant.max())
        constant = constant_of(self.constant, own)
        return arithmetic.binary(builder, self.kind, sources[0], constant, result)


def with_constant(
    sketch: Sketch,
    name: str,
    kind: str,
    source: Step,
    constant: Reals,
    is_first: bool = False,
    quantization: Quantization | None = None,
) -> Step:
    """Adds the cheapest step for `source` and a constant. `is_first` is for such as 1 - x."""
    add = partial(sketch.add, name)
    broadcast(constant.shape, source.dimensions)
    if constant.size == 1 and kind in ("maximum", "minimum"):
        bounds = (constant.item(), np.inf) if kind == "maximum" else (-np.inf, constant.item())
        return add(Identity(), source, bounds=bounds)
    if constant.size == 1 and kind == "prelu":
        return add(Map(partial(leaky_relu, alpha=constant.item())), source)
    if is_first and kind in ("sub", "div"):
        inverse = (
            Affine(-np.ones(()), np.zeros(()))
            if kind == "sub"
            else Map(np.reciprocal, "reciprocal")
        )
        source, kind = add(inverse, source), "add" if kind == "sub" else "mul"
    if kind == "div":
        with np.errstate(divide="ignore"):
            kind, constant, quantization = "mul", 1 / constant, None
    if not np.isfinite(constant).all():
        raise Problem("A constant is infinite or not a number")
    is_per_channel = (constant.size,) == constant.shape[-1:] == source.dimensions[-1:]
    if kind in ("add", "sub", "mul") and (constant.size == 1 or is_per_channel):
        flat = constant.reshape(-1 if constant.size > 1 else ()) * (-1 if kind == "sub" else 1)
        scale, offset = (flat, np.zeros(())) if kind == "mul" else (np.ones(()), flat)
        return add(Affine(np.asarray(scale), np.asarray(offset)), source)
    return add(WithConstant(kind, constant, quantization), source)
