"""The graph that every importer produces: int8, height x width x channels, static shapes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import RowcastError
from .inputs import InputPlace
from .layer import Layer, Target
from .op import Op
from .spans import Span, Window
from .state import State, StatefulOp, StateKey, States
from .tensors import Int8Array, Shape, Tensor, from_stored


@dataclass(frozen=True)
class Node:
    name: str
    op: Op
    sources: tuple[int, ...]
    tensor: Tensor
    # Users know it by this number. Its tiles and crops keep it, though their indices differ.
    number: int = 0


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

    `node` holds its int8 values in the same order, or in `map_order` if `is_map` is set.
    `dtype` is int8, uint8 (the int8 value plus 128) or float32 (the real value).
    """

    name: str
    node: int
    shape: tuple[int, ...]
    dtype: str
    axes: Axes = CHANNELS_LAST_AXES
    is_map: bool = False
    places: tuple[InputPlace, ...] = ()  # if it is a frame of bytes that holds several inputs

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
    """Nodes in execution order. A node without sources is filled by the caller, not computed."""

    nodes: tuple[Node, ...]
    input: Port
    outputs: tuple[Port, ...]

    @property
    def frame(self) -> int:
        """The node that the caller's bytes fill. The nodes up to the input's make int8 of them."""
        node = self.input.node
        while sources := self.nodes[node].sources:
            node = sources[0]
        return node

    @property
    def frame_shape(self) -> Shape:
        """The frame as rows of bytes. Its `size` is the most that the caller sends."""
        return self.nodes[self.frame].tensor.shape

    def windows(self, node: Node) -> tuple[Window, ...] | None:
        return node.op.windows(self.source_tensors(node), node.tensor)

    def row_spans(self, node: Node) -> tuple[Span, ...]:
        return node.op.row_spans(self.source_tensors(node), node.tensor)

    def units(self, node: Node) -> int:
        return node.op.units(self.source_tensors(node), node.tensor)

    def source_tensors(self, node: Node) -> list[Tensor]:
        return [self.nodes[source].tensor for source in node.sources]

    @property
    def macs(self) -> int:
        return sum(node.op.macs(node.tensor) for node in self.nodes)

    @cached_property
    def states(self) -> dict[int, tuple[StateKey, State]]:
        """The state of each node that has one, with the key under which `evaluate` finds it."""
        found = {
            index: node.op.state(self.source_tensors(node), node.tensor)
            for index, node in enumerate(self.nodes)
            if isinstance(node.op, StatefulOp)
        }
        return {index: (state.shared_name or index, state) for index, state in found.items()}

    @property
    def has_state(self) -> bool:
        return not all(state.is_hint for _, state in self.states.values())

    @property
    def takes_sequences(self) -> bool:
        """Whether all its state is only left over from the run before, and wants a reset."""
        kept = [state for _, state in self.states.values() if not state.is_hint]
        return bool(kept) and all(state.is_left_over for state in kept)

    def initial_states(self) -> States:
        return {key: state.fresh() for key, state in self.states.values()}

    @property
    def feedback(self) -> list[int]:
        """The nodes that need no reader, since the next run uses their values."""
        return [index for index, node in enumerate(self.nodes) if node.op.feeds_back]

    def after(self, front: Sequence[Node]) -> Graph:
        """The graph with these nodes in place of those that make its input."""
        shift = len(front) - 1 - self.input.node
        rest = (
            replace(node, sources=tuple(source + shift for source in node.sources))
            for node in self.nodes[self.input.node + 1 :]
        )
        ports = [replace(port, node=port.node + shift) for port in (self.input, *self.outputs)]
        return replace(self, nodes=(*front, *rest), input=ports[0], outputs=tuple(ports[1:]))

    def pruned(self) -> Graph:
        """The graph without the nodes that no output needs, in this run or a later one."""
        live: set[int] = set()
        wanted = {self.input.node, *(port.node for port in self.outputs)}
        while wanted:
            live |= wanted
            for index in reversed(range(len(self.nodes))):
                if index in live:
                    live.update(self.nodes[index].sources)
            wanted = {n for n in self.feedback if self.nodes[n].sources[-1] in live} - live
        return self.only(live)

    def only(self, kept: Iterable[int]) -> Graph:
        """The graph of just these nodes, which must read no others."""
        places = {old: new for new, old in enumerate(sorted(kept))}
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

    def evaluate(self, frame: bytes, states: States | None = None) -> list[Int8Array]:
        """Every node's values for one frame. It advances `states`, or else makes the first run."""
        values: list[Int8Array] = []
        for index, node in enumerate(self.nodes):
            inputs = [values[source] for source in node.sources] or [from_stored(frame)]
            operands = inputs, self.source_tensors(node), node.tensor
            if states and isinstance(node.op, StatefulOp):
                values.append(node.op.advance(*operands, states[self.states[index][0]]))
            else:
                values.append(node.op.evaluate(*operands))
        return values
