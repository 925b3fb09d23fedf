"""Operations that remember values from one run to the next."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...ir.ops.state import History, Recall, Remember
from ...ir.tensors import Shape
from ..int8 import layers
from ..int8.builder import INPUT_NODE, GraphBuilder, Value
from ..int8.layers import Result
from ..layouts import Dimensions, natural_shape
from ..problems import Problem
from .steps import Floats, Network, Operation


@dataclass(eq=False)
class Memory:
    """The real values that a network holds between runs. Only `advance` and `reset` change them."""

    initial: Floats
    held: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.held = self.initial


@dataclass(frozen=True, eq=False)
class Remembering(Operation):
    """`evaluate` only reads the memory, so one run may be evaluated any number of times."""

    memory: Memory

    def is_left_over(self, result: Dimensions) -> bool:
        """This means what it does for an int8 op's `State`."""
        return False

    @abstractmethod
    def kept(self, result: Floats, *values: Floats) -> Floats:
        """What the memory holds after a run with this result and these sources."""


def is_streaming(network: Network) -> bool:
    """Whether each run should go on from the one before it."""
    return any(
        isinstance(step.operation, Remembering) and not step.operation.is_left_over(step.dimensions)
        for step in network.steps
    )


def reset(network: Network) -> None:
    for step in network.steps:
        if isinstance(step.operation, Remembering):
            step.operation.memory.held = step.operation.memory.initial


def advance(network: Network, tensor: Any) -> None:
    """Ends the run on this input, so that the next evaluation is of the run after it."""
    values = network.evaluate(tensor)
    for step in network.steps:
        if isinstance(step.operation, Remembering):
            sources = (values[source] for source in step.sources)
            step.operation.memory.held = step.operation.kept(values[step], *sources)


@dataclass(frozen=True, eq=False)
class Latest(Remembering):
    """The memory's steps along an axis, followed by the source's. Every earlier axis has size 1."""

    axis: int

    @property
    def only_selects(self) -> bool:
        return not self.memory.initial.any()

    def keeps_scale(self, is_stated: bool) -> bool:
        return True

    def evaluate(self, *values: Floats) -> Any:
        return np.concatenate([self.memory.held, values[0]], self.axis)

    def kept(self, result: Floats, *values: Floats) -> Floats:
        return result.take(
            np.arange(values[0].shape[self.axis], result.shape[self.axis]), self.axis
        )

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        (source,), initial = sources, self.memory.initial
        # The first run writes over the ring's oldest rows, so nothing reads their initial values.
        reals = np.concatenate([np.zeros(source.dimensions, np.float32), initial], self.axis)
        row = ring_row(initial.shape, source.dimensions, self.axis)
        new, shape = (row._replace(height=size // row.size) for size in (source.size, reals.size))
        op = History(source.quantization.quantize(reals).reshape(shape))
        held = builder.held_as(source, new)
        return builder.add(result.name, op, [held], shape, source.quantization, reals.shape)


def ring_row(old: Dimensions, new: Dimensions, axis: int) -> Shape:
    """The shape of one row of a ring, such that both the old and the new steps fill whole rows."""
    if axis == len(new) - 1:
        return Shape(1, 1, math.gcd(old[axis], new[axis]))
    return Shape(1, math.prod(new[axis + 1 : -1]), new[-1])


@dataclass(frozen=True, eq=False)
class Recalled(Remembering):
    """A variable's values at the start of a run. Its source is the input, which it ignores."""

    @property
    def is_steep(self) -> bool:
        return True  # Only samples can tell its range.

    def evaluate(self, *values: Floats) -> Any:
        return self.memory.held

    def kept(self, result: Floats, *values: Floats) -> Floats:
        return self.memory.held

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        initial, quantization = self.memory.initial, result.quantization
        shape = natural_shape(initial.shape)
        anchor = Value(INPUT_NODE, (), quantization)
        name = f"variable {id(self.memory)}"
        op = Recall(name, quantization.quantize(initial).reshape(shape))
        return builder.add(result.name, op, [anchor], shape, quantization, initial.shape)


@dataclass(frozen=True, eq=False)
class Remembered(Remembering):
    """Keeps its first source for the next run. Its second is the `Recalled` of the same memory."""

    feeds_back = True

    def evaluate(self, *values: Floats) -> Any:
        return values[0]

    def kept(self, result: Floats, *values: Floats) -> Floats:
        return result

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        value, recalled = sources
        node, quantization = builder.node_of(recalled), recalled.quantization
        if not isinstance(node.op, Recall):
            raise Problem("A variable is assigned, but reading it has failed")
        value = layers.requantize(builder, value, Result(f"{result.name}/rescaled", quantization))
        held = replace(builder.held_as(value, node.tensor.shape), quantization=quantization)
        op, shape = Remember(node.op.name, node.op.initial), node.tensor.shape
        return builder.add(result.name, op, [held, recalled], shape, quantization, value.dimensions)
