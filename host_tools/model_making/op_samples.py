"""One mid-sized model for each op, with seeded random weights, for the benchmark.

python -m model_making.op_samples FOLDER && rowcast benchmark FOLDER
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from . import flow_ops as ops
from .flow import Floats, Flow

SHAPE = (1, 24, 24, 32)
_CHANNELS = SHAPE[3]
_BORDER = [(0, 0), (1, 1), (1, 1), (0, 0)]
_ALL = slice(None)


def _noise(*shape: int) -> Floats:
    return np.random.default_rng(shape).uniform(-1, 1, shape)


def _start(shape: tuple[int, ...] = SHAPE, dtype: str = "int8") -> Flow:
    return Flow.start(2 * _noise(2, *shape), dtype)


def _pair(kind: str, flow: Flow) -> Flow:
    """The second operand is a cheap move, so that the op is most of the model."""
    return ops.binary(kind, flow, ops.transpose(flow, 0, 2, 1, 3))


def _by_channel(kind: str, flow: Flow) -> Flow:
    same = flow.quantization if kind in ("MAXIMUM", "MINIMUM") else None
    return ops.binary(kind, flow, ops.constant(flow, _noise(_CHANNELS), quantization=same))


def _channel_shuffle(flow: Flow) -> Flow:
    return ops.transpose(flow.reshape(*SHAPE[:3], 2, -1), 0, 1, 2, 4, 3).reshape(*SHAPE)


def _uint8(layer: Callable[[Flow], Flow]) -> Flow:
    return ops.with_uint8_weights(layer(_start(dtype="uint8")), zero_point=100)


def _conv(size: int, flow: Flow, groups: int = 1, weight_scale: float | None = None) -> Flow:
    weights = _noise(_CHANNELS, size, size, _CHANNELS // groups)
    return flow.conv(
        weights, _noise(_CHANNELS), depthwise=groups == _CHANNELS, weight_scale=weight_scale
    )


_PAIRS = ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")
_LAYERS: dict[str, Callable[[Flow], Flow]] = {
    **{
        kind.lower(): partial(ops.unary, kind=kind)
        for kind in ("LOGISTIC", "TANH", "HARD_SWISH", "RELU", "RELU6")
    },
    **{kind.lower(): partial(_pair, kind) for kind in _PAIRS},
    **{f"{kind.lower()}_constant": partial(_by_channel, kind) for kind in _PAIRS},
    "prelu": partial(_by_channel, "PRELU"),
    "leaky_relu": partial(ops.leaky_relu, slope=0.1),
    "quantize": lambda flow: flow.quantize(quantization=(0.02, 9)),
    "mul_broadcast": lambda flow: ops.binary("MUL", flow, flow.mean(1, 2, keep_dims=True)),
    "conv_1x1": partial(_conv, 1),
    "conv_3x3": partial(_conv, 3),
    "conv_grouped": partial(_conv, 3, groups=4),
    "conv_1d": lambda flow: flow.reshape(1, 1, -1, _CHANNELS).conv(_noise(16, 1, 5, _CHANNELS)),
    "depthwise": partial(_conv, 3, groups=_CHANNELS),
    "fully_connected": lambda flow: flow.reshape(-1, 768).dense(_noise(32, 768)),
    "transpose_conv": lambda flow: ops.transposed_conv(flow, _noise(8, 3, 3, _CHANNELS)),
    "max_pool": lambda flow: flow.pool("MAX", 2, 2),
    "average_pool": lambda flow: flow.pool("AVERAGE", 2, 2),
    "mean": lambda flow: flow.mean(1, 2),
    "mean_channels": lambda flow: flow.mean(3),
    "sum": lambda flow: ops.total(flow, 1, 2),
    "reduce_max": lambda flow: ops.reduce_max(flow, 1, 2),
    "arg_max": lambda flow: ops.arg_max(flow, 3),
    "softmax": lambda flow: flow.softmax(),
    "log_softmax": ops.log_softmax,
    "concatenation": lambda flow: ops.concatenate([flow, flow], 3),
    "split": lambda flow: ops.split(flow, 3, 2)[1],
    "slice": lambda flow: ops.sliced(flow, (0, 2, 2, 0), (1, 20, 20, _CHANNELS)),
    "strided_slice": lambda flow: ops.strided_slice(flow, _ALL, *[slice(0, None, 2)] * 2, _ALL),
    "transpose": lambda flow: ops.transpose(flow, 0, 3, 1, 2),
    "channel_shuffle": _channel_shuffle,
    "reshape": lambda flow: flow.reshape(1, 12, 48, _CHANNELS).pool("MAX", 1, 12),
    "pad_channels": lambda flow: ops.pad(flow, [(0, 0), (0, 0), (0, 0), (0, 16)]),
    "padv2": lambda flow: ops.pad(flow, _BORDER, 1.0),
    "mirror_pad": lambda flow: ops.mirror_pad(flow, _BORDER),
    "depth_to_space": lambda flow: ops.shuffle_blocks(flow, "DEPTH_TO_SPACE", 2),
    "resize_nearest": lambda flow: ops.resize(flow, "NEAREST_NEIGHBOR", 48, 48),
    "resize_bilinear": lambda flow: ops.resize(flow, "BILINEAR", 48, 48, HalfPixelCenters=True),
}
SAMPLES: dict[str, Callable[[], Flow]] = {
    **{name: partial(lambda layer: layer(_start()), layer) for name, layer in _LAYERS.items()},
    "float_input": lambda: _start((1, 64, 64, 3), "float32").quantize(),
    "nchw_input": lambda: ops.transpose(_start((1, 3, 64, 64)), 0, 2, 3, 1),
    "uint8_conv": partial(_uint8, partial(_conv, 1, weight_scale=0.01)),
    "uint8_depthwise": partial(_uint8, partial(_conv, 3, groups=_CHANNELS, weight_scale=0.01)),
}


def write_samples(folder: Path) -> list[Path]:
    """Writes `folder`/models/op_NAME.tflite, as `rowcast benchmark` expects them."""
    (folder / "models").mkdir(parents=True, exist_ok=True)
    paths = [folder / "models" / f"op_{name}.tflite" for name in SAMPLES]
    for path, make in zip(paths, SAMPLES.values(), strict=True):
        path.write_bytes(make().to_bytes())
    return paths


if __name__ == "__main__":
    (target,) = sys.argv[1:]
    print(f"Wrote {len(write_samples(Path(target)))} models.")
