"""LSTMs, GRUs and plain recurrent layers. A row is one step in time, and is one pixel wide."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from rowcast import layout
from rowcast.kernels import recurrent as fields
from rowcast.kernels import wide_sums
from rowcast.kernels.recurrent import ONE_BITS
from rowcast.kernels.wide_sums import WIDE_OFFSET

from ...errors import RowcastError
from ..layer import ConvolutionSpec, Layer, Target, aligned, padded
from ..op import Op
from ..scaling import SUM_LIMIT, Clamp, Scaling, rounded_shift
from ..spans import Span, Window
from ..state import State, StateBytes, StatefulOp
from ..tensors import (
    STORED_OFFSET,
    Arrays,
    Int8Array,
    Int64Array,
    Shape,
    Tensor,
    Tensors,
    from_stored,
    to_stored,
)
from .curves import Curve

# An early GRU applies its reset gate before the candidate's weights, and the other kind after.
Kind = Literal["lstm", "gru", "early_gru", "rnn"]
GATES: dict[Kind, int] = {"lstm": 4, "gru": 3, "early_gru": 3, "rnn": 1}  # with the candidate
_VALUES_PER_GATE = 2.5  # A gate costs about as much as to requantise this many sums.


class Products(NamedTuple):
    """A dense layer with 16-bit results. Its rows are each gate's in turn, the candidate's last."""

    weights: Int64Array
    bias: Int64Array
    scaling: Scaling
    # If so, a factor is instead `multiplier * 2**(exponent - 1)`, and is rounded only once.
    is_short: bool = False

    @property
    def reach(self) -> Int64Array:
        """No channel's sum is larger."""
        return np.asarray(np.abs(self.bias) + 255 * np.abs(self.weights).sum(axis=1))

    def of(self, centred: Int64Array) -> Int64Array:
        # Doubles hold these sums exactly, and multiply far faster than integers.
        sums = (centred.astype(float) @ self.weights.T.astype(float)).astype(np.int64) + self.bias
        multiplier, exponent = self.scaling
        if self.is_short:
            scaled = (sums * multiplier >> -exponent) + 1 >> 1
        else:
            limit = SUM_LIMIT - 1 >> np.maximum(exponent, 0)
            scaled = self.scaling.apply(sums.clip(-limit, limit))
        return np.asarray(scaled.clip(-WIDE_OFFSET, WIDE_OFFSET - 1))

    def lower(self, zero_point: int, result: Shape, groups: int, target: Target) -> Layer:
        """`result` counts values, and not their bytes."""
        weights, scaling, zero = self.weights, self.scaling, zero_point + STORED_OFFSET
        bias = self.bias - zero * weights.sum(axis=1)
        if (self.reach >= SUM_LIMIT).any():
            raise RowcastError(
                "its sums can pass what 32-bit kernels can scale. "
                "Quantise the model again with representative samples."
            )
        shifts = np.maximum(scaling.exponent, 0)
        method = wide_sums.LEFT if shifts.any() else wide_sums.RIGHT
        method = wide_sums.SATURATING if (self.reach << shifts >= SUM_LIMIT).any() else method
        parameters = {
            layout.WINDOW_PADDED: 0,
            layout.OUT_LOWEST: 0,
            layout.OUT_ZERO: WIDE_OFFSET,
            layout.OUT_HIGHEST: 2 * WIDE_OFFSET - 1,
            layout.IN_FILL: zero,
            fields.SCALING_METHOD: wide_sums.SHORT if self.is_short else method,
        }
        source = result._replace(channels=weights.shape[1] * groups)
        spec = ConvolutionSpec(weights, scaling, bias, groups, Window(), source, result, parameters)
        layer = target.products(spec)
        return replace(layer, overlap_gap=None)


