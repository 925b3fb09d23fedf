"""One small ONNX network for each op and each way that exporters use it."""

import numpy as np

from support.onnx_models import Net

CASES = {}
UNARY = (
    "Abs Celu Elu Erf Exp Gelu HardSigmoid HardSwish LeakyRelu Mish Neg Relu Selu Sigmoid "
    "Softplus Softsign Tanh Sin Cos Atan GlobalAveragePool GlobalMaxPool Flatten Dropout Identity"
)


def case(name, build, shape=(1, 4, 8, 6), opset=20):
    CASES[name] = (build, shape, opset)


def made(name, folder):
    build, shape, opset = CASES[name]
    net = Net(shape, opset)
    return net, net.save(folder / "net.onnx", build(net))


def per_channel(net, low=0.5):
    return net.random.uniform(low, 1.5, (4, 1, 1))


def normalised(net, source):
    gain, offset, mean, variance = net.random.uniform(0.5, 1.5, (4, 4))
    return net.BatchNormalization(source, gain * [1, -1, 1, 1], offset, mean, variance)


def shuffled(net, source):
    grouped = net.Transpose(net.Reshape(source, [1, 2, -1, 8, 6]), perm=[0, 2, 1, 3, 4])
    return net.Reshape(grouped, [1, -1, 8, 6])


def shuffle_unit(net):
    left, right = net.Split(net.conv(outputs=8), axis=1, num_outputs=2, outputs=2)
    joined = shuffled(net, net.Concat(left, net.Relu(net.conv(right)), axis=1))
    left, right = net.Split(joined, [2, 6], axis=1, outputs=2)
    return net.conv(net.Concat(net.conv(right, 6, 6, group=6), left, axis=1), 8)


def excited(net):
    x = net.conv()
    return net.conv(net.Mul(net.HardSigmoid(net.conv(net.GlobalAveragePool(x), size=1)), x))


def written_out_hard_swish(net):
    x = net.conv()
    return net.Div(net.Mul(x, net.Clip(net.Add(x, 3.0), 0.0, 6.0)), 6.0)


def computed_flatten(net):
    x = net.conv()
    batch = net.Unsqueeze(net.Gather(net.Shape(x), 0), [0])
    return net.Gemm(net.Reshape(x, net.Concat(batch, [-1], axis=0)), net.weights(5, 192), transB=1)


def detector_head(net):
    heads = [net.conv(outputs=6), net.conv(outputs=6, strides=[2, 2])]
    rows = [net.Reshape(net.Transpose(head, perm=[0, 2, 3, 1]), [1, -1, 3]) for head in heads]
    boxes = net.Concat(*rows, axis=1)
    centres = net.Add(net.Slice(boxes, [0], [2], [2]), net.weights(1, 120, 2) * 9)
    return [net.Concat(centres, net.Sigmoid(net.Slice(boxes, [2], [3], [2])), axis=2), boxes]


def written_out_grid(net, matrix):
    """Spells out affine_grid in simpler ops, as PyTorch's default exporter does."""
    rows, columns = np.indices((7, 9)).reshape(2, -1)
    base = np.stack([(2 * columns + 1) / 9 - 1, (2 * rows + 1) / 7 - 1, np.ones(63)], axis=1)
    products = net.Mul(base[:, :, None], net.Unsqueeze(net.Transpose(matrix, perm=[0, 2, 1]), [1]))
    return net.Reshape(net.ReduceSum(products, [-2], keepdims=0), [1, 7, 9, 2])


def transformer(net, grid=None, **sampling):
    features = net.Flatten(net.Relu(net.conv(strides=[2, 2])))
    matrix = net.Gemm(features, net.weights(6, 48) / 5, [1.0, 0, 0, 0, 1, 0], transB=1)
    align = {"align_corners": sampling.get("align_corners", 0)}
    matrix = net.Reshape(matrix, [-1, 2, 3])
    grid = grid(net, matrix) if grid else net.AffineGrid(matrix, [1, 4, 7, 9], **align)
    return net.conv(net.GridSample("x", grid, **sampling))


for kind in UNARY.split():
    case(kind, lambda n, kind=kind: getattr(n, kind)(n.conv()))
