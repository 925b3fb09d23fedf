"""More edge models: activations, arithmetic, movement, upsampling and channels-first layouts."""

import numpy as np

from support import flow_ops as ops
from support.edge_registry import each, edge
from support.flow_ops import binary, concatenate, constant, transpose, unary
from support.random_layers import conv, dense, depthwise, image, start, transposed_conv

ALL = slice(None)


def _noise(*shape):
    return np.random.default_rng(shape).uniform(-1, 2, shape)


def _like(flow, layer, *arguments, **options):
    return layer(flow, *arguments, quantization=flow.quantization, **options)


@edge(**each("LOGISTIC", "TANH", "HARD_SWISH", "RELU", "RELU6", "ELU", "ABS"))
def per_value(kind):
    flow = image(6, 5, 3)
    return unary(flow, kind), unary(flow.quantize(quantization=(0.11, 9)), kind)


@edge(gentle=(0.1,), steep=(1.7,), negative=(-0.3,), flat=(0.0,))
def leaky_relu(slope):
    return ops.leaky_relu(image(5, 4, 3), slope)


@edge()
def chain_that_rejoins():
    flow = conv(image(5, 4, 2), 5)
    gate = unary(binary("ADD", flow, constant(flow, 3.0)), "RELU6")
    swish = binary("MUL", binary("MUL", flow, gate), constant(flow, 1 / 6))
    return binary("MUL", swish, unary(swish, "LOGISTIC")), binary("MUL", flow, flow)


@edge()
def chain_by_channel():
    flow = image(5, 4, 3)
    centred = binary("SUB", flow, constant(flow, [0.4, -0.5, 0.1]))
    return conv(unary(binary("MUL", centred, constant(flow, [1.5, 0.7, -2.0])), "TANH"), 2)


@edge(**each("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"))
def pairs(kind):
    flow = image(4, 3, 5)
    other = _like(flow, depthwise)
    smaller = (
        ops.reduce_max(other, *axes, keep_dims=True) for axes in [(1, 2), (3,), (1,), (2, 3)]
    )
    channels, pixels, row, column = smaller
    operands = [(flow, other), (flow, channels), (pixels, flow), (flow, row), (column, flow)]
    operands += [(row, column), (flow, channels.reshape(5)), (flow, ops.reduce_max(other, 1, 2, 3))]
    return tuple(binary(kind, first, second) for first, second in operands)


