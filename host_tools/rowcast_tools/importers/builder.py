"""Collects a `Graph`'s nodes for any model format, and defers reshapes and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..graph import Graph, Node, Op, Port, Shape, Span, Tensor, Window
from ..ops import Frame, MaxPool, Reshape
from .layouts import Dimensions, image_shape, natural_shape
from .problems import Problem

FRAME_NODE = 0
INPUT_NODE = 1


class Quantization(NamedTuple):
    scale: float = 1.0
    zero_point: int = 0


class Border(NamedTuple):
    """Real zeros around a node's values, which no node holds yet."""

    top: int
    left: int
    inside: Shape


@dataclass(frozen=True)
class Value:
    """A tensor as the model sees it. `node` holds its values in order, under any shape.

    A uint8 or float32 value is held as int8, as `Port` describes.
    """

    node: int
    dimensions: Dimensions
    quantization: Quantization
    dtype: str = "int8"
    border: Border | None = None

    @property
    def size(self) -> int:
        return math.prod(self.dimensions)


class GraphBuilder:
    """Start from `frame`, call `convert_frame` once, add nodes, then `finish`."""

    def __init__(
        self, name: str, dimensions: Dimensions, dtype: str, quantization: Quantization
    ) -> None:
        self.frame = Value(FRAME_NODE, dimensions, quantization, dtype)
        self._input = Port(name, INPUT_NODE, dimensions, dtype)
        self._nodes: list[Node] = []
        self._names: set[str] = set()
        self._copies: dict[tuple[object, ...], Value] = {}
        self._input_is_read = False
        self.add("frame", Frame(), [], self._frame_shape(natural_shape(dimensions)), Quantization())

    def add(
        self,
        name: str,
        op: Op,
        sources: Sequence[Value],
        shape: Shape,
        quantization: Quantization,
        dimensions: Dimensions | None = None,
    ) -> Value:
        """A new node. Its sources come from `held` or `held_as`."""
        unique, copies = name, 1
        while unique in self._names:
            copies += 1
            unique = f"{name}#{copies}"
        self._names.add(unique)
        indices = tuple(source.node for source in sources)
        self._input_is_read |= INPUT_NODE in indices
        self._nodes.append(Node(unique, op, indices, Tensor(shape, *quantization)))
        seen_as = (1, *shape) if dimensions is None else dimensions
        return Value(len(self._nodes) - 1, seen_as, quantization)

    def convert_frame(self, name: str, op: Op, frame: Value, quantization: Quantization) -> Value:
        """Adds the one node that reads the caller's bytes."""
        if any(FRAME_NODE in node.sources for node in self._nodes):
            raise Problem(
                "The input is quantised more than once", "Export the model with an int8 input."
            )
        shape = natural_shape(self.frame.dimensions)
        return self.add(name, op, [frame], shape, quantization, frame.dimensions)

    def name_of(self, value: Value) -> str:
        return self._nodes[value.node].name

    def shape_of(self, value: Value) -> Shape:
        return self._nodes[value.node].tensor.shape

    def held(self, value: Value) -> Value:
        """The value with any border written out, for a reader that cannot fold it in."""
        if value.border is None:
            return value
        top, left, inside = value.border
        window = Window(Span(padding=top), Span(padding=left))
        op = MaxPool(window, fill=value.quantization.zero_point)
        source = self.held_as(replace(value, border=None), inside)
        return self._copy(source, "padded", op, image_shape(value.dimensions), (top, left))

    def held_as(self, value: Value, shape: Shape) -> Value:
        """The value in a node of exactly this shape."""
        value = self.held(value)
        if self.shape_of(value) == shape:
            return value
        if value.node == INPUT_NODE and not self._input_is_read:
            # A frame is only bytes, so its first reader may choose the shape.
            self._set_shape(FRAME_NODE, self._frame_shape(shape))
            self._set_shape(INPUT_NODE, shape)
            return value
        return self._copy(value, "reshaped", Reshape(), shape)

    def reinterpreted(self, value: Value, quantization: Quantization) -> Value:
        """The same int8 values under another scale or zero point."""
        if value.quantization == quantization:
            return value
        value = replace(self.held(value), quantization=quantization)
        return self._copy(value, "rescaled", Reshape(), self.shape_of(value))

    def finish(self, outputs: Sequence[tuple[str, Value]]) -> Graph:
        """The graph of the nodes that the outputs need."""
        held = [self.held(value) for _, value in outputs]
        live = {value.node for value in held}
        if FRAME_NODE in live:
            raise Problem("An output is the unquantised input itself", "Remove that output.")
        for index in reversed(range(len(self._nodes))):
            if index in live:
                live.update(self._nodes[index].sources)
        places = {old: new for new, old in enumerate(sorted(live))}
        nodes = (self._nodes[old] for old in places)
        return Graph(
            tuple(replace(node, sources=tuple(places[s] for s in node.sources)) for node in nodes),
            self._input,
            tuple(
                Port(name, places[value.node], value.dimensions, value.dtype)
                for (name, _), value in zip(outputs, held, strict=True)
            ),
        )

    def _copy(
        self, value: Value, suffix: str, op: Op, shape: Shape, offset: tuple[int, int] = (0, 0)
    ) -> Value:
        """A node that only moves values. Readers that need the same one share it."""
        key = (value.node, suffix, shape, offset, value.quantization)
        if key not in self._copies:
            name = f"{self.name_of(value)}/{suffix}"
            self._copies[key] = self.add(name, op, [value], shape, value.quantization)
        return replace(value, node=self._copies[key].node)

    def _frame_shape(self, shape: Shape) -> Shape:
        return shape._replace(channels=shape.channels * np.dtype(self._input.dtype).itemsize)

    def _set_shape(self, index: int, shape: Shape) -> None:
        node = self._nodes[index]
        self._nodes[index] = replace(node, tensor=replace(node.tensor, shape=shape))