for kind in ("Add", "Sub", "Mul", "Max", "Min"):
    case(kind, lambda n, kind=kind: getattr(n, kind)(n.conv(), n.conv()))
    case(f"{kind} scalar", lambda n, kind=kind: getattr(n, kind)(0.7, n.conv()))
    case(
        f"{kind} channels", lambda n, kind=kind: getattr(n, kind)(n.Relu(n.conv()), per_channel(n))
    )
    case(f"{kind} columns", lambda n, kind=kind: getattr(n, kind)(n.weights(6), n.conv()))
    case(f"{kind} plane", lambda n, kind=kind: getattr(n, kind)(n.conv(outputs=1), n.conv()))
for kind in ("ReduceMean", "ReduceMax", "ReduceSum"):
    case(kind, lambda n, kind=kind: getattr(n, kind)(n.conv(), [2, -1], keepdims=0))
    case(f"{kind} channels", lambda n, kind=kind: getattr(n, kind)(n.conv(), axes=[1]), opset=11)
for kind in ("MaxPool", "AveragePool"):
    for name, attributes in {
        "plain": {"kernel_shape": [2, 2], "strides": [2, 2]},
        "padded": {"kernel_shape": [3, 3], "strides": [2, 1], "pads": [1, 1, 1, 0]},
        "ceil": {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
        "same": {"kernel_shape": [2, 3], "auto_pad": "SAME_LOWER"},
    }.items():
        case(f"{kind} {name}", lambda n, k=kind, a=attributes: n.Relu(getattr(n, k)(n.conv(), **a)))
for mode in ("nearest", "linear"):
    for transform in ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"):
        options = {"mode": mode, "coordinate_transformation_mode": transform}
        case(
            f"Resize {mode} {transform}",
            lambda n, a=options: n.Resize(n.conv(), "", "", [1, 4, 13, 4], **a),
        )
for mode in ("constant", "reflect", "edge"):
    case(
        f"Pad {mode}", lambda n, mode=mode: n.conv(n.Pad("x", [0, 0, 1, 2, 0, 0, 2, 0], mode=mode))
    )
for mode in ("DCR", "CRD"):
    case(
        f"DepthToSpace {mode}",
        lambda n, m=mode: n.DepthToSpace(n.conv(outputs=8), blocksize=2, mode=m),
    )
for name, attributes in {
    "plain": {"strides": [2, 2]},
    "cropped": {"strides": [2, 3], "pads": [1, 1, 1, 0], "output_padding": [1, 2]},
    "same": {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
    "grouped": {"strides": [2, 1], "group": 2, "dilations": [1, 2]},
}.items():
    case(
        f"ConvTranspose {name}",
        lambda n, a=attributes: n.ConvTranspose("x", n.weights(4, 3, 3, 3), **a),
    )

case("Conv strided", lambda n: n.conv(strides=[2, 1], dilations=[1, 2], pads=[0, 2, 1, 1]))
case("Conv same", lambda n: n.conv(size=2, strides=[1, 2], auto_pad="SAME_LOWER"))
case("Conv groups", lambda n: n.conv(n.conv(outputs=8, group=4), 8, 6, group=2))
case("Conv grey", lambda n: n.conv(n.Mul(n.Sub("x", 0.5), 2.0), 1), (1, 1, 8, 6))
case(
    "Conv 1-D",
    lambda n: n.MaxPool(
        n.Conv("x", n.weights(5, 3, 4), pads=[1, 2]), kernel_shape=[2], strides=[2]
    ),
    (1, 3, 20),
)
case("channels last", lambda n: n.conv(n.Transpose("x", perm=[0, 3, 1, 2])), (1, 8, 6, 4))
case("normalised input", lambda n: n.conv(n.Div(n.Sub("x", per_channel(n)), per_channel(n))))
case("BatchNormalization folded", lambda n: n.Relu(normalised(n, n.conv())))
case("BatchNormalization alone", lambda n: n.conv(n.Relu(normalised(n, n.Add("x", n.conv())))))
case(
    "BatchNormalization flat",
    lambda n: normalised(n, n.MatMul(n.Flatten("x"), n.weights(4, 192).T)),
)
case("Clip", lambda n: n.Clip(n.conv(), min=0.25, max=1.0), opset=9)
case("PRelu", lambda n: n.PRelu(n.conv(), per_channel(n, -1)))
case("Pow", lambda n: n.Sqrt(n.Add(n.Pow(n.conv(), 2.0), 1.0)))
case("Sum", lambda n: n.Sum("x", n.conv(), n.conv()))
case(
    "Gemm",
    lambda n: n.Gemm(n.Flatten(n.conv()), n.weights(5, 192).T, n.weights(5), alpha=2.0, beta=0.5),
)
case("MatMul rows", lambda n: n.MatMul(n.conv(), n.weights(3, 6).T))
case("MatMul left", lambda n: n.MatMul(n.weights(3, 8), n.conv()))
case("Softmax", lambda n: n.Softmax(n.conv(), axis=1))
case("Softmax old", lambda n: n.Softmax(n.conv(strides=[4, 3]), axis=2), opset=11)
case("LogSoftmax", lambda n: n.LogSoftmax(n.MatMul(n.Flatten("x"), n.weights(7, 192).T * 3)))
case(
    "AveragePool counted",
    lambda n: n.AveragePool("x", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
)
case("Upsample", lambda n: n.conv(n.Upsample("x", [1.0, 1, 2, 3])), opset=9)
case("Resize scales", lambda n: n.Resize("x", "", [1, 1, 1.5, 2], mode="linear"))
case("Pad channels", lambda n: n.Pad(n.conv(), [0, 1, 0, -1, 0, 2, 1, 0], 5.0))
case("Slice", lambda n: n.conv(n.Slice("x", [1, -1], [99, -99], [2, 3], [2, -1])))
case("Gather", lambda n: n.Gather(n.conv(), [3, 0, 1], axis=1))
case("SpaceToDepth", lambda n: n.conv(n.SpaceToDepth("x", blocksize=2), 16))
case("Squeeze", lambda n: n.Unsqueeze(n.Squeeze(n.GlobalMaxPool(n.conv()), [2, 3]), [0]))
case("Expand", lambda n: n.Add(n.Expand(n.GlobalAveragePool("x"), [1, 4, 8, 6]), n.conv()))
case("Tile", lambda n: n.Tile(n.conv(), [1, 2, 1, 2]))
case("Concat rows", lambda n: n.Concat(n.conv(), "x", n.weights(1, 4, 2, 6), axis=2))
case("shuffle", lambda n: n.conv(shuffled(n, n.conv(outputs=8)), 8, 8, group=2))
case("shuffle unit", shuffle_unit)
case("squeeze and excite", excited)
case("hard swish", written_out_hard_swish)
case("computed flatten", computed_flatten)
case("detector head", detector_head)
case("transformer", transformer)
case("transformer aligned", lambda n: transformer(n, align_corners=1, padding_mode="border"))
case("transformer written out", lambda n: transformer(n, written_out_grid))
case("widening constant", lambda n: n.Mul(n.conv(outputs=1), per_channel(n)))
case("open batch", lambda n: n.conv(), ("batch", 4, 8, 6))
case("Div", lambda n: n.Div(n.conv(), n.Add(n.Abs(n.conv()), 1.0)))
case("ReduceMin", lambda n: n.ReduceMin(n.conv(), [2, 3]))
case("ReduceL2", lambda n: n.Div("x", n.Clip(n.ReduceL2("x", [1, 2]), 1e-12)))
case("LpNormalization", lambda n: n.LpNormalization(n.conv(), axis=1))
case("InstanceNormalization", lambda n: n.InstanceNormalization(n.conv(), *n.weights(2, 4) + 1))
case(
    "LayerNormalization", lambda n: n.LayerNormalization(n.conv(), *n.weights(2, 8, 6) + 1, axis=2)
)
case(
    "GroupNormalization",
    lambda n: n.GroupNormalization(n.conv(), *n.weights(2, 4) + 1, num_groups=2),
    opset=21,
)
case(
    "groups as instances",
    lambda n: n.Reshape(
        n.InstanceNormalization(n.Reshape(n.conv(), [0, 2, -1]), [1.0, 1], [0.0, 0]), [1, 4, 8, 6]
    ),
)
case("Where", lambda n: n.Where(n.Not(n.Greater(x := n.conv(), 0.0)), n.Mul(x, 0.1), n.Tanh(x)))
case("Where constant", lambda n: n.Where(np.arange(6) % 2 == 0, n.conv(), 0.5))
case("GatherND", lambda n: n.GatherND(n.conv(), [[[0, 3], [0, 1]], [[0, 1], [0, 0]]]))
