"""By default, `centroids` leaves channel 0 out only if the model has a background."""

import numpy as np
import pytest

import rowcast
from rowcast.heat_maps import centroids
from rowcast_tools import find_objects, run_bundle
from support.bundles import build
from support.flow_ops import transpose, unary
from support.random_layers import image


def over_cells(flow):
    planes = transpose(flow, 0, 3, 1, 2).reshape(1, 3, 16).softmax()
    return transpose(planes.reshape(1, 3, 4, 4), 0, 2, 3, 1)


@pytest.mark.parametrize(
    ("head", "labels", "classes"),
    [
        (lambda x: unary(x, "LOGISTIC"), (), {0, 1, 2}),
        (lambda x: unary(x, "LOGISTIC"), ["ant", "bee", "fly"], {"ant", "bee", "fly"}),
        (lambda x: unary(x, "LOGISTIC"), ["Background", "bee", "fly"], {"bee", "fly"}),
        (lambda x: x.softmax(), (), {1, 2}),
        (lambda x: x.softmax().dequantize(), (), {1, 2}),
        (lambda x: x.softmax().quantize(quantization=(0.005, -128)), (), {1, 2}),
        (lambda x: transpose(x.softmax(), 0, 3, 1, 2), (), {1, 2}),
        (over_cells, (), {0, 1, 2}),
    ],
)
def test_the_default_follows_the_model(tmp_path, head, labels, classes):
    bundle = build(tmp_path, head(image(4, 4, 3)).to_bytes(), labels=labels, kernels="viper")
    frame = np.random.default_rng(0).bytes(48)
    with rowcast.load(bundle.path) as net:
        net.run(frame)
        assert {each.label for each in centroids(net, 0.05)} == classes
    on_host = find_objects(next(run_bundle(bundle.path, [frame])), "centroids", 0.05)
    assert {each.label for each in on_host} == classes