@edge(**each("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "PRELU"))
def constants(kind):
    flow = image(4, 3, 6)
    same = {"quantization": flow.quantization} if kind in ("MAXIMUM", "MINIMUM") else {}
    shapes = [(1,), (6,), (1, 1, 6), (3, 6), (4, 1, 1), (4, 3, 1), (4, 1, 6), (1, 4, 3, 6)]
    operands = [(flow, constant(flow, _noise(*shape), **same)) for shape in shapes]
    if kind != "PRELU":
        narrow = ops.reduce_max(flow, 3, keep_dims=True)
        operands += [operands[0][::-1], operands[1][::-1], (narrow, operands[1][1])]
    return tuple(binary(kind, first, second) for first, second in operands)


@edge(fine=(0.02,), whole=(400.0,), coarse=(1e-5,))
def multiply_scale(factor):
    flow = image(6, 6, 4)
    other = depthwise(flow)
    scale = flow.quantization[0] * other.quantization[0] / factor
    return (
        binary("MUL", flow, other, quantization=(scale, -7)),
        binary("MUL", flow, other, quantization=(scale, 20), activation="RELU"),
    )


@edge(pixels=(1, 4, 3, 5), vector=(1, 200), pairs=(1, 300, 2))
def unit_length(*shape):
    flow = start(shape)
    return ops.unit_length(flow), ops.unit_length(flow.quantize(quantization=(1.5, 3)))


@edge()
def layer_normalization():
    flow = conv(image(4, 3, 2), 6)
    mean = flow.mean(3, keep_dims=True)
    squares = binary("SQUARED_DIFFERENCE", flow, mean)
    variance = binary("ADD", squares.mean(3, keep_dims=True), constant(flow, 0.01))
    normal = binary("MUL", binary("SUB", flow, mean), unary(variance, "RSQRT"))
    return normal, binary("SQUARED_DIFFERENCE", constant(flow, _noise(6)), normal)


@edge()
def mean_of_centred_values():
    """Converters give such a result a scale near zero."""
    return image(40, 40, 3).mean(1, 2, quantization=(1e-5, 0))


@edge()
def smallest():
    flow = image(4, 3, 5)
    return tuple(ops.reduce_max(flow, *axes, kind="MIN") for axes in [(1, 2), (3,)])


@edge(**each("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "EQUAL", "NOT_EQUAL"))
def selection(kind):
    flow = image(8, 8, 4)
    mask = binary(kind, flow, constant(flow, 0.2))
    return ops.select(mask, flow, _like(flow, ops.leaky_relu, -0.5)), mask


@edge()
def nearly_dead_channels():
    """Their biases are as large as converters allow, and their results take a few values."""
    weights = np.random.default_rng(0).integers(-127, 128, (4, 3, 3, 64), np.int8)
    bias = np.array([1 << 30, 9, -(1 << 30), 700_000_000], np.int32)
    flow = image(4, 3, 64)
    scales = np.array([1e-7, 2e-4, 1.1e-7, 1.7e-7]) / flow.quantization[0]
    return flow.conv(weights, bias, weight_scale=scales, quantization=(1.0, 0))


@edge()
def channels_first_shuffle():
    planes = transpose(conv(image(4, 3, 2), 6), 0, 3, 1, 2)
    shuffled = transpose(planes.reshape(1, 2, 3, 4, 3), 0, 2, 1, 3, 4).reshape(1, 6, 4, 3)
    return conv(transpose(shuffled, 0, 2, 3, 1), 2), transpose(planes.reshape(1, 6, 12), 0, 2, 1)


@edge()
def constant_mask():
    flow = image(4, 3, 5)
    mask = constant(flow, _noise(*flow.shape) > 0.5, dtype="bool")
    others = _like(flow, depthwise), constant(flow, 0.3, quantization=flow.quantization)
    return tuple(ops.select(mask, flow, other) for other in others)


@edge()
def mask_from_floats():
    flow = image(8, 8, 4)
    floats = flow.dequantize()
    mask = binary("GREATER", floats, constant(floats, 0.2))
    return ops.select(mask, flow, constant(flow, 0.1, quantization=flow.quantization))


@edge()
def gathered():
    flow, indices = conv(image(4, 3, 2), 3), np.array([[[0, 3], [0, 1]], [[0, 1], [0, 0]]])
    return ops.moved(flow, "GATHER_ND", lambda x: x[indices[..., 0], indices[..., 1]], [indices])


@edge()
def squeeze_and_excite():
    flow = conv(image(6, 5, 2), 8)
    gate = unary(dense(dense(flow.mean(1, 2), 3, activation="RELU"), 8), "LOGISTIC")
    return conv(binary("MUL", flow, gate.reshape(1, 1, 1, 8)), 3, 1)


@edge(rows=(1,), columns=(2,), channels=(-1,), batch=(0,))
def joined(axis):
    flow = image(4, 3, 4)
    sizes = [1, -1, -1, -1]
    sizes[axis] = 1
    part = ops.sliced(_like(flow, depthwise), [0] * 4, sizes)
    fixed = constant(flow, _noise(*part.shape), quantization=flow.quantization)
    return concatenate([flow, part, flow], axis), concatenate([fixed, flow], axis)


@edge()
def detection_heads():
    flow = conv(image(6, 4, 2), 6)
    heads = [flow, _like(flow, conv, 6, stride=2), _like(flow, conv, 9, stride=6)]
    boxes = concatenate([head.reshape(1, -1, 3) for head in heads], 1)
    flat = concatenate([head.reshape(1, -1) for head in heads], 1)
    return ops.strided_slice(boxes, ALL, ALL, slice(1, 3)), boxes.softmax(), flat


@edge(rows=(1,), columns=(2,), channels=(-1,))
def split(axis):
    flow = conv(image(6, 6, 2), 6)
    return *ops.split(flow, axis, 3), *ops.split(flow, axis, [1, -1, 2])


@edge(rows=(1,), channels=(3,))
def packed(axis):
    parts = ops.unpack(image(3, 4, 3), axis)
    return concatenate(parts[::-1], axis, pack=True), concatenate(parts, 2, pack=True)


@edge(
    crop=(ALL, slice(1, 5), slice(2, 4)),
    last_rows=(ALL, slice(-2, None)),
    every_other=(ALL, slice(None, None, 2), slice(1, None, 2), ALL),
    backwards=(ALL, slice(None, None, -1), slice(3, 0, -2), slice(None, None, -1)),
    one_row=(0, 3),
    one_channel=(ALL, ALL, ALL, -1),
    past_the_end=(ALL, slice(2, 99), slice(-99, 3), slice(1, 3)),
)
def strided_slice(*index):
    return ops.strided_slice(conv(image(7, 5, 2), 4), *index, *[ALL] * (4 - len(index)))


@edge(**{"".join(map(str, o)): o for o in [(0, 2, 1, 3), (0, 3, 1, 2), (0, 1, 3, 2), (3, 2, 1, 0)]})
def transposed(*order):
    flow = transpose(conv(image(5, 4, 2), 3), *order)
    return flow, flow.softmax(), dense(flow.reshape(1, -1), 2)


@edge(two=(2,), three=(3,))
def channel_shuffle(groups):
    flow = conv(image(4, 5, 2), 12).reshape(1, 4, 5, groups, -1)
    left, right = ops.split(transpose(flow, 0, 1, 2, 4, 3).reshape(1, 4, 5, 12), 3, 2)
    return concatenate([left, _like(right, depthwise)], 3)


@edge(int8=("int8", 3), float32=("float32", 3), one_plane=("int8", 1))
def channels_first_input(dtype, channels):
    flow = start((1, channels, 6, 5), dtype)
    flow = flow if dtype == "int8" else flow.quantize()
    return conv(transpose(ops.pad(flow, [(0, 0), (0, 0), (1, 1), (2, 0)]), 0, 2, 3, 1), 4)


@edge()
def floats_transposed_first():
    return conv(transpose(start((1, 2, 6, 5), "float32"), 0, 2, 3, 1).quantize(), 3)


@edge()
def channels_first_throughout():
    def within(flow, layer, *arguments):
        return transpose(_like(transpose(flow, 0, 2, 3, 1), layer, *arguments), 0, 3, 1, 2)

    flow = unary(within(start((1, 2, 6, 5)), conv, 6), "RELU")
    flow = binary("MUL", flow.add(within(flow, depthwise)), constant(flow, _noise(6, 1, 1)))
    left, right = ops.split(flow, 1, 2)
    flow = concatenate([right, within(left, depthwise)], 1)
    return dense(binary("MUL", flow, flow.mean(2, 3, keep_dims=True)).mean(2, 3), 3)


@edge(
    channels=([(0, 0), (0, 0), (0, 0), (1, 4)],),
    everywhere=([(0, 0), (1, 2), (2, 0), (0, 3)],),
    image=([(0, 0), (1, 1), (1, 1), (0, 0)],),
    batch=([(1, 0), (0, 1), (1, 0), (0, 1)],),
)
def pad_on(amounts):
    flow = conv(image(4, 3, 2), 4)
    return ops.pad(flow, amounts), ops.pad(flow, amounts, 0.7)


@edge()
def pad_lists():
    flow = start((1, 7, 3))
    return ops.pad(flow, [(0, 0), (2, 1), (0, 2)], -0.2), ops.pad(
        flow.reshape(7, 3), [(1, 0), (0, 1)]
    )


@edge()
def rearranged():
    flow, amounts = conv(image(4, 6, 2), 8), [(0, 0), (2, 1), (1, 2), (0, 0)]
    pixel = ops.reduce_max(flow, 1, 2, keep_dims=True)
    return (
        ops.shuffle_blocks(flow, "DEPTH_TO_SPACE", 2),
        ops.shuffle_blocks(flow, "SPACE_TO_DEPTH", 2),
        ops.mirror_pad(flow, amounts),
        ops.mirror_pad(flow, amounts, symmetric=True),
        ops.gather(flow, [5, 0, 0, 3], 3),
        ops.gather(flow, [3, 1], 1),
        ops.moved(flow, "REVERSE_V2", lambda x: x[..., ::-1], [[3]]),
        ops.moved(pixel, "BROADCAST_TO", lambda x: np.tile(x, (1, 2, 3, 1)), [[1, 2, 3, 8]]),
    )


@edge()
def one_dimensional():
    flow = ops.moved(start((1, 12, 3)), "EXPAND_DIMS", lambda x: x[:, None], [[-3]])
    flow = unary(conv(flow, 4, (1, 3), padding="VALID"), "TANH")
    return ops.reduce_max(ops.moved(flow, "SQUEEZE", np.squeeze, (), "SqueezeOptions"), 0)


@edge(double=(8, 6), triple=(12, 9), uneven=(7, 5), smaller=(3, 2), pixel=(1, 1), same=(4, 3))
def resized(height, width):
    flow = conv(image(4, 3, 2), 4)
    return tuple(
        ops.resize(flow, kind, height, width, **options)
        for kind in ("NEAREST_NEIGHBOR", "BILINEAR")
        for options in ({}, {"AlignCorners": True}, {"HalfPixelCenters": True})
    )


@edge()
def pyramid():
    flow = conv(image(8, 6, 2), 3)
    coarse = ops.resize(conv(flow, 3, stride=2), "NEAREST_NEIGHBOR", 8, 6)
    return conv(flow.add(coarse), 2)


@edge(
    blocks=((2, 2), (2, 2), "VALID"),
    three=((3, 3), (2, 2), "SAME"),
    three_valid=((3, 3), (2, 2), "VALID"),
    four=((4, 4), (2, 2), "SAME"),
    unstrided=((3, 2), (1, 1), "SAME"),
    unstrided_valid=((3, 2), (1, 1), "VALID"),
    gaps=((1, 2), (2, 3), "SAME"),
    mixed=((5, 7), (3, 4), "SAME"),
)
def transposed_convolution(size, stride, padding):
    flow, options = image(4, 3, 3), {"stride": stride, "padding": padding}
    return (
        transposed_conv(flow, 2, size, **options),
        transposed_conv(flow, 4, size, bias=None, activation="RELU", **options),
    )


@edge(rows=(1,), both=(1, 2), channels=(3,), everything=(0, 1, 2, 3))
def reduce_max(*axes):
    flow = conv(image(5, 4, 2), 3)
    return ops.reduce_max(flow, *axes), ops.reduce_max(flow, *axes, keep_dims=True)


@edge()
def shape_arithmetic():
    flow = conv(image(4, 3, 2), 2)
    whole = {"dtype": "int32"}
    shape = flow.then("SHAPE", np.zeros((6, 4)), (), "ShapeOptions", {"OutType": 2}, **whole)
    operands = [flow.integers([each]) for each in (0, 1, 1)]
    options = {"ShrinkAxisMask": 1}
    batch = shape.then(
        "STRIDED_SLICE", np.zeros(6), operands, "StridedSliceOptions", options, **whole
    )
    rest, options = [flow.integers(24)], {"ValuesCount": 2}
    wanted = batch.then("PACK", np.zeros((6, 2)), rest, "PackOptions", options, **whole)
    flat = ops.moved(flow, "RESHAPE", lambda x: x.reshape(1, -1), [wanted.tensor])
    flat.tensor.signature = (-1, 24)
    return dense(flat, 3)


@edge(**each("NEG", "EXP"))
def float_stretch(kind):
    floats = unary(conv(image(4, 3, 2), 3).dequantize(), kind)
    return binary("DIV", floats, constant(floats, 1.7)).quantize()


@edge()
def dense_with_zero_point():
    flow = image(3, 2, 4)
    result = dense(flow, 9, per_channel=False)
    flow.writer.tensors[1].zero_point = 11
    return result


@edge()
def four_bit_weights():
    flow = image(4, 3, 3)
    values = np.random.default_rng(0).integers(-7, 8, (3, 3, 3, 3), np.int8)
    result, tensor = flow.conv(values, np.zeros(3)), flow.writer.tensors[1]
    nibbles = np.append(values & 15, 0).astype(np.uint8)
    tensor.dtype, tensor.data = "int4", (nibbles[::2] | nibbles[1::2] << 4).tobytes()
    return result


@edge(rows=(1,), both=(1, 2), channels=(3,))
def total(*axes):
    return ops.total(conv(image(5, 4, 2), 3), *axes)


@edge(plain=(False, False), flipped=(True, True))
def matrix_product(flip_source, flip_weights):
    flow, options = start((1, 5, 5)), {"AdjX": flip_source, "AdjY": flip_weights}
    weights = constant(flow, _noise(3, 5) if flip_weights else _noise(5, 3))
    samples = 3 * flow.samples[..., :3]
    return flow.then("BATCH_MATMUL", samples, [weights.tensor], "BatchMatMulOptions", options)


@edge()
def bytes_cast_to_floats():
    flow = image(4, 3, 2)
    floats = flow.then("CAST", 64 * flow.samples, dtype="float32")
    flow.tensor.scale = ()
    return conv(floats.quantize(), 3)


def _rebatched(flow, kind, blocks, amounts, shape):
    return ops.moved(flow, kind, lambda x: np.resize(x, shape), [blocks, amounts])


# TFLite Micro never sets the value that it pads batches with, so these have no padding.
@edge(image=(0,))
def batched_blocks(padding):
    flow, paddings = image(12 - 2 * padding, 12 - padding, 2), [(padding, padding), (padding, 0)]
    flow = conv(
        _rebatched(flow, "SPACE_TO_BATCH_ND", [2, 3], paddings, (6, 6, 4, 2)), 3, padding="VALID"
    )
    return _rebatched(flow, "BATCH_TO_SPACE_ND", [2, 3], [(0, 1), (0, 0)], (1, 7, 6, 3))


@edge()
def batched_blocks_signal():
    flow = _rebatched(start((1, 20, 2)), "SPACE_TO_BATCH_ND", [4], [(0, 0)], (4, 5, 2))
    flow = conv(flow.reshape(4, 1, 5, 2), 3, (1, 3), padding="VALID").reshape(4, 3, 3)
    return _rebatched(flow, "BATCH_TO_SPACE_ND", [4], [(0, 2)], (1, 10, 3))
