"""Small TFLite models, each an edge case for a kernel, the planner or the importer."""

import numpy as np

from support import edge_ops  # noqa: F401
from support.edge_registry import EDGE_MODELS, each, edge
from support.random_layers import conv, dense, depthwise, image, start

__all__ = ["EDGE_MODELS"]


def _every_window(flow, size=3, **options):
    options = {"padding": "SAME", **options}
    pools = (flow.pool(kind, size, **options) for kind in ("MAX", "AVERAGE"))
    return conv(flow, 3, size, **options), depthwise(flow, size, **options), *pools


@edge(**each(*range(1, 10), 15, 16, 17, 33))
def channels(count):
    flow = conv(image(4, 3, count), count, 1)
    flow = flow.add(depthwise(flow))
    return conv(flow, 3), flow.pool("MAX", 2), flow.mean(1, 2), flow.softmax()


@edge(**each(*range(1, 10)))
def width(pixels):
    flow = conv(image(4, pixels, 3), 4, 1)
    return *_every_window(flow), *_every_window(flow, stride=2)


@edge(one_high=(1, 7), one_pixel=(1, 1), two_by_two=(2, 2), tall=(40, 2))
def map_of(height, pixels):
    return _every_window(image(height, pixels, 3))


@edge(
    five=(5, 1, "SAME"),
    seven=(7, 1, "SAME"),
    seven_valid=(7, 1, "VALID"),
    even=((2, 4), 1, "SAME"),
    larger_than_input=((11, 13), 1, "SAME"),
    whole_input=((9, 8), 1, "VALID"),
    stride_2=(3, 2, "SAME"),
    stride_2_valid=(3, 2, "VALID"),
    stride_3=(5, 3, "SAME"),
    mixed_strides=(3, (1, 3), "SAME"),
    stride_over_window=(2, 3, "VALID"),
    strided_point=(1, 2, "SAME"),
    stride_over_input=(3, 12, "SAME"),
    unread_last_rows=(2, 5, "VALID"),
)
def window(size, stride, padding):
    return _every_window(conv(image(9, 8, 1), 2, 1), size, stride=stride, padding=padding)


@edge(two=(2, 1, "SAME"), mixed=((3, 2), 1, "VALID"), strided=(2, 2, "SAME"), wide=(9, 1, "SAME"))
def dilation(gap, stride, padding):
    flow, options = image(9, 8, 3), {"dilation": gap, "stride": stride, "padding": padding}
    return conv(flow, 4, **options), depthwise(flow, **options)


@edge(one_by_8=(1, 8), three_by_2=(3, 2), two_by_5=(2, 5))
def depth_multiplier(count, multiplier):
    return depthwise(image(6, 5, count), 3, multiplier, stride=(2, 1))


@edge()
def grouped():
    return conv(image(5, 4, 6), 4, groups=2)


@edge(lowest=([-128],), highest=([127],), alternating=([-128, 127],), zero=([0],))
def weights(pattern):
    def filled(*shape):
        return np.resize(np.array(pattern, np.int8), shape)

    flow = image(4, 5, 16)
    return (
        conv(flow, 3, weights=filled(3, 3, 3, 16), bias=np.arange(3.0)),
        conv(flow, 5, weights=filled(5, 1, 1, 16), bias=np.arange(5.0)),
        depthwise(flow, weights=filled(16, 3, 3, 1), bias=np.zeros(16)),
        dense(flow, 2, weights=filled(2, 320), bias=np.arange(2.0)),
    )


@edge(above_one=(1.7,), large=(37.0,), one=(1.0,), half=(0.5,), tiny=(3e-7,), vanishing=(1e-11,))
def factor(value):
    flow = image(4, 5, 2)
    small = np.array([[1, 0], [-1, 1], [2, -1], [0, -1]], np.int8)
    bias = (np.array([0, 3, -20, 50]) / max(value, 1e-7)).astype(np.int32)
    options = {"weight_scale": [value] * 4, "quantization": (flow.quantization[0], 3)}
    return flow.conv(small.reshape(4, 1, 1, 2), bias, **options), flow.dense(small, bias, **options)


@edge()
def dead_channels():
    flow = image(4, 4, 4)
    bias = np.array([2**30 - 9, -(2**30) + 9, 2**30 + 999, -(2**30) - 999], np.int32)
    options = {"weight_scale": [3e-8, 3e-8, 1e-9, 7e-8], "quantization": (flow.quantization[0], -9)}
    values = np.random.default_rng(0).integers(-127, 128, (4, 3, 3, 4), np.int8)
    return (
        flow.conv(values, bias, **options),
        flow.conv(values[..., :1], bias, depthwise=True, **options),
    )


@edge()
def no_bias():
    flow = image(4, 4, 3)
    return conv(flow, 2, bias=None), depthwise(flow, bias=None), dense(flow, 3, bias=None)


@edge(**each("RELU", "RELU6", "RELU_N1_TO_1"))
def activation(name):
    # The int8 range is wider than the activation's, so only the clamp limits the values.
    wide = {"activation": name, "quantization": (0.07, -20)}
    flow = conv(
        image(5, 4, 2), 3, quantization=(0.07, -20), weight_scale=0.04, bias=np.full(3, 4.0)
    )
    pools = (flow.pool(kind, 2, activation=name) for kind in ("MAX", "AVERAGE"))
    return conv(flow, 2, **wide), flow.add(depthwise(flow), **wide), dense(flow, 9, **wide), *pools


