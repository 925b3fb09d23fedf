"""Fits the new last layer, by logistic regression, and quantises it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...frontend.floats.steps import HEADROOM, Floats
from ...frontend.floats.weighted import Dense
from ...frontend.int8.layers import Result
from ...frontend.int8.values import quantization_for
from ...ir.graph import Node
from ...ir.ops.convolution import Convolution
from ...ir.ops.softmax import Softmax
from ...ir.spans import Span, Window
from ...ir.tensors import Shape, Tensor

_STEPS, _MOMENTUM = 400, 0.95
_PENALTY = 10  # on the squared weights, against the summed loss of the photos
_POWER_STEPS = 20
_FEATURES_KEPT, _KEPT_PER_CLASS = 256, 16
_RIDGE = 0.01


def fit(features: Floats, truths: NDArray[np.intp], photos: int) -> Dense:
    """`features` has a row for each view of that many photos. Each class counts alike."""
    mean, spread = features.mean(axis=0), _spread(features)
    inputs = np.column_stack([(features - mean) / spread, np.ones(len(features), np.float32)])
    wanted = np.eye(truths.max() + 1, dtype=np.float32)[truths]
    shares = wanted @ (1 / wanted.sum(axis=0, keepdims=True).T) / wanted.shape[1]
    penalty = _PENALTY / photos * features.shape[1] / 1024
    rate = 1 / (_largest_variance(inputs * np.sqrt(shares)) / 2 + penalty)
    weights = velocity = np.zeros((inputs.shape[1], wanted.shape[1]), np.float32)
    for _ in range(_STEPS):
        ahead = weights + _MOMENTUM * velocity
        logits = inputs @ ahead
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        errors = shares * (odds / odds.sum(axis=1, keepdims=True) - wanted)
        velocity = _MOMENTUM * velocity - rate * (inputs.T @ errors + penalty * ahead)
        weights = weights + velocity
    filters = weights[:-1].T / spread
    return Dense(filters, weights[-1] - filters @ mean, None)


def narrowed(head: Dense, features: Floats) -> Dense:
    """Much the same layer, from the features that matter most. The others get weights of zero.

    The compiler drops the filters that made those, which are often half of a base's weights.
    """
    count = max(_FEATURES_KEPT, _KEPT_PER_CLASS * len(head.weights))
    if features.shape[1] <= count:
        return head
    kept = np.argsort(-np.linalg.norm(head.weights, axis=0) * features.std(axis=0))[:count]
    mean, spread, logits = features.mean(axis=0), _spread(features)[kept], head.evaluate(features)
    inputs = ((features - mean)[:, kept] / spread).astype(np.float64)
    products = inputs.T @ inputs + _RIDGE * len(inputs) * np.eye(count)
    weights = np.zeros_like(head.weights)
    weights[:, kept] = np.linalg.solve(products, inputs.T @ logits).T / spread
    return Dense(weights, logits.mean(axis=0) - weights @ mean, None)


def _spread(features: Floats) -> Any:
    """A feature that hardly varies is mostly rounding, so it is not stretched all the way."""
    deviation = features.std(axis=0)
    return deviation + (deviation.mean() or 1) / 2


def _largest_variance(inputs: NDArray[Any]) -> float:
    """It is along the rows' main direction, and bounds how long a safe step is."""
    direction = np.random.default_rng(0).standard_normal(inputs.shape[1], np.float32)
    for _ in range(_POWER_STEPS):
        direction = inputs.T @ (inputs @ (direction / np.linalg.norm(direction)))
    return float(np.linalg.norm(direction))


def with_head(nodes: Sequence[Node], head: Dense, features: Floats) -> list[Node]:
    """Adds the layer and a softmax. The features show what range the layer needs."""
    source, shape = nodes[-1].tensor, Shape(1, 1, len(head.weights))
    logits = HEADROOM * head.evaluate(features)
    scale = quantization_for(float(logits.min()), float(logits.max()))
    weights, bias, factors = head.filters(source.scale, Result("head", scale))[:3]
    window = Window(Span(source.shape.height), Span(source.shape.width))
    layer = Convolution(window, weights.reshape(-1, *source.shape).astype(np.int8), bias, factors)
    return [
        *nodes,
        Node("head", layer, (len(nodes) - 1,), Tensor(shape, *scale)),
        Node("softmax", Softmax(), (len(nodes),), Tensor(shape, 1 / 256, -128)),
    ]
