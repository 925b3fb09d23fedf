"""Translates the ONNX ops that normalise."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from ..floats.formulas import standardised
from ..floats.reductions import UnitLength
from ..problems import Problem
from .arithmetic import along_channels, combine
from .operands import Call, Constant
from .views import View, held
from .windows import along


def _epsilon(call: Call) -> float:
    return float(call.attributes.get("epsilon", 1e-5))


def _scaled(call: Call, view: View, gain: Any, offset: Any) -> Any:
    return combine(call, "add", combine(call, "mul", view, Constant(gain)), Constant(offset))


def _by_channel(call: Call, place: int) -> Any:
    return along_channels(call.constant(place).values.astype(np.float64), call.view())


def _batch(call: Call) -> Any:
    # Up to opset 13, a node in training mode is one that also gives its statistics.
    is_test = call.attributes.get("is_test", call.opset >= 7) and call.outputs == 1
    if call.attributes.get("training_mode") or not is_test:
        raise Problem("BatchNormalization is in training mode", "Call model.eval(), then export.")
    gain, offset, mean, variance = (_by_channel(call, place) for place in range(1, 5))
    factor = gain / np.sqrt(variance + _epsilon(call))
    return _scaled(call, call.view(), factor, offset - mean * factor)


def _standardised(call: Call, view: View, over: Collection[int]) -> View:
    order = view.order
    source, axes = held(call.sketch, view, order), tuple(sorted(map(order.index, over)))
    return View.of(standardised(call.sketch, call.name, source, axes, _epsilon(call)), order)


def _layer(call: Call) -> Any:
    rank = len(call.view().shape)
    view = _standardised(call, call.view(), range(call.axis(rank, -1), rank))
    offset = np.zeros(()) if call.optional(2) is None else call.constant(2).values
    return _scaled(call, view, call.constant(1).values, offset)


def _groups(call: Call) -> Any:
    """Normalises groups of channels. InstanceNormalization has one channel in each group."""
    source = call.view()
    groups = call.attributes.get("num_groups", source.shape[1])
    # PyTorch flattens each group and calls it a channel. Its pixels still lie as an image's.
    pixels = source.step.dimensions[1:-1]
    if math.prod(source.shape[2:]) % math.prod(pixels) or source.step.dimensions[-1] % groups:
        pixels = source.shape[2:]
    view = source.moved(source.places.reshape(source.shape[0], groups, -1, *pixels))
    view = _standardised(call, view, range(2, len(view.shape)))
    gain, offset = (
        np.repeat(each, source.shape[1] // len(each), 0)
        for each in map(partial(_by_channel, call), (1, 2))
    )
    return _scaled(call, view.moved(view.places.reshape(source.shape)), gain, offset)


def _unit_length(call: Call) -> View:
    if call.attributes.get("p", 2) != 2:
        raise Problem("LpNormalization has a p other than 2", "Use the L2 norm.")
    view = call.view()
    return along(call, view, call.axis(len(view.shape), -1), partial(call.add, UnitLength()))


TRANSLATORS: dict[str, Callable[[Call], Any]] = {
    "BatchNormalization": _batch,
    "GroupNormalization": _groups,
    "InstanceNormalization": _groups,
    "LayerNormalization": _layer,
    "LpNormalization": _unit_length,
}
