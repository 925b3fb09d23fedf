"""Rounds a layer's weights so that their errors cancel on inputs like the samples.

The weights of a filter are rounded one by one, and those still to come make up for the error so
far, as far as their inputs are correlated. The method is known as GPTQ.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..floats.steps import Floats
from ..floats.weighted import Conv, Dense, Reals
from ..floats.windows import taps

# The work grows with the cube of a filter's size. A larger one is rounded to the nearest steps.
_LARGEST_FILTER = 2048
_MOST_PATCHES = 4096
_PATCHES_PER_WEIGHT = 16
_LEAST_DAMPING = 0.01


def patches_wanted(layer: Conv | Dense, channels: int, most_values: int) -> int:
    size = layer.weights[0].size
    if layer.scales is not None or not 1 < size <= _LARGEST_FILTER:
        return 0
    values = size // layer.weights.shape[-1] * channels
    return min(_MOST_PATCHES, 256 + _PATCHES_PER_WEIGHT * size, most_values // values)


def patches(layer: Conv | Dense, source: Floats, count: int, random: np.random.Generator) -> Floats:
    """What the filters cover at up to `count` places, as places x taps x channels."""
    if isinstance(layer, Conv):
        under = [each for _, _, each in taps(source, layer.rows, layer.columns)]
    else:
        under = [source.reshape(1, -1, source.shape[-1])]
    height, width, _ = under[0].shape
    places = np.divmod(random.choice(height * width, min(count, height * width), False), width)
    return np.stack([each[places] for each in under], axis=1)


def rounded(layer: Conv | Dense, seen: Reals | None, mean: Floats) -> Conv | Dense:
    """`seen` holds patches. The bias makes up for the error left on an input of this mean."""
    steps = np.where(layer.steps > 0, layer.steps, 1)
    levels: Reals = layer.weights.reshape(len(steps), -1) / steps[:, None]
    if seen is None or len(seen) < 2:
        levels = np.rint(levels)
    else:
        count, _, channels = seen.shape
        groups = channels // layer.weights.shape[-1]
        inputs = seen.reshape(count, -1, groups, channels // groups).transpose(2, 0, 1, 3)
        grouped = levels.reshape(groups, -1, levels.shape[1])
        levels = _with_feedback(grouped, inputs.reshape(groups, count, -1))
    weights = (levels.reshape(len(steps), -1) * steps[:, None]).reshape(layer.weights.shape)
    drift = replace(layer, weights=weights - layer.weights, bias=0 * layer.bias).evaluate(mean)
    bias = layer.bias - drift.reshape(-1, len(steps)).mean(axis=0)
    return replace(layer, weights=weights, bias=bias, scales=layer.steps)


def _with_feedback(levels: Reals, inputs: Reals) -> Reals:
    """`levels` is groups x filters x weights, and `inputs` is groups x patches x weights."""
    _, count, size = inputs.shape
    centred = inputs - inputs.mean(axis=1, keepdims=True, dtype=np.float64)
    covariance = centred.swapaxes(1, 2) @ centred
    variances = np.einsum("gii->gi", covariance)
    # Few patches show correlations that are only chance, so they are trusted less.
    typical = variances.mean(axis=1, keepdims=True)
    variances += variances * (size / count) + _LEAST_DAMPING * np.where(typical > 0, typical, 1)
    # Going from the last weight to the first, this says how much of each error a weight takes on.
    factor = np.linalg.cholesky(covariance)
    shares = (factor / np.einsum("gii->gi", factor)[:, None]).swapaxes(1, 2).copy()
    exact = levels.swapaxes(1, 2)
    errors = np.zeros(exact.shape)
    for at in reversed(range(size)):
        wanted = exact[:, at] + (shares[:, at, None, at:] @ errors[:, at:])[:, 0]
        errors[:, at] = exact[:, at] - np.rint(wanted).clip(-127, 127)
    return np.asarray(np.rint(exact - errors).swapaxes(1, 2))
