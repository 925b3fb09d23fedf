"""The graph that every importer produces: int8, height x width x channels, static shapes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import RowcastError
from .spans import Span as Span
from .spans import Window as Window

if TYPE_CHECKING:
    from .layer import Layer, Target

Int8Array = NDArray[np.int8]


class Shape(NamedTuple):
    height: int
    width: int
    channels: int

    @property
    def row_bytes(self) -> int:
        return self.width * self.channels

    @property
    def size(self) -> int:
        return self.height * self.row_bytes

    def __str__(self) -> str:
        return "x".join(map(str, self))


@dataclass(frozen=True)
class Tensor:
    """real value = scale * (int8 value - zero_point)"""

    shape: Shape
    scale: float = 1.0
    zero_point: int = 0


class Op(ABC):
    """One operation: what it reads, what it computes, and which kernel runs it."""

    # It reads the frame anywhere, given the first row's address. So the frame must be a buffer.
    reads_anywhere = False
    # It has work to do at the end of a frame, so it makes every row, even those that nothing reads.
    finishes_frame = False

    @property
    def label(self) -> str:
        return type(self).__name__.lower()

    def row_spans(self, sources: Sequence[Tensor], result: Tensor) -> tuple[Span, ...]:
        """The rows of each source that one result row reads."""
        return (Span(),) * len(sources)

    def units(self, sources: Sequence[Tensor], result: Tensor) -> int:
        """Its kernel's calls: one per row, or more if it accumulates its only row over several.

        `row_spans` counts in units.
        """
        return result.shape.height

    def macs(self, result: Tensor) -> int:
        return 0

    @abstractmethod
    def evaluate(
        self, values: Sequence[Int8Array], sources: Sequence[Tensor], result: Tensor
    ) -> Int8Array:
        """The whole result in numpy, exactly as the kernel must compute it."""

    @abstractmethod
    def lower(self, sources: Sequence[Tensor], result: Tensor, target: Target) -> Layer:
        """The kernel, parameters and packed weights that run this op."""


@dataclass(frozen=True)
class Node:
    name: str
    op: Op
    sources: tuple[int, ...]
    tensor: Tensor


class Axes(NamedTuple):
    """Which axis of a port is which, counting back from -1. None means that it has no such axis.

    The classes lie along the channels, except in a vector, where they lie along its one long axis.
    """

    rows: int | None
    columns: int | None
    channels: int | None
    classes: int | None


CHANNELS_LAST_AXES = Axes(-3, -2, -1, -1)
CHANNELS_FIRST_AXES = Axes(-2, -1, -3, -3)


@dataclass(frozen=True)
class Port:
    """An input or output as the original model has it.

    `node` holds its int8 values in the same order, or with `is_map`, in `map_order`.
    `dtype` is int8, uint8 (the int8 value plus 128) or float32 (the real value).
    """

    name: str
    node: int
    shape: tuple[int, ...]
    dtype: str
    axes: Axes = CHANNELS_LAST_AXES
    is_map: bool = False

    def size(self, axis: int | None) -> int:
        return 1 if axis is None or -axis > len(self.shape) else self.shape[axis]

    def step(self, axis: int | None) -> int:
        """The distance in values from one place on the axis to the next."""
        return 1 if axis in (None, -1) else math.prod(self.shape[axis:][1:])

    @property
    def map_shape(self) -> Shape | None:
        """None if its values are not laid out by the rows or the columns of a map."""
        if self.axes.rows is None and self.axes.columns is None:
            return None
        height, width = self.size(self.axes.rows), self.size(self.axes.columns)
        return Shape(height, width, math.prod(self.shape) // (height * width))

    @property
    def map_order(self) -> list[int]:
        """Its axes as a map has them: rows, columns, then the rest as channels."""
        every = range(-len(self.shape), 0)
        sides = [axis for axis in self.axes[:2] if axis is not None and axis in every]
        return [*sides, *(axis for axis in every if axis not in sides)]

    @property
    def is_channels_last(self) -> bool:
        long = [axis for axis in self.map_order if self.shape[axis] > 1]
        return long == sorted(long)

    def ordered(self, values: NDArray[Any]) -> NDArray[Any]:
        """Its node's values in the port's own order."""
        if not self.is_map:
            return values
        order = self.map_order
        return values.reshape([self.shape[axis] for axis in order]).transpose(np.argsort(order))


@dataclass(frozen=True)
class Graph:
    """Nodes in execution order. Node 0 is the frame's bytes; node 1 makes them int8 values."""

    nodes: tuple[Node, ...]
    input: Port
    outputs: tuple[Port, ...]

    def source_tensors(self, node: Node) -> list[Tensor]:
        return [self.nodes[source].tensor for source in node.sources]

    @property
    def macs(self) -> int:
        return sum(node.op.macs(node.tensor) for node in self.nodes)

    def pruned(self) -> Graph:
        """Without the nodes that no output needs."""
        live = {self.input.node, *(port.node for port in self.outputs)}
        for index in reversed(range(len(self.nodes))):
            if index in live:
                live.update(self.nodes[index].sources)
        places = {old: new for new, old in enumerate(sorted(live))}
        nodes = (self.nodes[old] for old in places)
        return Graph(
            tuple(replace(node, sources=tuple(places[s] for s in node.sources)) for node in nodes),
            replace(self.input, node=places[self.input.node]),
            tuple(replace(port, node=places[port.node]) for port in self.outputs),
        )

    def lower(self, target: Target) -> list[Layer]:
        layers = []
        for node in self.nodes:
            try:
                layers.append(node.op.lower(self.source_tensors(node), node.tensor, target))
            except RowcastError as error:
                raise RowcastError(f"Layer {node.name!r} cannot run: {error}") from None
        return layers

    def evaluate(self, frame: bytes) -> list[Int8Array]:
        """Every node's values for one frame."""
        values = [from_stored(frame).reshape(self.nodes[0].tensor.shape)]
        for node in self.nodes[1:]:
            inputs = [values[source] for source in node.sources]
            values.append(node.op.evaluate(inputs, self.source_tensors(node), node.tensor))
        return values


# Viper loads bytes unsigned, so the board stores every int8 value plus 128.
STORED_OFFSET = 128


def to_stored(values: NDArray[np.integer]) -> bytes:
    return (values.astype(np.int16) + STORED_OFFSET).astype(np.uint8).tobytes()


def from_stored(data: bytes) -> Int8Array:
    return (np.frombuffer(data, np.uint8) ^ np.uint8(STORED_OFFSET)).view(np.int8)
