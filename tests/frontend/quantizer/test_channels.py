"""Channels of very unlike ranges each keep their precision, and weights round against the data."""

import numpy as np
import pytest

from rowcast_tools import Options
from rowcast_tools.frontend.floats.weighted import Dense
from rowcast_tools.frontend.quantizer.rounding import rounded
from rowcast_tools.frontend.reading import import_model
from support.onnx_models import Net, decibels, real_outputs, reference

GAINS = np.array([100, 1, 0.3, 1.0])


def uneven(net, gains=GAINS, offsets=0.0):
    weights = net.weights(len(gains), 4, 1, 1) * gains[:, None, None, None]
    return net.Conv("x", weights, gains * offsets)


def evened(net, source, gains=GAINS, size=1):
    weights = net.weights(4, len(gains), size, size) / gains[:, None, None]
    return net.Conv(source, weights, pads=[size // 2] * 4)


def gated(net):
    values = uneven(net)
    return evened(net, net.Mul(values, net.Sigmoid(evened(net, net.GlobalAveragePool(values)))))


def flattened(net):
    weights = net.weights(5, 4, 48) / GAINS[:, None]
    return net.Gemm(net.Flatten(uneven(net)), weights.reshape(5, -1), transB=1)


def grouped(net):
    weights = net.weights(2, 3, 2, 3, 3) / GAINS.reshape(2, 1, 2, 1, 1)
    return net.Conv(uneven(net), weights.reshape(6, 2, 3, 3), group=2, pads=[1] * 4)


def far_from_zero(net):
    weights = net.weights(4, 4, 1, 1)
    offsets = np.array([300.0, -200, 0, 50])
    return net.Conv(uneven(net, np.ones(4), offsets), weights, -weights[..., 0, 0] @ offsets)


def many_tables(net):
    gains = np.geomspace(0.02, 100, 40)
    return evened(net, net.HardSwish(uneven(net, gains)), gains, 3)


PATHS = {
    "relu": lambda net: evened(net, net.Relu(uneven(net)), size=3),
    "padding": lambda net: evened(net, uneven(net, offsets=2.0), size=3),
    "pad": lambda net: evened(net, net.Pad(uneven(net, offsets=2.0), [0, 0, 1, 1] * 2)),
    "relu6": lambda net: evened(net, net.Clip(uneven(net, GAINS / 10), 0.0, 6.0), GAINS / 10),
    "leaky": lambda net: evened(net, net.LeakyRelu(uneven(net), alpha=0.2)),
    "pool": lambda net: evened(net, net.MaxPool(uneven(net), kernel_shape=[2, 2])),
    "sum": lambda net: evened(net, net.Add(uneven(net, offsets=1.0), uneven(net))),
    "join": lambda net: evened(
        net, net.Concat(uneven(net), uneven(net, GAINS / 9), axis=1), np.append(GAINS, GAINS / 9)
    ),
    "slice": lambda net: evened(net, net.Slice(uneven(net), [0], [3], [1]), GAINS[:3]),
    "gate": gated,
    "flatten": flattened,
    "groups": grouped,
    "offsets": far_from_zero,
    "tables": many_tables,
}


@pytest.mark.parametrize("name", PATHS)
def test_a_wide_channel_does_not_drown_the_others(tmp_path, name):
    net = Net()
    path = net.save(tmp_path / "net.onnx", PATHS[name](net))
    graph, unseen = import_model(path, Options(calibrate=net.samples(20))), net.samples(4)
    wanted = [each[0] for each in reference(path, unseen)]
    assert decibels(wanted, [real_outputs(graph, each)[0] for each in unseen]) > 25


def test_rounding_errors_cancel_on_correlated_inputs():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(900, 8)) @ rng.normal(size=(8, 48)) + 3
    layer, seen = Dense(rng.normal(size=(16, 48)), np.zeros(16), None), inputs[:800]
    errors = [
        (rounded(layer, patches, seen.mean(0)).evaluate(inputs) - layer.evaluate(inputs))[800:]
        for patches in (None, seen[:, None])
    ]
    assert np.square(errors[1]).mean() < np.square(errors[0]).mean() / 2
