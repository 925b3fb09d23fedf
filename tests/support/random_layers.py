"""`Flow` layers with seeded random weights."""

import math

import numpy as np

from model_making.flow import Flow
from support import flow_ops

SAMPLES = 6


def start(shape, dtype="int8", seed=0):
    """Starts a model. Its samples cover the input's range, and the seed picks a zero point."""
    rng = np.random.default_rng(seed)
    low = -rng.uniform(0, 4)
    return Flow.start(rng.uniform(low, low + 4, (SAMPLES, *shape)), dtype)


def image(height, width, channels, dtype="int8"):
    return start((1, height, width, channels), dtype, seed=(height, width, channels))


def filters(flow, shape, per_channel=True):
    """Picks weights and biases that keep the results centred, and about as large as `flow`."""
    rng = np.random.default_rng(
        [flow.tensor.index, *flow.shape, *shape, flow.quantization[1] + 128]
    )
    depth = math.prod(shape[1:])
    gains = rng.uniform(0.7, 1.4, shape[0]) * 2 / max(flow.samples.std(), 0.05) / depth**0.5
    weights = rng.uniform(-1, 1, (shape[0], depth)) * gains[:, None]
    bias = rng.normal(0.3, 0.3, shape[0]) - weights.sum(axis=1) * flow.samples.mean()
    scale = None if per_channel else np.abs(weights).max() / 127
    return {"weights": weights.reshape(shape), "bias": bias, "weight_scale": scale}


def conv(flow, outputs, size=3, *, groups=1, per_channel=True, **options):
    rows, columns = (size, size) if isinstance(size, int) else size
    shape = (outputs, rows, columns, flow.shape[3] // groups)
    return flow.conv(**filters(flow, shape, per_channel) | options)


def depthwise(flow, size=3, multiplier=1, **options):
    channels = flow.shape[3]
    return conv(flow, channels * multiplier, size, groups=channels, depthwise=True, **options)


def transposed_conv(flow, outputs, size, *, per_channel=True, **options):
    return flow_ops.transposed_conv(
        flow, **filters(flow, (outputs, *size, flow.shape[3]), per_channel) | options
    )


def dense(flow, outputs, depth=None, *, per_channel=True, **options):
    shape = (outputs, depth or math.prod(flow.shape))
    return flow.dense(**filters(flow, shape, per_channel) | options)
