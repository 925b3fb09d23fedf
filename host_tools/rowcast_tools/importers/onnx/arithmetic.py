"""Translates the ONNX ops that work value by value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ..network import functions
from ..network.arithmetic import Binary, Map, with_constant
from ..network.steps import Identity
from ..problems import Problem
from .operands import Call, Constant
from .views import View, held

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Celu": functions.celu,
    "Elu": functions.elu,
    "Erf": functions.erf,
    "Exp": np.exp,
    "Gelu": functions.gelu,
    "HardSigmoid": functions.hard_sigmoid,
    "HardSwish": functions.hard_swish,
    "LeakyRelu": functions.leaky_relu,
    "Log": np.log,
    "Mish": functions.mish,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Selu": functions.selu,
    "Sigmoid": functions.logistic,
    "Softplus": functions.softplus,
    "Softsign": functions.softsign,
    "Sqrt": np.sqrt,
    "Swish": functions.swish,
    "Tanh": np.tanh,
}


def _function(call: Call) -> View:
    # The functions name their parameters as ONNX does, and have its defaults.
    settings = {name: value for name, value in call.attributes.items() if name != "consumed_inputs"}
    return call.each(Map(partial(_FUNCTIONS[call.kind], **settings)), call.view())


def _power(call: Call) -> View:
    exponent = call.constant(1).values
    if exponent.size != 1:
        raise Problem("Pow has several exponents", "Use one exponent for the whole tensor.")
    return call.each(Map(lambda values: values ** exponent.item()), call.view())


def _clip(call: Call) -> View:
    view, least = call.view(), 0 if call.kind == "Relu" else -np.inf
    bounds = call.setting("min", 1, least), call.setting("max", 2, np.inf)
    return call.each(Identity(), view, bounds=tuple(view.real(np.ravel(b).item()) for b in bounds))


def _prelu(call: Call) -> Any:
    view, slopes = call.view(), call.constant(1)
    if call.opset < 7 and len(slopes.shape) == 1:
        slopes = Constant(_along_channels(slopes.values, view))
    return combine(call, "prelu", view, slopes)


def combine(call: Call, kind: str, first: View | Constant, second: View | Constant) -> Any:
    if isinstance(first, View) and isinstance(second, View):
        rank = max(len(first.shape), len(second.shape))
        views = first.with_rank(rank), second.with_rank(rank)
        order = max(views, key=lambda view: view.places.size).order
        is_alike = first.step.dimensions == second.step.dimensions
        if is_alike and np.array_equal(views[0].places, views[1].places):
            return replace(views[0], step=call.add(Binary(kind), first.step, second.step))
        return View.of(call.add(Binary(kind), *(held(call.sketch, v, order) for v in views)), order)
    if isinstance(first, Constant) and isinstance(second, Constant):
        return Constant(functions.BINARY[kind](first.values, second.values))
    view, constant = (first, second) if isinstance(first, View) else (second, first)
    assert isinstance(view, View) and isinstance(constant, Constant)
    view = view.with_rank(len(constant.shape))
    apply = partial(with_constant, call.sketch, call.name, kind)
    given = (constant is first, constant.quantization)
    if np.broadcast_shapes(constant.shape, view.shape) != view.shape:
        return View.of(apply(held(call.sketch, view), constant.values.astype(float), *given))
    return replace(view, step=apply(view.step, view.laid_like_step(constant.values), *given))


def _combine_all(kind: str, call: Call) -> Any:
    operands = [call.operand(place) for place in range(len(call.inputs))]
    if "axis" in call.attributes and isinstance(operands[1], Constant):
        # Before opset 7, an attribute said where the second operand's axes begin.
        first, second = operands[0].shape, operands[1].shape
        trailing = (1,) * (len(first) - call.axis(len(first), 0) - len(second))
        operands[1] = Constant(operands[1].values.reshape(second + trailing))
    return reduce(partial(combine, call, kind), operands)


def _along_channels(values: Any, view: View) -> Any:
    return np.reshape(values, (-1,) + (1,) * (len(view.shape) - 2))


def _batch_normalization(call: Call) -> Any:
    if call.attributes.get("training_mode"):
        raise Problem("BatchNormalization is in training mode", "Call model.eval(), then export.")
    view = call.view()
    gain, offset, mean, variance = (
        _along_channels(call.constant(place).values.astype(np.float64), view)
        for place in range(1, 5)
    )
    factor = gain / np.sqrt(variance + call.attributes.get("epsilon", 1e-5))
    scaled = combine(call, "mul", view, Constant(factor))
    return combine(call, "add", scaled, Constant(offset - mean * factor))


_KINDS = {"Add": "add", "Sum": "add", "Sub": "sub", "Mul": "mul", "Div": "div"}
TRANSLATORS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(_FUNCTIONS, _function),
    **{name: partial(_combine_all, kind) for name, kind in _KINDS.items()},
    "BatchNormalization": _batch_normalization,
    "Clip": _clip,
    "Max": partial(_combine_all, "maximum"),
    "Min": partial(_combine_all, "minimum"),
    "Pow": _power,
    "PRelu": _prelu,
    "Relu": _clip,
}
