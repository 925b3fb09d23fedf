"""Reads the fused LSTM. As in TFLite Micro, its state lasts from one run to the next."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import tflite

from rowcast.kernels.recurrent import ONE_BITS
from rowcast.kernels.wide_sums import WIDE_OFFSET

from ....ir.ops.curves import Curve, logistic_table
from ....ir.ops.recurrent import LastingRecurrent, Memory, Products
from ....ir.tensors import Shape, Tensor
from ...floats import recurrent as floats
from ...floats import state
from ...floats.moves import Transpose
from ...floats.recurrent import FINEST_POWER
from ...floats.steps import Step
from ...floats.weighted import Dense
from ...int8.builder import Value
from ...int8.layers import Filters
from ...int8.recurrent import products_of, recurrent
from ...problems import REQUANTIZE, Problem
from ..float_form import FloatForm
from ..form import FileFilters, Form, Operator
from ..int8_form import Int8Form
from ..operands import Operands
from ..tensors import activation_quantization, constant, weight_scales

# The operands of each part, for the input, forget and output gates and then the candidate.
_INPUT_WEIGHTS, _HIDDEN_WEIGHTS, _BIASES = ((n, n + 1, n + 3, n + 2) for n in (1, 5, 12))
_HIDDEN, _CELL = 18, 19
_VARIANTS = {"peepholes": (9, 10, 11), "a projection": (16, 17), "layer norms": (20, 21, 22, 23)}
_PLAIN = "Export a plain LSTM, as Keras makes it."


def _lstm(form: Form[Any]) -> Any:
    for variant, places in _VARIANTS.items():
        if any(map(form.optional, places)):
            raise Problem(f"An LSTM has {variant}, which TFLite Micro refuses too", _PLAIN)
    if not form.optional(_INPUT_WEIGHTS[0]):
        raise Problem("An LSTM has no input gate, which TFLite Micro refuses too", _PLAIN)
    if form.choice("FusedActivationFunction", tflite.ActivationFunctionType) != "TANH":
        raise Problem("A fused LSTM has an activation other than tanh", _PLAIN)
    if not (form.tensor(_HIDDEN).is_variable and form.tensor(_CELL).is_variable):
        raise Problem("A fused LSTM's state is not in variables", _PLAIN)
    form.option("ProjClip")  # With no projection, it has nothing to clip.
    order = Transpose((1, 0, 2) if form.option("TimeMajor") else (0, 1, 2))
    source = form.apply(order, form.source())
    (_, _, depth), channels = source.dimensions, form.tensor(_HIDDEN).dimensions[-1]
    for places, size in ((_INPUT_WEIGHTS, depth), (_HIDDEN_WEIGHTS, channels)):
        if any(form.tensor(place).dimensions != (channels, size) for place in places):
            raise Problem(f"An LSTM's weights do not suit {depth} inputs and {channels} channels")
    if isinstance(form, FloatForm):
        return form.apply(order, _in_floats(form, source))
    assert isinstance(form, Int8Form)
    return form.apply(order, _exact(form, source, channels))


def _cell_clip(operands: Operands) -> float:
    return operands.option("CellClip") if operands.option("CellClip") > 0 else math.inf


def _in_floats(form: FloatForm, source: Step) -> Step:
    def layer(weights: tuple[int, ...], has_bias: bool) -> Dense:
        gates = [
            form.filters(FileFilters(form.tensor(place), form.tensor(bias) if has_bias else None))
            for place, bias in zip(weights, _BIASES, strict=True)
        ]
        rows, biases, scales = zip(*gates, strict=True)
        stated = None if any(each is None for each in scales) else np.concatenate(scales)
        return Dense(np.concatenate(rows), np.concatenate(biases), stated)

    inputs, hidden = layer(_INPUT_WEIGHTS, True), layer(_HIDDEN_WEIGHTS, False)
    shape = (2, source.dimensions[0], hidden.weights.shape[1])
    memory, limit = state.Memory(np.zeros(shape, np.float32)), _cell_clip(form)
    operation = floats.LastingRecurrent(memory, "lstm", inputs, hidden, cell_limit=limit)
    return form.apply(operation, source)


def _exact(form: Int8Form, source: Value, channels: int) -> Value:
    def products(places: tuple[int, ...], scale: float, bias: Any) -> Products:
        tensors = list(map(form.tensor, places))
        weights = np.concatenate([constant(each, "weights", "int8") for each in tensors])
        scales = np.concatenate([np.resize(weight_scales(each, 0), channels) for each in tensors])
        with np.errstate(over="ignore"):
            factors = (scales * np.float32(scale)).astype(np.float64) / 2.0**FINEST_POWER
        return products_of(Filters(weights, bias, factors))

    hidden = activation_quantization(replace(form.tensor(_HIDDEN), is_variable=False))
    cell = form.tensor(_CELL)
    fraction, exponent = np.frexp(cell.scales[0] if len(cell.scales) else 0)
    if (cell.dtype, fraction) != ("int16", 0.5) or not -28 <= exponent <= 1:
        raise Problem("An LSTM's cell is not int16 with a power of two as its scale", REQUANTIZE)
    if form.tensor(_HIDDEN).dtype != "int8" or not 2.0**-29 < hidden.scale < 2:
        raise Problem("An LSTM's state is not int8 with a scale that suits tanh", REQUANTIZE)
    power, table, clip = int(exponent) - 1, logistic_table(), _cell_clip(form)
    highest = int(min(clip / 2.0**power, WIDE_OFFSET - 1))
    biases = [constant(form.tensor(place), "bias", "int32").reshape(channels) for place in _BIASES]
    op = LastingRecurrent(
        "lstm",
        products(_HIDDEN_WEIGHTS, hidden.scale, np.zeros(4 * channels, np.int32)),
        Tensor(Shape(1, 1, channels), *hidden),
        Memory(2.0**power, -highest if clip < math.inf else -WIDE_OFFSET, highest),
        gate=Curve(table, 3),
        gate_limit=WIDE_OFFSET - 1,
        candidate=Curve(table, 3),
        candidate_scale=2.0**-ONE_BITS,
        cell=Curve.of(table, 3, power - FINEST_POWER),
        cell_scale=2.0**-ONE_BITS,
    )
    inputs = products(_INPUT_WEIGHTS, source.quantization.scale, np.concatenate(biases))
    return recurrent(form.builder, [source], inputs, op, form.result)


OPERATORS = {
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Operator(
        _lstm,
        "a recurrent layer",
        "Its state lasts between runs",
        dtypes=("int8",),
        results=("int8",),
    ),
}
