"""Small seeded TFLite models, and inputs for any model."""

import math
import random

import numpy as np
import tflite

from support import flow_ops as ops
from support.edge_models import EDGE_MODELS
from support.random_layers import conv, dense, depthwise, start, transposed_conv

__all__ = [
    "EDGE_MODELS",
    "chained_model",
    "inputs_for",
    "pruned",
    "random_model",
    "spelled_prelu",
    "waisted_model",
]

_LAYER_MACS = 12_000
_LAYER_VALUES = 1_200
_DTYPES = {
    tflite.TensorType.INT8: np.int8,
    tflite.TensorType.UINT8: np.uint8,
    tflite.TensorType.FLOAT32: np.float32,
}


def inputs_for(model, seed=0):
    """Returns four input tensors: random, all lowest, all highest, and those two alternating."""
    graph = tflite.Model.GetRootAs(model).Subgraphs(0)
    tensor = graph.Tensors(graph.Inputs(0))
    shape, dtype = tuple(tensor.ShapeAsNumpy()), _DTYPES[tensor.Type()]
    rng = np.random.default_rng(seed)
    if dtype is np.float32:
        # Multiples of half a step, so that half of them are ties for the QUANTIZE that follows.
        ops = (graph.Operators(index) for index in range(graph.OperatorsLength()))
        results = (graph.Tensors(op.Outputs(0)) for op in ops)
        first = next(each for each in results if _DTYPES[each.Type()] is np.int8).Quantization()
        lowest, highest = -300 * first.Scale(0), 300 * first.Scale(0)
        noise = (rng.integers(-260, 260, shape) / 2 - first.ZeroPoint(0)) * first.Scale(0)
    else:
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
        noise = rng.integers(lowest, highest + 1, shape)
    extremes = ([lowest], [highest], [lowest, highest])
    return [each.astype(dtype) for each in (noise, *(np.resize(one, shape) for one in extremes))]


def random_model(seed):
    """Makes a few random layers, with skip connections, up to three outputs and mixed dtypes."""
    rng = random.Random(seed)
    dtype = rng.choice(["int8", "int8", "int8", "uint8", "float32"])
    flow = start((1, rng.randint(5, 16), rng.randint(3, 13), rng.randint(1, 4)), dtype, seed)
    if dtype != "int8":
        flow = flow.quantize()
    trunk = [_convolution(rng, flow)]
    for _ in range(rng.randint(2, 5)):
        trunk.append(rng.choice(_STEPS)(rng, trunk[-1]))
    ends = [trunk[-1], *rng.sample(trunk[:-1], rng.choice([0, 0, 1, 2]))]
    first, *others = (_edge(rng, rng.choice(_HEADS)(rng, end)) for end in ends)
    return first.to_bytes(*others)


def waisted_model(seed):
    """Puts wide layers between narrow ones, which is where tiles save RAM."""
    rng = random.Random(seed)
    flow = start((1, rng.randint(6, 14), rng.randint(12, 30), rng.randint(1, 2)), "int8", seed)
    for _ in range(rng.randint(1, 3)):
        wide = conv(flow, rng.randint(12, 32), rng.choice([1, 1, 2]), activation="RELU6")
        for _ in range(rng.randint(1, 2)):
            wide = rng.choice([_depthwise, _depthwise, _pool, _per_value, _residual])(rng, wide)
        narrow = conv(wide, rng.choice([flow.shape[3], 2]), 1)
        flow = narrow.add(flow) if narrow.shape == flow.shape else narrow
    return rng.choice(_HEADS)(rng, flow).to_bytes()


def chained_model(seed):
    """Puts runs of per-value and per-channel ops after convolutions and residual sums."""
    rng = random.Random(seed)
    side = rng.choice([3, 7, 7, 24])
    flow = start((1, side, side, 1), "int8", seed)
    taps = []
    for _ in range(2):
        flow = conv(flow, rng.choice([3, 5, 6, 8, 16]), 1)
        if rng.random() < 0.7:
            other, activation = conv(flow, flow.shape[3], 1), _activation(rng)
            flow = ops.binary(rng.choice(["ADD", "ADD", "SUB"]), flow, other, activation=activation)
        for _ in range(rng.randint(1, 3)):
            taps += [flow] * (rng.random() < 0.1)
            flow = rng.choice([_per_value, _by_channel, _by_channel, _gated])(rng, flow)
    return flow.to_bytes(*taps)