@edge(lowest=(-128,), highest=(127,))
def zero_point(value):
    flow = image(5, 4, 3).quantize(quantization=(0.01, value))
    return *_every_window(flow), flow.mean(1, 2), flow.add(depthwise(flow))


@edge(
    even=((1, 1), (1, 1), "VALID"),
    far_end=((0, 1), (0, 1), "VALID"),
    beyond_window=((4, 5), (5, 4), "VALID"),
    and_same=((2, 0), (1, 2), "SAME"),
)
def pad(rows, columns, padding):
    flow = conv(image(5, 4, 2), 3, 1).pad(rows, columns)
    return _every_window(flow, stride=(2, 1), padding=padding)


@edge()
def pad_written_out():
    flow = image(4, 3, 2).pad((1, 0), (0, 2)).pad((1, 2), (1, 0))
    return flow, flow.add(depthwise(flow)), flow.mean(1, 2), dense(flow.reshape(1, -1), 3)


@edge(
    rows=(1,),
    columns=(2,),
    both=(2, 1),
    channels=(-1,),
    rows_and_channels=(1, 3),
    everything=(1, 2, 3),
    batch=(0,),
)
def mean(*axes):
    flow = conv(image(5, 7, 2), 3)
    return flow.mean(*axes), flow.mean(*axes, keep_dims=True, quantization=flow.quantization)


@edge(cells=((1, 4, 5, 3), 1.0), one_class=((1, 3, 1), 1.0), many=((1, 300), 1.0))
@edge(sharp=((1, 6, 7), 40.0), flat=((1, 6, 7), 0.01))
def softmax(shape, beta):
    return start(shape).softmax(beta)


@edge(merge=(3, 8, 3), split=(12, 2, 3), uneven=(4, 6, 3), channels=(9, 4, 2), one_row=(1, 24, 3))
def reshape(*shape):
    return depthwise(conv(image(6, 4, 2), 3).reshape(1, *shape))


@edge()
def reshape_at_edges():
    flow = start((1, 60), "float32").reshape(1, 6, 5, 2).quantize()
    return conv(flow, 3).reshape(1, -1).dequantize().reshape(1, 9, 10)


@edge(pixel=(3,), two_pixels=(6,), row=(12,), two_rows=(24,), all=(72,), uneven=(9,), part=(2,))
def dense_over(depth):
    flow = conv(image(6, 4, 2), 3).reshape(-1, depth)
    return dense(flow, 5, depth), dense(flow, 2, depth, per_channel=False)


@edge()
def sequence():
    flow = start((1, 20, 3)).pad((2, 1)).reshape(1, 1, 23, 3)
    flow = conv(flow, 4, (1, 5), stride=(1, 2)).pool("MAX", (1, 2), (1, 2))
    return dense(flow.reshape(1, -1, 4).mean(1), 3)


@edge()
def long_skip():
    flow = conv(image(14, 4, 2), 3)
    return flow.add(depthwise(depthwise(conv(flow, 3, 5), 3, dilation=2)))


@edge()
def strided_branches():
    flow = image(11, 6, 2)
    return conv(conv(flow, 4, stride=2), 4).add(conv(flow, 4, 1, stride=2))


@edge()
def add_across_layouts():
    flow = conv(image(4, 6, 2), 2)
    return flow.add(depthwise(flow.reshape(1, 8, 3, 2)).reshape(1, 4, 6, 2))


@edge(fine=(0.05,), coarse=(30.0,))
def add_scale(ratio):
    flow = image(6, 6, 4)
    other = depthwise(flow, weight_scale=1e-4, bias=None)
    return flow.add(other, quantization=(flow.quantization[0] * ratio, 5))


@edge()
def outputs_shared():
    flow = image(5, 4, 2)
    inner = conv(flow, 3)
    return depthwise(inner), inner, inner.reshape(1, -1), flow


@edge()
def unused_branch():
    flow = image(5, 4, 2)
    depthwise(conv(flow, 5))
    return conv(flow, 3)


@edge(same=(None,), rescaled=((0.011, 90),))
def uint8_edges(quantization):
    inner = quantization and (quantization[0], quantization[1] - 128)
    flow = image(5, 4, 3, "uint8").quantize(quantization=inner)
    return conv(flow, 3).quantize("uint8", quantization)


@edge()
def float_edges():
    flow = conv(image(5, 4, 3, "float32").quantize(), 3).dequantize()
    return flow, flow.quantize(quantization=(0.021, 7))


@edge()
def uint8_through_floats():
    return conv(image(5, 4, 3, "uint8").dequantize().quantize(quantization=(0.021, 7)), 2)


@edge()
def dynamic_batch():
    flow = dense(conv(image(5, 4, 2), 3).reshape(1, -1), 4)
    for tensor in flow.writer.tensors:
        if not tensor.data:
            tensor.signature = (-1, *tensor.shape[1:])
    return flow
