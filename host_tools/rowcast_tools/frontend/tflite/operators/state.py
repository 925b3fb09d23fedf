"""Reads the operators that remember. `variables.py` has already given them their present form."""

from collections.abc import MutableMapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from ....ir.ops.elementwise import EVERY_VALUE
from ....ir.ops.wide_svdf import WideSvdf
from ....ir.tensors import Shape
from ...floats.state import Latest, Memory, Recalled, Remembered
from ...floats.steps import Step
from ...floats.weighted import Conv, Dense
from ...int8 import layers
from ...int8.builder import Quantization, Value
from ...int8.layers import Filters, Result, Slide
from ...int8.tables import look_up
from ...problems import REQUANTIZE, Problem
from ..form import Form, Operator, T
from ..int8_form import Int8Form
from ..reader import FileTensor
from ..tensors import EDGE_DTYPES, activation_quantization, constant, real_values
from ..variables import LATEST

# A variable's read and its assignment have the same constant, and so find the same memory.
_MEMORIES: MutableMapping[FileTensor, Memory] = WeakKeyDictionary()


def _memory(form: Form[T]) -> Memory:
    initial = form.tensor(1)
    if initial not in _MEMORIES:
        _MEMORIES[initial] = Memory(real_values(initial, *EDGE_DTYPES).astype(np.float32))
    return _MEMORIES[initial]


def _latest(form: Form[T]) -> T:
    return form.apply(Latest(_memory(form), int(form.option("Axis"))), form.source())


def _read(form: Form[T]) -> T:
    return form.apply(Recalled(_memory(form)), form.source())


def _assign(form: Form[T]) -> T:
    # The bytes are copied as they are, whatever their scale.
    return form.apply(Remembered(_memory(form)), form.copied(form.source()), form.source(2))


def _svdf(form: Form[T]) -> T:
    """Each filter weighs the input, and then its own latest results. A unit adds up a few."""
    source, rank = form.source(), form.positive("Rank")
    (filters, depth), (timed, steps) = form.tensor(1).dimensions, form.tensor(2).dimensions
    if source.dimensions != (1, depth):
        raise Problem(
            f"SVDF takes {list(source.dimensions)}, not [1, {depth}]",
            "Export the model with a batch size of 1.",
        )
    if timed != filters or filters % rank or form.tensor(4).dimensions != (1, filters * steps):
        raise ValueError
    if isinstance(form, Int8Form):
        assert isinstance(source, Value)
        return _int8_svdf(form, source, rank)  # type: ignore[return-value]
    assert isinstance(source, Step)
    return _float_svdf(form, source, rank)  # type: ignore[arg-type, return-value]


def _by_unit(time_weights: np.ndarray, rank: int) -> np.ndarray:
    """As a grouped convolution has them: units x steps x 1 x the filters of one unit."""
    return time_weights.reshape(-1, rank, 1, time_weights.shape[1]).swapaxes(1, 3)


def _float_svdf(form: Form[Step], source: Step, rank: int) -> Step:
    features, times = (real_values(form.tensor(at), "float32", "int8") for at in (1, 2))
    (filters, steps), given = times.shape, form.optional(3)
    bias = real_values(given, "float32") if given else np.zeros(filters // rank)
    step = form.apply(Dense(features.astype(float), np.zeros(filters), None), source)
    step = form.reshape(step, (1, 1, 1, filters))
    if steps > 1:
        step = form.apply(Latest(Memory(np.zeros((1, steps - 1, 1, filters), np.float32)), 1), step)
    weights = _by_unit(times.astype(float), rank)
    return form.apply(Conv(weights, bias.astype(float), None, Slide(steps), Slide(1)), step)


def _int8_svdf(form: Int8Form, source: Value, rank: int) -> Value:
    builder, name, state = form.builder, form.name, replace(form.tensor(4), is_variable=False)
    _ = form.bounds  # TFLite reads the fused activation, but leaves it to the result's range.
    result = Result(name, activation_quantization(form.output))
    features = constant(form.tensor(1), "weights", "int8")
    times = constant(form.tensor(2), "time weights", state.dtype, "int8", "int16")
    (filters, steps), given = times.shape, form.optional(3)
    bias = constant(given, "bias", "int32").ravel() if given else np.zeros(filters // rank, "i4")
    scales = [each.scales for each in (form.tensor(1), form.tensor(2), state)]
    if any(len(each) != 1 or not 0 < each[0] < np.inf for each in scales):
        raise Problem("SVDF's weights or state lack a single scale", REQUANTIZE)
    if times.dtype != state.dtype or len(bias) != filters // rank:
        raise ValueError
    (feature_scale,), (time_scale,), (state_scale,) = scales
    # TFLite Micro works these out in float32.
    first = float(np.float32(source.quantization.scale) * feature_scale / state_scale)
    second = float(state_scale * time_scale / np.float32(result.quantization.scale))
    layers.check_factor(max(first, second))
    if state.dtype == "int16":
        if state.zero_points.any():
            raise Problem("SVDF's 16-bit state has a zero point", REQUANTIZE)
        op = WideSvdf(features, times, bias, first, second)
        vector = builder.held_as(source, Shape(1, 1, source.size))
        shape = Shape(1, 1, len(bias))
        return builder.add(name, op, [vector], shape, result.quantization, (1, len(bias)))
    held = activation_quantization(state)
    weighing = Filters(features, np.zeros(filters, np.int32), np.full(filters, first))
    value = layers.dense(builder, source, weighing, Result(f"{name}/new", Quantization(held.scale)))
    if held.zero_point:
        # TFLite Micro adds the zero point after it clamps, so the sum may wrap around.
        wrapped = EVERY_VALUE + np.int8(held.zero_point)
        value = look_up(builder, value, wrapped, f"{name}/shifted", held)
    value = layers.reshape(builder, value, (1, 1, 1, filters))
    latest = Latest(Memory(np.zeros((1, steps - 1, 1, filters), np.float32)), 1)
    value = latest.lower(builder, [value], Result(f"{name}/state", held))
    timing = Filters(_by_unit(times, rank), bias, np.full(len(bias), second))
    value = layers.convolution(builder, value, timing, Slide(steps), Slide(1), result)
    return layers.reshape(builder, value, (1, len(bias)))


_VARIABLE = "a copy, or a [ring](state.md)", "With `VAR_HANDLE` and `CALL_ONCE`"

OPERATORS = {
    LATEST: Operator(_latest, *_VARIABLE),
    "READ_VARIABLE": Operator(_read, *_VARIABLE, dtypes=EDGE_DTYPES),
    "ASSIGN_VARIABLE": Operator(_assign, *_VARIABLE),
    "SVDF": Operator(_svdf, "a dense layer, a ring and a window", "Int8 or int16 state"),
}
