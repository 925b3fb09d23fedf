"""Ops that keep plain int8 values from one run to the next."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rowcast import layout
from rowcast.kernels.state import APPENDED_ROWS, RING_ROWS

from ..layer import Layer, Target, padded
from ..spans import Span
from ..state import State, StateBytes, StatefulOp
from ..tensors import Arrays, Int8Array, Tensor, Tensors, from_stored, to_stored


@dataclass(frozen=True, eq=False)
class History(StatefulOp):
    """The latest rows of its source, oldest first. `initial` stands for those before the first.

    Its state is a ring of the rows, and then a word with the oldest one's slot. A run writes only
    the new rows, and readers use the ring where it lies.
    """

    initial: Int8Array
    lies_in_state = True

    def state(self, sources: Tensors, result: Tensor) -> State:
        return State(padded(to_stored(self.initial)) + bytes(4))

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (Span(sources[0].shape.height, stride=0),)

    def units(self, sources: Tensors, result: Tensor) -> int:
        return 1

    def advance(
        self, values: Arrays, sources: Tensors, result: Tensor, state: StateBytes
    ) -> Int8Array:
        shape, oldest = result.shape, state[-4:].view("<i4")
        ring = state[: shape.size].reshape(shape.height, -1)
        for row in values[0]:
            ring[oldest[0]] = np.frombuffer(to_stored(row), np.uint8)
            oldest[0] = (oldest[0] + 1) % shape.height
        return from_stored(np.roll(ring, -oldest[0], axis=0).tobytes()).reshape(shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        parameters = {
            layout.NODE_ROWS: 1,
            APPENDED_ROWS: sources[0].shape.height,
            RING_ROWS: result.shape.height,
        }
        return Layer("append_rows", parameters, cycles=_copying_cycles(sources[0], target))


@dataclass(frozen=True, eq=False)
class _Variable(StatefulOp):
    name: str
    initial: Int8Array

    def state(self, sources: Tensors, result: Tensor) -> State:
        return State(to_stored(self.initial), self.name)


class Recall(_Variable):
    """What `Remember` was given in the run before. Like a `Literal`, it ignores its source."""

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (Span(stride=0, padding=1),)

    def advance(
        self, values: Arrays, sources: Tensors, result: Tensor, state: StateBytes
    ) -> Int8Array:
        return from_stored(state.tobytes()).reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        return Layer("recall", cycles=_copying_cycles(result, target))


class Remember(_Variable):
    """Keeps its first source for the next run, and passes it on.

    Its second source is the `Recall`, so that each row is recalled before it is replaced.
    """

    feeds_back = True

    def advance(
        self, values: Arrays, sources: Tensors, result: Tensor, state: StateBytes
    ) -> Int8Array:
        state[:] = np.frombuffer(to_stored(values[0]), np.uint8)
        return values[0]

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        return Layer("remember", in_place=True, cycles=2 * _copying_cycles(result, target))


def _copying_cycles(tensor: Tensor, target: Target) -> int:
    return int(tensor.shape.size * target.cycles_per_mac)
