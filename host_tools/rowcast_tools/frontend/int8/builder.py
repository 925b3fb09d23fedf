"""Collects a graph's nodes. Reshapes, transposes and padding wait until a reader needs them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...ir.axes import axes_of
from ...ir.graph import CHANNELS_FIRST_AXES, Graph, Node, Port
from ...ir.inputs import InputPlace
from ...ir.op import Op
from ...ir.ops.elementwise import Frame, Lookup, Planes, QuantizeFloats, Reshape
from ...ir.ops.features import QuantizeFeatures
from ...ir.ops.movement import Gather, Join
from ...ir.tensors import Int64Array, Shape, Tensor
from ..layouts import CHANNELS_FIRST, Dimensions, image_shape, natural_shape, shape_near
from ..problems import Problem
from .values import Border, Constant, Quantization, Value

__all__ = ["Border", "Constant", "GraphBuilder", "Quantization", "Value"]

FRAME_NODE = 0
INPUT_NODE = 1


class GraphBuilder:
    """Start from `frame`, call `convert_frame` once, add nodes, then `finish`.

    Set `channels_first` for an input of 1 x channels x height x width. Its node then holds
    pixels, and transposing its value to channels-last costs nothing.
    """

    def __init__(
        self,
        name: str,
        dimensions: Dimensions,
        dtype: str,
        quantization: Quantization,
        channels_first: bool = False,
        places: tuple[InputPlace, ...] = (),
    ) -> None:
        self.frame = Value(FRAME_NODE, dimensions, quantization, dtype)
        self._input = Port(name, INPUT_NODE, dimensions, dtype, places=places)
        self.places = places
        self._nodes: list[Node] = []
        self._names: set[str] = set()
        self._copies: dict[tuple[object, ...], Value] = {}
        self._channels_first = channels_first
        self._input_shape_is_fixed = channels_first or bool(places)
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
        """Adds a node. Pass its sources through `held` or `held_as` first."""
        unique, copies = name, 1
        while unique in self._names:
            copies += 1
            unique = f"{name}#{copies}"
        self._names.add(unique)
        indices = tuple(source.node for source in sources)
        self._input_shape_is_fixed |= INPUT_NODE in indices
        self._nodes.append(Node(unique, op, indices, Tensor(shape, *quantization)))
        seen_as = (1, *shape) if dimensions is None else dimensions
        return Value(len(self._nodes) - 1, seen_as, quantization)

    def convert_frame(
        self,
        name: str,
        op: Lookup | QuantizeFloats | QuantizeFeatures,
        frame: Value,
        quantization: Quantization,
    ) -> Value:
        """Adds the one node that reads the caller's bytes."""
        if any(FRAME_NODE in node.sources for node in self._nodes):
            raise Problem(
                "The input is quantised more than once", "Export the model with an int8 input."
            )
        # Each feature has its own channel, so no reader may give the input another shape.
        self._input_shape_is_fixed |= isinstance(op, QuantizeFeatures)
        if not self._channels_first or isinstance(op, QuantizeFeatures):
            shape = natural_shape(self.frame.dimensions)
            return replace(
                self.add(name, op, [frame], shape, quantization, frame.dimensions),
                order=frame.order,
            )
        channels, height, width = image_shape(self.frame.dimensions)
        self._set_shape(FRAME_NODE, self._frame_shape(Shape(channels * height, width, 1)))
        shape = Shape(height, width, channels)
        pixels = self.add(name, Planes(op) if channels > 1 else op, [frame], shape, quantization)
        return pixels.transposed(CHANNELS_FIRST).transposed(frame.axes)

    def node_of(self, value: Value) -> Node:
        return self._nodes[value.node]

    def name_of(self, value: Value) -> str:
        return self.node_of(value).name

    def shape_of(self, value: Value) -> Shape:
        return self.node_of(value).tensor.shape

    def source_of(self, value: Value) -> Value:
        """The first source of the value's node."""
        node = self.node_of(value).sources[0]
        tensor = self._nodes[node].tensor
        return Value(node, (1, *tensor.shape), Quantization(tensor.scale, tensor.zero_point))

    def held(self, value: Value, wanted: Shape | None = None) -> Value:
        """Writes any border and transposition into a node, of the `wanted` shape if possible."""
        if value.order:
            name = f"{self.name_of(value)}/transposed"
            key = (value.node, value.dimensions, value.order, value.border)
            if key not in self._copies:
                self._copies[key] = self.gather(name, value, value.positions(), "transpose", wanted)
            return replace(value, node=self._copies[key].node, border=None, order=())
        if value.border is None:
            return value
        top, left, inside = value.border
        op = Join(((top, left, 0),), value.quantization.zero_point)
        source = self.held_as(replace(value, border=None), inside)
        return self._copy(source, "padded", op, image_shape(value.dimensions))

    def held_as(self, value: Value, shape: Shape) -> Value:
        """Like `held`, but the node has exactly this shape."""
        value = self.held(value, shape)
        if self.shape_of(value) == shape:
            return value
        if value.node == INPUT_NODE and not self._input_shape_is_fixed:
            # A frame is only bytes, so its first reader may choose the shape.
            self._set_shape(FRAME_NODE, self._frame_shape(shape))
            self._set_shape(INPUT_NODE, shape)
            return value
        if isinstance(self.node_of(value).op, Gather):
            name = f"{self.name_of(value)}/reshaped"
            if regathered := self._regathered(name, value, np.arange(shape.size), [shape]):
                return replace(value, node=regathered.node)
        return self._copy(value, "reshaped", Reshape(), shape)

    def gather(
        self, name: str, value: Value, positions: Int64Array, kind: str, wanted: Shape | None = None
    ) -> Value:
        """Makes a tensor of the values at `positions`, which are taken from `value.positions()`."""
        source, dimensions = self.held(value.untransposed), tuple(positions.shape)
        if np.array_equal(positions.ravel(), np.arange(source.size)):
            return replace(source, dimensions=dimensions)
        natural = natural_shape(dimensions)
        near = shape_near(dimensions, self.shape_of(source).height)
        shapes = list(dict.fromkeys([wanted or near, near, natural]))
        one_row = Shape(1, natural.height * natural.width, natural.channels)

        def attempts() -> Iterator[Value | None]:
            yield self._regathered(name, source, positions, shapes)
            yield self._gathered(name, source, positions, shapes, kind)
            reshaped = self.held_as(source, natural_shape(source.dimensions))
            yield self._gathered(name, reshaped, positions, [*shapes, one_row], kind)

        return replace(source, node=next(filter(None, attempts())).node, dimensions=dimensions)

    def _regathered(
        self, name: str, value: Value, positions: Int64Array, shapes: Sequence[Shape]
    ) -> Value | None:
        """Merges this gather with the one that made the value, if their rows allow it."""
        earlier = self.node_of(value).op
        if not isinstance(earlier, Gather):
            return None
        source = replace(self.source_of(value), quantization=value.quantization)
        combined = earlier.positions(self.shape_of(source))[positions]
        return self._gathered(name, source, combined, shapes, earlier.kind)

    def _gathered(
        self, name: str, source: Value, positions: Int64Array, shapes: Sequence[Shape], kind: str
    ) -> Value | None:
        for shape in shapes:
            if op := Gather.of(positions.reshape(shape), self.shape_of(source), kind):
                return self.add(name, op, [source], shape, source.quantization)
        return None

    def reinterpreted(self, value: Value, quantization: Quantization) -> Value:
        """Gives the same int8 values another scale or zero point."""
        if value.quantization == quantization:
            return value
        value = replace(self.held(value), quantization=quantization)
        return self._copy(value, "rescaled", Reshape(), self.shape_of(value))

    def finish(self, outputs: Sequence[tuple[str, Value]]) -> Graph:
        """Returns the graph, without the nodes that no output needs."""
        held = [self.held(value) for _, value in outputs]
        if any(value.node == FRAME_NODE for value in held):
            raise Problem("An output is the unquantised input itself", "Remove that output.")

        def with_axes(port: Port) -> Port:
            axes = axes_of(self._nodes, port.node, INPUT_NODE, port.shape, self._channels_first)
            return replace(port, axes=axes)

        ports = (
            with_axes(Port(name, value.node, value.dimensions, value.dtype))
            for (name, _), value in zip(outputs, held, strict=True)
        )
        planar = replace(self._input, axes=CHANNELS_FIRST_AXES)
        entry = planar if self._channels_first else with_axes(self._input)
        return Graph(tuple(self._nodes), entry, tuple(ports)).pruned()

    def _copy(self, value: Value, suffix: str, op: Reshape | Join, shape: Shape) -> Value:
        """Adds a node that only moves values. Readers that need the same one share it."""
        key = (value.node, op, shape, value.quantization)
        if key not in self._copies:
            name = f"{self.name_of(value)}/{suffix}"
            self._copies[key] = self.add(name, op, [value], shape, value.quantization)
        return replace(value, node=self._copies[key].node)

    def _frame_shape(self, shape: Shape) -> Shape:
        return shape._replace(channels=shape.channels * np.dtype(self._input.dtype).itemsize)

    def _set_shape(self, index: int, shape: Shape) -> None:
        node = self._nodes[index]
        self._nodes[index] = replace(node, tensor=replace(node.tensor, shape=shape))
