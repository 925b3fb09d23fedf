"""Translates ONNX's LSTM, GRU and RNN."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...ir.ops.recurrent import Kind
from .. import functions
from ..floats.moves import Concatenate, Literal
from ..floats.recurrent import Function, Recurrent, along_steps
from ..floats.steps import Step
from ..floats.weighted import Dense
from ..problems import Problem, printable
from .operands import Call, Constant
from .views import View, held

_WEIGHTS, _HIDDEN_WEIGHTS, _BIAS, _LENGTHS, _FIRST_HIDDEN, _FIRST_CELL, _PEEPHOLES = range(1, 8)
_DIRECTIONS = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}
_GATE_ORDER = {"LSTM": [0, 2, 1, 3], "GRU": [0, 1, 2], "RNN": [0]}
_USUAL = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
# Each function, with the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1, 0)),
    "elu": (functions.elu, (1,)),
    "hardsigmoid": (functions.hard_sigmoid, (0.2, 0.5)),
    "leakyrelu": (functions.leaky_relu, (0.01,)),
    "relu": (partial(np.maximum, 0), ()),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), (1, 1)),
    "sigmoid": (functions.logistic, ()),
    "softplus": (functions.softplus, ()),
    "softsign": (functions.softsign, ()),
    "tanh": (np.tanh, ()),
}


def _functions(call: Call, directions: int) -> Iterator[Function]:
    """Each direction's in turn. A function that needs an alpha or a beta takes the next one."""
    usual = _USUAL[call.kind]
    numbers = [iter(call.attributes.get(f"activation_{each}", ())) for each in ("alpha", "beta")]
    names = call.attributes.get("activations", usual * directions)
    if len(names) < len(usual) * directions:
        raise Problem(f"{call.kind} lacks an activation")
    for place, name in enumerate(map(printable, names)):
        if name.lower() not in _ACTIVATIONS:
            raise Problem(f"{call.kind} has the activation {name}", "Train it with Tanh or Relu.")
        function, defaults = _ACTIVATIONS[name.lower()]
        given = [next(each, default) for each, default in zip(numbers, defaults, strict=False)]
        # The clip is of the gates' sums, and not of an LSTM's cell.
        limit = call.attributes.get("clip", np.inf) if place % len(usual) < 2 else np.inf
        yield partial(_clipped, function, given, limit)


def _clipped(function: Callable[..., Any], numbers: list[float], limit: float, x: Any) -> Any:
    return function(x.clip(-limit, limit), *numbers)


def _operations(call: Call, directions: int) -> Iterator[Recurrent]:
    order, remaining = _GATE_ORDER[call.kind], _functions(call, directions)
    channels = call.constant(_HIDDEN_WEIGHTS).shape[-1]
    if call.attributes.get("hidden_size", channels) != channels:
        raise Problem(f"{call.kind}'s weights do not suit its hidden_size")
    rows = np.arange(len(order) * channels).reshape(-1, channels)[order].ravel()
    biases = call.constant(_BIAS).values if call.optional(_BIAS) else np.zeros(2 * len(rows))
    biases = np.broadcast_to(biases, (directions, 2 * len(rows))).reshape(directions, 2, -1)
    kind: Kind = "lstm" if call.kind == "LSTM" else "rnn"
    if call.kind == "GRU":
        kind = "gru" if call.attributes.get("linear_before_reset") else "early_gru"
    for direction in range(directions):
        inputs, hidden = (
            Dense(weights.values[direction].reshape(len(rows), -1)[rows], bias[rows], None)
            for weights, bias in zip(
                map(call.constant, (_WEIGHTS, _HIDDEN_WEIGHTS)), biases[direction], strict=True
            )
        )
        gate = functions.logistic if kind == "rnn" else next(remaining)
        activation = next(remaining)
        cell = next(remaining) if kind == "lstm" else activation
        yield Recurrent(kind, inputs, hidden, gate, activation, cell)


def _start(call: Call, direction: int, axis: int, shape: tuple[int, int]) -> list[Step]:
    """The sources that start the state. A start from zero needs none."""
    places = (_FIRST_HIDDEN, _FIRST_CELL if call.kind == "LSTM" else _FIRST_HIDDEN)
    given = {place: call.optional(place) for place in places}
    if not any(isinstance(each, View) or (each and each.values.any()) for each in given.values()):
        return []
    steps = {}
    for place, operand in given.items():
        if isinstance(operand, View):
            own = operand.places.take([direction], axis).reshape(shape)
            steps[place] = held(call.sketch, operand.moved(own))
        else:
            values = operand.values.take(direction, axis) if operand else np.zeros(shape)
            steps[place] = call.add(Literal(values.reshape(shape)), call.sketch.input)
    return [steps[place] for place in places]


def _check_plain(call: Call, steps: int) -> None:
    lengths = call.optional(_LENGTHS)
    if lengths and not (isinstance(lengths, Constant) and (lengths.values == steps).all()):
        raise Problem(
            f"{call.kind} has sequences of varying length",
            "Export it for one fixed length, without packed sequences or masks.",
        )
    if call.optional(_PEEPHOLES) and call.constant(_PEEPHOLES).values.any():
        raise Problem("An LSTM has peepholes", "Export a plain LSTM, as PyTorch and Keras make it.")


def _recurrent(call: Call) -> list[View]:
    """Gives every step's result, the last one, and for an LSTM the last cell."""
    sketch, is_batch_first = call.sketch, bool(call.attributes.get("layout"))
    source = held(sketch, call.view(), (0, 1, 2) if is_batch_first else (1, 0, 2))
    batches, steps, _ = source.dimensions
    _check_plain(call, steps)
    strides = _DIRECTIONS[call.attributes.get("direction", "forward")]
    results: list[list[Step]] = []
    for direction, operation in enumerate(_operations(call, len(strides))):
        order, shape = np.s_[:: strides[direction]], (batches, operation.hidden.weights.shape[1])
        sources = [along_steps(sketch, f"{call.name}/reversed", source, order)]
        sources += _start(call, direction, int(is_batch_first), shape)
        hidden = call.add(operation, *sources)
        ends = [hidden]
        if call.kind == "LSTM":
            ends.append(call.add(replace(operation, gives_cell=True), *sources))
        results.append([along_steps(sketch, f"{call.name}/reversed", hidden, order)])
        results[-1] += [along_steps(sketch, f"{call.name}/last", each, -1) for each in ends]
    views: list[View] = []
    for parts in zip(*results, strict=True):
        view = View.of(call.add(Concatenate(2), *parts) if parts[1:] else parts[0])
        places = view.places.reshape(batches, view.shape[1], len(strides), -1)
        places = places if is_batch_first else places.transpose(1, 2, 0, 3)
        views.append(view.moved(places.squeeze(int(is_batch_first)) if views else places))
    return views


TRANSLATORS = dict.fromkeys(_GATE_ORDER, _recurrent)
