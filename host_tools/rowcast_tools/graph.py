"""The graph that every importer produces: int8, height x width x channels, static shapes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import RowcastError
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
    roams = False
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


@dataclass(frozen=True)
class Port:
    """An input or output as the original model has it.

    `node` holds its int8 values in the same order. `dtype` is int8, uint8 (the int8 value
    plus 128) or float32 (the real value).
    """

    name: str
    node: int
    shape: tuple[int, ...]
    dtype: str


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