def spelled_prelu(flow, slopes):
    """PReLU as some converters write it: the larger of a value and its product with a slope."""
    leaked = ops.binary("MUL", flow, ops.constant(flow, slopes))
    scale = 1.1 * flow.quantization[0]
    sides = (each.quantize(quantization=(scale, -30)) for each in (leaked, flow))
    return ops.binary("MAXIMUM", *sides)


def _by_channel(rng, flow):
    values = [rng.uniform(-0.5, 1.2) for _ in range(rng.choice([1, *[flow.shape[3]] * 3]))]
    if kind := rng.choice(["ADD", "MUL", "PRELU", None, None]):
        return ops.binary(kind, flow, ops.constant(flow, values))
    return spelled_prelu(flow, values)


def _gated(rng, flow):
    return ops.binary("MUL", flow, ops.unary(flow, "LOGISTIC"))


def pruned(model, seed):
    """Zeroes whole filters, inputs and taps of a model's weights, and saturates some channels."""
    rng, data = np.random.default_rng(seed), bytearray(model)
    root, codes = tflite.Model.GetRootAs(data), tflite.BuiltinOperator
    graph = root.Subgraphs(0)

    def stored(index, dtype):
        tensor = graph.Tensors(index)
        return (
            root.Buffers(tensor.Buffer()).DataAsNumpy().view(dtype).reshape(tensor.ShapeAsNumpy())
        )

    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        code = root.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()
        if code in (codes.CONV_2D, codes.DEPTHWISE_CONV_2D, codes.FULLY_CONNECTED):
            weights, bias = stored(operator.Inputs(1), "i1"), stored(operator.Inputs(2), "<i4")
            for axis, length in enumerate(weights.shape):
                count = int(length * rng.choice([0, 0.35, 0.6]))
                weights.swapaxes(0, axis)[rng.choice(length, count, replace=False)] = 0
            bias[rng.random(len(bias)) < 0.15] = rng.choice([-1, -1, 1]) << 23
    return bytes(data)


def _activation(rng):
    return rng.choice(["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"])


def _window(rng, flow, dilations=(1, 1, 1, 2, 3), keep_shape=False):
    """Picks a window that fits `flow`: its size, its dilation and its other options."""
    lengths = flow.shape[1:3]
    size = tuple(rng.choice([1, 2, 3, 3, 3, 4, 5]) for _ in lengths)
    size = rng.choice([size, (size[0], size[0]), (3, 3)])
    dilation = tuple(rng.choice(dilations) for _ in lengths)
    if keep_shape:
        return size, dilation, {}
    fits = all(
        (n - 1) * gap + 2 < each for n, gap, each in zip(size, dilation, lengths, strict=True)
    )
    stride = tuple(rng.choice([1, 1, 1, 2, 2, 3]) if each > 4 else 1 for each in lengths)
    padding = rng.choice(["SAME", "VALID"]) if fits else "SAME"
    return size, dilation, {"stride": stride, "padding": padding}


