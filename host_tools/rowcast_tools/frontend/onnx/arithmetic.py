"""Translates the ONNX ops that work value by value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from .. import functions
from ..floats.arithmetic import Binary, Map, mapped, with_constant
from ..floats.steps import Identity
from ..int8.tables import not_one_tensor
from .operands import Call, Constant
from .views import View, held

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Atan": np.arctan,
    "Ceil": np.ceil,
    "Celu": functions.celu,
    "Cos": np.cos,
    "Elu": functions.elu,
    "Erf": functions.erf,
    "Erfc": lambda x: 1 - functions.erf(x),
    "Exp": np.exp,
    "Floor": np.floor,
    "Gelu": functions.gelu,
    "HardSigmoid": functions.hard_sigmoid,
    "HardSwish": functions.hard_swish,
    "LeakyRelu": functions.leaky_relu,
    "Log": np.log,
    "Mish": functions.mish,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Selu": functions.selu,
    "Sigmoid": functions.logistic,
    "Sign": np.sign,
    "Sin": np.sin,
    "Softplus": functions.softplus,
    "Softsign": functions.softsign,
    "Sqrt": np.sqrt,
    "Swish": functions.swish,
    "Tanh": np.tanh,
    "ThresholdedRelu": lambda x, alpha=1.0: x * (x > alpha),
}
_PARAMETERS = {
    **dict.fromkeys(("Celu", "Elu", "LeakyRelu", "Swish", "ThresholdedRelu"), ("alpha",)),
    "Gelu": ("approximate",),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}
_PREDICATES: dict[str, Callable[..., Any]] = {
    "And": np.logical_and,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Not": np.logical_not,
    "Or": np.logical_or,
}


def _function(call: Call) -> View:
    # The functions name their parameters as ONNX does, and have its defaults.
    names = _PARAMETERS.get(call.kind, ())
    settings = {name: call.attributes[name] for name in names if name in call.attributes}
    return call.each(Map(partial(_FUNCTIONS[call.kind], **settings), call.kind), call.view())


def _table(function: Callable[..., Any], dtype: str, call: Call) -> View:
    """Translates an op that runs only as a table, so its operands must come from one tensor."""
    operands = call.operands()
    rank = max(len(each.shape) for each in operands)
    main, *others = (each.with_rank(rank) for each in operands if isinstance(each, View))
    if not all(np.array_equal(main.places, each.places) for each in others):
        raise not_one_tensor(call.kind)
    given = [each.step if isinstance(each, View) else each.values for each in operands]
    return View(mapped(call.sketch, call.name, call.kind, function, given), main.places, dtype)


def _is_infinite(call: Call) -> View:
    signs = (("detect_negative", -np.inf), ("detect_positive", np.inf))
    wanted = [value for flag, value in signs if call.attributes.get(flag, 1)]
    return _table(lambda x: np.isin(x, wanted), "bool", call)


def _where(call: Call) -> Any:
    mask, chosen, other = map(call.operand, range(3))
    if isinstance(mask, View):
        return _table(np.where, "float32", call)
    # Exporters mask the places that a window does not cover.
    shares = mask.values.astype(np.float64)
    parts = (
        combine(call, "mul", each, Constant(s))
        for each, s in ((chosen, shares), (other, 1 - shares))
    )
    return combine(call, "add", *parts)


def _clip(call: Call) -> View:
    view, least = call.view(), 0 if call.kind == "Relu" else -np.inf
    bounds = call.setting("min", 1, least), call.setting("max", 2, np.inf)
    return call.each(Identity(), view, bounds=tuple(view.real(np.ravel(b).item()) for b in bounds))


def _prelu(call: Call) -> Any:
    view, slopes = call.view(), call.constant(1)
    if call.opset < 7 and len(slopes.shape) == 1:
        slopes = Constant(along_channels(slopes.values, view))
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
    operands = call.operands()
    if "axis" in call.attributes and isinstance(operands[1], Constant):
        # Before opset 7, an attribute said where the second operand's axes begin.
        first, second = operands[0].shape, operands[1].shape
        trailing = (1,) * (len(first) - call.axis(len(first), 0) - len(second))
        operands[1] = Constant(operands[1].values.reshape(second + trailing))
    return reduce(partial(combine, call, kind), operands)


def along_channels(values: Any, view: View) -> Any:
    return np.reshape(values, (-1,) + (1,) * (len(view.shape) - 2))


_KINDS = {"Add": "add", "Sum": "add", "Sub": "sub", "Mul": "mul", "Div": "div"}
TRANSLATORS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(_FUNCTIONS, _function),
    **{kind: partial(_table, test, "bool") for kind, test in _PREDICATES.items()},
    **{name: partial(_combine_all, kind) for name, kind in _KINDS.items()},
    "Clip": _clip,
    "IsInf": _is_infinite,
    "Max": partial(_combine_all, "maximum"),
    "Min": partial(_combine_all, "minimum"),
    "Pow": partial(_table, np.power, "float32"),
    "PRelu": _prelu,
    "Relu": _clip,
    "Where": _where,
}
