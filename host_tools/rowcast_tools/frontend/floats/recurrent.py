"""Recurrent layers in floats, and the 16-bit ranges in which they run."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rowcast.kernels.recurrent import ACTIVATION_BITS, CURVE_MIDDLE, GATE_BITS, ONE_BITS

from ...ir.ops import recurrent as ops
from ...ir.ops.curves import ENTRIES, LOGISTIC_SPACING, Curve, logistic_table, table_of
from ...ir.ops.recurrent import GATES, Kind, Memory, Products
from ...ir.scaling import Scaling
from ...ir.tensors import Int64Array, Shape, Tensor
from ..functions import logistic
from ..int8.builder import GraphBuilder, Quantization, Value
from ..int8.layers import Result
from ..int8.recurrent import products_of, recurrent
from ..int8.values import levels_of, quantization_for
from ..problems import Problem
from .moves import Take
from .state import Remembering
from .steps import Floats, Operation, Sketch, Step
from .weighted import Dense

Function = Callable[[Any], Any]
FINEST_POWER = -12  # At steps of 2**-12, a gain of 3 takes a sum to its place in a table.
_COARSEST_POWER = 0
_GATE_REACH = CURVE_MIDDLE * LOGISTIC_SPACING
_CELL_LIMIT = (1 << 30) - 1
_CELL_HEADROOM = 32  # An output gate that is nearly shut may hide a cell so much larger.
_SHORT_BITS = 7
_TOLERANCE = 2.0**-13


@dataclass(frozen=True, eq=False)
class Recurrent(Operation):
    """From batch x steps x inputs to batch x steps x channels. Two more sources may start it.

    Those are the first result to feed back, and the first cell, or for other kinds the same again.
    The layers have each gate's rows in turn, and the candidate's last. An LSTM's gates are input,
    forget and output. A GRU's are update and reset.
    """

    kind: Kind
    inputs: Dense
    hidden: Dense
    gate: Function = logistic
    activation: Function = np.tanh
    cell_activation: Function = np.tanh
    cell_limit: float = math.inf
    gives_cell: bool = False

    def __post_init__(self) -> None:
        rows, channels = self.hidden.weights.shape
        if not len(self.inputs.weights) == rows == GATES[self.kind] * channels > 0:
            raise Problem("A recurrent layer's weights do not suit each other")
        gates = self.gate(ENTRIES * LOGISTIC_SPACING)
        if not (_levels_off(self.gate, _GATE_REACH) and abs(gates - 0.5).max() < 0.5 + _TOLERANCE):
            raise Problem(
                "A recurrent layer's gates do not level off between 0 and 1",
                "Train it with a sigmoid or a hard sigmoid as the recurrent activation.",
            )

    @property
    def is_steep(self) -> bool:
        return True

    def reach(self, sources: Sequence[Value]) -> Any:
        return None

    def step(self, given: Any, hidden: Any, cell: Any) -> tuple[Any, Any]:
        """The next result and cell. `given` is what `inputs` makes of this step's values."""
        channels = hidden.shape[-1]
        own = self.hidden.evaluate(hidden)
        gates = self.gate(given[:, :-channels] + own[:, :-channels])
        first, second, third = (gates[:, n * channels : (n + 1) * channels] for n in range(3))
        if self.kind == "early_gru":
            own = self.hidden.evaluate(second * hidden)
        own = own[:, -channels:] * (second if self.kind == "gru" else 1)
        value = self.activation(given[:, -channels:] + own)
        if self.kind == "lstm":
            cell = (second * cell + first * value).clip(-self.cell_limit, self.cell_limit)
            return third * self.cell_activation(cell), cell
        hidden = value if self.kind == "rnn" else value + first * (hidden - value)
        return hidden, hidden

    def states(self, source: Floats, *start: Floats) -> Floats:
        """Every step's result, and then every step's cell."""
        state = start or (np.zeros((len(source), self.hidden.weights.shape[1]), np.float32),) * 2
        rows = []
        for given in self.inputs.evaluate(source).swapaxes(0, 1):
            rows.append(state := self.step(given, *state))
        return np.array(rows, np.float32).transpose(1, 2, 0, 3)

    def evaluate(self, *values: Floats) -> Any:
        return self.states(*values)[int(self.gives_cell)]

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        hidden = result.quantization
        if self.gives_cell or sources[1:]:
            # What is fed back must hold the first state, as well as every result.
            own = self.cell_activation(levels_of(hidden)) if self.gives_cell else levels_of(hidden)
            ends = np.concatenate([own, *(levels_of(each.quantization) for each in sources[1:2])])
            hidden = quantization_for(ends.min(), ends.max())
            result = result if self.gives_cell else Result(result.name, hidden)
        largest = _largest(hidden)
        # If the input's share then saturates, so does the whole sum.
        reach = _bound(self.hidden, largest) + _GATE_REACH
        if not _levels_off(self.activation, _GATE_REACH / 2):
            reach = max(reach + _bound(self.inputs, _largest(sources[0].quantization)), largest)
        power = min(max(FINEST_POWER, _power_over(reach) - ONE_BITS), _COARSEST_POWER)
        gate = Curve.of(_table(self.gate(ENTRIES * LOGISTIC_SPACING)), 3, power - FINEST_POWER)
        # A GRU's memory has the candidate's steps, and must hold whatever it starts from.
        least = largest if sources[1:] and self.kind != "lstm" else _TOLERANCE
        candidate, scale = _activation(self.activation, power, power + ONE_BITS, least)
        memory, cell, cell_scale = Memory(scale), candidate, scale
        if self.kind == "lstm":
            finer = _power_over(scale) - 1
            span = min(max(_power_over(_CELL_HEADROOM * largest), finer + ONE_BITS), finer + 29)
            cell, cell_scale = _activation(self.cell_activation, finer, span, _TOLERANCE)
            limit = int(min(self.cell_limit / 2.0**finer, _CELL_LIMIT // cell.gain))
            memory = Memory(2.0**finer, -limit, limit)
        op = (ops.LastingRecurrent if isinstance(self, Remembering) else ops.Recurrent)(
            self.kind,
            _products(self.hidden, hidden, power),
            Tensor(Shape(1, 1, self.hidden.weights.shape[1]), *hidden),
            memory,
            gate,
            (CURVE_MIDDLE << GATE_BITS) // gate.gain - 1,
            candidate,
            scale,
            cell,
            cell_scale,
            self.gives_cell,
        )
        inputs = _products(self.inputs, sources[0].quantization, power)
        return recurrent(builder, sources, inputs, op, result)


@dataclass(frozen=True, eq=False)
class LastingRecurrent(Recurrent, Remembering):
    """Each run goes on from where the one before it ended. It remembers result and cell."""

    def is_left_over(self, result: Sequence[int]) -> bool:
        return result[1] > 1

    def evaluate(self, *values: Floats) -> Any:
        return self.states(values[0], *self.memory.held)[0]

    def kept(self, result: Floats, *values: Floats) -> Floats:
        return self.states(values[0], *self.memory.held)[:, :, -1]


def along_steps(sketch: Sketch, name: str, sequence: Step, steps: Any) -> Step:
    """Those steps of a batch x steps x channels tensor."""
    batches, length, channels = map(np.arange, sequence.dimensions)
    picked = np.atleast_1d(length[steps])
    if np.array_equal(picked, length):
        return sequence
    return sketch.add(name, Take([batches, picked, channels]), sequence)


def _power_over(value: float) -> int:
    return math.ceil(math.log2(value))


def _largest(quantization: Quantization) -> float:
    return float(np.abs(levels_of(quantization)).max())


def _bound(layer: Dense, largest: float) -> float:
    return float((np.abs(layer.weights).sum(axis=1) * largest + np.abs(layer.bias)).max())


def _levels_off(function: Function, edge: float) -> bool:
    beyond = function(np.outer([-edge, edge], np.geomspace(1, 1000, 16)))
    return bool(np.ptp(beyond, axis=1).max() < _TOLERANCE)


def _table(shares: Any) -> Int64Array:
    """The logistic function and tanh() come out alike, so a layer stores one table for both."""
    table, usual = table_of(shares), logistic_table()
    return usual if np.abs(table - usual).max() <= 2 else table


def _activation(function: Function, power: int, span: int, least: float) -> tuple[Curve, float]:
    """The curve for inputs in steps of 2**power, and the steps of its results.

    Unless the function levels off, the curve covers inputs as large as 2**span. Its results have
    room for values as large as `least`.
    """
    spacing, gain, places = LOGISTIC_SPACING / 2, 3, power - FINEST_POWER
    if not _levels_off(function, _GATE_REACH / 2):
        spacing, gain, places = 2.0 ** (span - 8), 1, power - span + 8 + ACTIVATION_BITS
    values = function(ENTRIES * spacing)
    reach = 2.0 ** _power_over(max(np.abs(values).max(), least))
    return Curve.of(_table((values / reach + 1) / 2), gain, places), reach / (1 << ONE_BITS)


def _products(layer: Dense, source: Quantization, power: int) -> Products:
    # A channel with hardly any weights takes a coarser scale, so that its bias stays small.
    scales = np.maximum(layer.steps, np.abs(layer.bias) / source.scale / 2**26)
    result, unit = Result("", Quantization(2.0**power)), source.scale / 2.0**power
    if layer.scales is None:
        # Scales that are a little coarser give factors of few bits, which take one multiplication.
        fraction, exponent = np.frexp(np.maximum(scales * unit, 2.0**-20))
        short = Scaling(np.ceil(fraction * 2**_SHORT_BITS).astype(int), exponent + 1 - _SHORT_BITS)
        coarser = replace(layer, scales=short.multiplier * 2.0 ** (short.exponent - 1) / unit)
        found = products_of(coarser.filters(source.scale, result))
        if short.exponent.max() <= 0 and (found.reach * short.multiplier).max() < (1 << 31) - 1:
            return found._replace(scaling=short, is_short=True)
    return products_of(replace(layer, scales=scales).filters(source.scale, result))