@dataclass(frozen=True, eq=False)
class GateInputs(Op):
    """What the inputs add to each gate, in two bytes for each value.

    A row has a pixel for each of a few steps, since microkernels are quicker over several.
    """

    products: Products

    @property
    def label(self) -> str:
        return "gate inputs"

    def shape(self, steps: int) -> Shape:
        values, inputs = self.products.weights.shape
        width = 4 if min(steps, inputs) >= 8 else 1
        return Shape(-(-steps // width), width, 2 * values)

    def macs(self, result: Tensor) -> int:
        return result.shape.height * result.shape.width * self.products.weights.size

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (Span(result.shape.width, result.shape.width),)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        height, width, _ = result.shape
        rows = np.arange(height * width)
        rows = np.where(rows < len(values[0]), rows, rows // width * width)
        sums = self.products.of(values[0][rows, 0].astype(np.int64) - sources[0].zero_point)
        return from_stored((sums + WIDE_OFFSET).astype("<u2").tobytes()).reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        shape = result.shape._replace(channels=len(self.products.weights))
        layer = self.products.lower(sources[0].zero_point, shape, 1, target)
        return replace(
            layer,
            kernel="gate_inputs",
            block_channels=2 * layer.block_channels,
            scratch_per_channel=layer.scratch_per_channel // 2,
        )


class Memory(NamedTuple):
    """The words of the state: an LSTM's cell, or else the result with 16 bits."""

    scale: float
    lowest: int = 1 - WIDE_OFFSET
    highest: int = WIDE_OFFSET - 1


@dataclass(frozen=True, eq=False)
class Recurrent(Op):
    """Its source is a `GateInputs`. Two more may give the first `hidden` and memory, as one row.

    The curves of `candidate` and `cell` give steps of `candidate_scale` and `cell_scale`.
    """

    kind: Kind
    products: Products
    hidden: Tensor  # what is fed back, which is the result unless it `gives_cell`
    memory: Memory
    gate: Curve
    gate_limit: int
    candidate: Curve
    candidate_scale: float
    cell: Curve
    cell_scale: float
    gives_cell: bool = False

    @property
    def label(self) -> str:
        return self.kind.removeprefix("early_")

    def macs(self, result: Tensor) -> int:
        return result.shape.height * self.products.weights.size

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (Span(divisor=sources[0].shape.width), *[Span(stride=0)] * (len(sources) - 1))

    @property
    def _cell_shift(self) -> int:
        return ONE_BITS + round(math.log2(self.memory.scale / self.candidate_scale))

    @property
    def _to_hidden(self) -> Scaling:
        scale = self.cell_scale if self.kind == "lstm" else self.candidate_scale
        return _fraction(scale / (1 << ONE_BITS) / self.hidden.scale)

    def _from_start(self, source: Tensor) -> tuple[int, int]:
        """The factor and the right shift from a source's steps to the memory's."""
        factor = min(source.scale / self.memory.scale, 2.0**21)
        shift = int(np.clip(22 - np.frexp(factor)[1], 0, 30))
        return round(factor * 2**shift), shift

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        hidden, memory = np.zeros((2, result.shape.channels), np.int64)
        if values[1:]:
            factor, shift = self._from_start(sources[2])
            hidden += values[1].ravel().astype(np.int64) - self.hidden.zero_point
            memory += (values[2].ravel().astype(np.int64) - sources[2].zero_point) * factor >> shift
        return self._run(values[0], result, hidden, memory)

    def _run(
        self, inputs: Int8Array, result: Tensor, hidden: Int64Array, memory: Int64Array
    ) -> Int8Array:
        """It changes the state in place. `hidden` has its zero point taken off."""
        sums = np.frombuffer(to_stored(inputs), "<u2").astype(np.int64) - WIDE_OFFSET
        steps = sums.reshape(-1, GATES[self.kind], len(hidden))[: result.shape.height]
        products = self.products._replace(weights=self.products.weights.astype(float))
        to_hidden, zero = self._to_hidden, self.hidden.zero_point

        def stored(value: Int64Array) -> Int64Array:
            return to_hidden.apply(value).clip(-128 - zero, 127 - zero)

        rows = []
        for given in steps:
            own = products.of(hidden).reshape(given.shape)
            gates = self.gate.gate(given[:-1] + own[:-1], self.gate_limit)
            if self.kind == "gru":
                own[-1] = _gated(own[-1], gates[1])
            elif self.kind == "early_gru":
                own = products.of(stored(memory * gates[1])).reshape(given.shape)
            value = self.candidate.activation(given[-1] + own[-1])
            if self.kind == "lstm":
                memory[:] = self._next_cell(memory * gates[1], value * gates[0])
                hidden[:] = stored(self.cell.activation(memory) * gates[2])
            else:
                memory[:] = value + _gated(memory - value, gates[0]) if len(gates) else value
                hidden[:] = stored(memory << ONE_BITS)
            rows.append((memory if self.gives_cell else hidden).copy())
        found = np.array(rows).reshape(result.shape)
        if self.gives_cell:
            found, zero = (
                _fraction(self.memory.scale / result.scale).apply(found),
                result.zero_point,
            )
        return Clamp().apply(found + zero)

    def _next_cell(self, kept: Int64Array, added: Int64Array) -> Int64Array:
        added = rounded_shift(added + 1 >> 1, self._cell_shift - 1)
        if self.memory.highest < WIDE_OFFSET:
            added = added.clip(-WIDE_OFFSET, WIDE_OFFSET - 1)
        return (rounded_shift(kept + 1 >> 1, ONE_BITS - 1) + added).clip(*self.memory[1:])

    def _header(self, sources: Tensors, result: Tensor) -> bytes:
        factor, shift = self._from_start(sources[-1])
        scalings = (
            (self._to_hidden, self.hidden),
            (_fraction(self.memory.scale / result.scale), result),
            (Scaling(np.asarray(factor), np.asarray(-shift)), sources[-1]),
        )
        records = (each.records(tensor.zero_point + STORED_OFFSET) for each, tensor in scalings)
        return b"".join(map(bytes, records)) + np.array(self.memory[1:], "<i4").tobytes()

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        (steps, _, channels), gates = result.shape, GATES[self.kind]
        shape = Shape(steps, 1, gates * channels)
        layer = self.products.lower(self.hidden.zero_point, shape, gates, target)
        parameters, header = dict(layer.parameters), self._header(sources, result)
        tables: dict[bytes, int] = {}
        for field, (table, gain, shift) in (
            (fields.GATE_CURVE, self.gate),
            (fields.CANDIDATE_CURVE, self.candidate),
            (fields.CELL_CURVE, self.cell),
        ):
            if (data := table.astype("<u2").tobytes()) not in tables:
                tables[data], header = len(header) // 4, header + data
            parameters.update(enumerate((tables[data], gain, shift), field))
        header = padded(header, layer.alignment)
        sums_at = layer.scratch(shape.channels)
        state_at = sums_at + aligned(2 * shape.channels)
        lasts = isinstance(self, StatefulOp)
        parameters |= {
            fields.STEPS_PER_ROW: sources[0].shape.width,
            fields.SUMS_WORD: sums_at // 4,
            fields.STATE_WORD: 0 if lasts else state_at // 4,
            fields.GIVES_CELL: int(self.gives_cell),
            fields.BLOCKS_WORD: len(header) // 4,
            fields.CELL_SHIFT: self._cell_shift,
            fields.CLAMPS_ADDED: int(
                self._cell_shift < ONE_BITS and self.memory.highest < WIDE_OFFSET
            ),
            fields.GATE_LIMIT: self.gate_limit,
        }
        return replace(
            layer,
            kernel=self.kind,
            parameters=parameters,
            weights=header + layer.weights,
            block_channels=0,
            block_bytes=0,
            scratch_bytes=state_at + (0 if lasts else aligned(channels) + 4 * channels),
            scratch_per_channel=0,
            keeps_scratch="" if lasts else "frame",
            cycles=layer.cycles + int(shape.size * _VALUES_PER_GATE * target.cycles_per_value),
            cycles_per_pass=0,
        )


@dataclass(frozen=True, eq=False)
class LastingRecurrent(StatefulOp, Recurrent):
    """Each run goes on from where the one before it ended."""

    def state(self, sources: Tensors, result: Tensor) -> State:
        channels = result.shape.channels
        hidden = to_stored(np.full(channels, self.hidden.zero_point))
        return State(padded(hidden) + bytes(4 * channels), is_left_over=result.shape.height > 1)

    def afresh(self) -> Recurrent:
        """The same layer, as if it were reset before each run."""
        return Recurrent(**{name: getattr(self, name) for name in self.__dataclass_fields__})

    def advance(
        self, values: Arrays, sources: Tensors, result: Tensor, state: StateBytes
    ) -> Int8Array:
        channels, zero = result.shape.channels, self.hidden.zero_point + STORED_OFFSET
        parts = state[:channels], state[aligned(channels) :].view("<i4")
        hidden, memory = parts[0].astype(np.int64) - zero, parts[1].astype(np.int64)
        rows = self._run(values[0], result, hidden, memory)
        parts[0][:], parts[1][:] = hidden + zero, memory
        return rows


def _gated(values: Int64Array, gates: Int64Array) -> Int64Array:
    return values * gates + (1 << ONE_BITS - 1) >> ONE_BITS


def _fraction(factor: float) -> Scaling:
    """The kernel only shifts these to the right."""
    return Scaling.of(np.clip(factor, 2.0**-31, 1 - 2.0**-30))