def _convolution(rng, flow, outputs=None):
    size, dilation, options = _window(rng, flow, keep_shape=outputs is not None)
    values = math.prod(flow.shape)
    outputs = outputs or rng.randint(2, max(2, min(12, _LAYER_VALUES * flow.shape[3] // values)))
    if values * outputs * math.prod(size) > _LAYER_MACS:
        size = (min(size[0], 3), 1) if values * outputs * 3 <= _LAYER_MACS else 1
    options |= {"activation": _activation(rng), "per_channel": rng.random() < 0.8}
    return conv(flow, outputs, size, dilation=dilation, **options)


def _depthwise(rng, flow, keep_shape=False):
    size, dilation, options = _window(rng, flow, keep_shape=keep_shape)
    has_room = not keep_shape and 3 * math.prod(flow.shape) <= _LAYER_VALUES
    multiplier = rng.choice([1, 2, 3]) if has_room else 1
    return depthwise(
        flow, size, multiplier, dilation=dilation, activation=_activation(rng), **options
    )


def _pool(rng, flow):
    size, _, options = _window(rng, flow, dilations=[1])
    activation = rng.choice(["NONE", "NONE", "NONE", "RELU6"])
    return flow.pool(rng.choice(["MAX", "AVERAGE"]), size, activation=activation, **options)


def _padded(rng, flow):
    rows, columns = ((rng.randint(0, 2), rng.randint(0, 2)) for _ in range(2))
    return rng.choice([_convolution, _depthwise, _pool, _residual])(rng, flow.pad(rows, columns))


def _residual(rng, flow):
    branch = _depthwise(rng, flow, keep_shape=True)
    if rng.random() < 0.6:
        branch = _convolution(rng, branch, outputs=flow.shape[3])
    first, second = rng.sample([flow, branch], 2)
    return first.add(second, activation=_activation(rng))


def _regrouped(rng, flow):
    _, height, width, channels = flow.shape
    pixels = height * width
    rows = rng.choice([count for count in range(1, pixels + 1) if pixels % count == 0])
    return _depthwise(rng, flow.reshape(1, rows, -1, channels))


def _per_value(rng, flow):
    for _ in range(rng.randint(1, 2)):
        kind = rng.choice(["LOGISTIC", "TANH", "HARD_SWISH", "RELU", "RELU6", "LEAKY_RELU"])
        flow = ops.leaky_relu(flow, 0.2) if kind == "LEAKY_RELU" else ops.unary(flow, kind)
    return flow


def _arithmetic(rng, flow):
    kind = rng.choice(["ADD", "SUB", "MUL", "MUL", "MAXIMUM", "MINIMUM", "PRELU"])
    same = {"quantization": flow.quantization} if kind in ("MAXIMUM", "MINIMUM") else {}
    if kind == "PRELU" or rng.random() < 0.4:
        values = [rng.uniform(-0.5, 1) for _ in range(flow.shape[3])]
        return ops.binary(kind, flow, ops.constant(flow, values, **same))
    other = depthwise(flow, **same)
    if rng.random() < 0.5:
        other = other.mean(*rng.choice([(1, 2), (3,), (1,)]), keep_dims=True, **same)
    return ops.binary(kind, *rng.sample([flow, other], 2))


def _branches(rng, flow):
    axis = rng.choice([1, 2, 3, 3, 3])
    parts = (
        ops.split(flow, axis, [-1, flow.shape[axis] // 2]) if flow.shape[axis] > 1 else [flow] * 2
    )
    changed = depthwise(parts[1], quantization=flow.quantization)
    return ops.concatenate(rng.sample([parts[0], changed], 2), axis)


def _moved(rng, flow):
    if rng.random() < 0.3:
        return ops.transpose(flow, 0, *rng.choice([(2, 1, 3), (1, 3, 2)]))
    if rng.random() < 0.3:
        amounts = [(rng.randint(0, 1), rng.randint(0, 1)) for _ in range(3)]
        return ops.pad(flow, [(0, 0), *amounts], rng.choice([None, 0.5]))
    spans = [slice(rng.randint(0, n // 3), None, rng.choice([1, 1, 2])) for n in flow.shape]
    return ops.strided_slice(flow, *spans)


def _upsampled(rng, flow):
    _, height, width, channels = flow.shape
    if 4 * height * width * channels > _LAYER_VALUES:
        flow, height, width = flow.pool("MAX", 2, 2, "SAME"), -(-height // 2), -(-width // 2)
    kind = rng.choice(["NEAREST_NEIGHBOR", "BILINEAR", "TRANSPOSE_CONV"])
    if kind == "TRANSPOSE_CONV":
        return transposed_conv(flow, min(channels, 3), (rng.randint(2, 4),) * 2)
    options = rng.choice([{}, {"AlignCorners": True}, {"HalfPixelCenters": True}])
    return ops.resize(flow, kind, 2 * height, rng.choice([2 * width, width + 1]), **options)


def _classifier(rng, flow):
    features = rng.choice([flow.reshape, lambda *_: flow.mean(1, 2)])(1, -1)
    scores = dense(features, rng.randint(2, 7), per_channel=rng.random() < 0.5)
    return scores.softmax() if rng.random() < 0.6 else scores


def _per_pixel(rng, flow):
    scores = dense(flow, rng.randint(2, 4), flow.shape[3], keep_dims=rng.random() < 0.5)
    return scores.softmax(rng.choice([1.0, 0.5, 2.0]))


def _mean(rng, flow):
    return flow.mean(*rng.choice([(1,), (2,), (1, 2), (3,)]), keep_dims=rng.random() < 0.5)


def _edge(rng, flow):
    return rng.choice([lambda: flow] * 3 + [flow.dequantize, lambda: flow.quantize("uint8")])()


_STEPS = (_convolution, _depthwise, _pool, _padded, _residual, _residual, _regrouped)
_STEPS += (_per_value, _arithmetic, _arithmetic, _branches, _moved, _upsampled)
_HEADS = (_classifier, _classifier, _per_pixel, _mean, lambda rng, flow: flow)
