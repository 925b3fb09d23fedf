"""An output follows the float model on inputs that go further than the samples did."""

import numpy as np
import pytest

from rowcast_tools import Options
from rowcast_tools.frontend.reading import import_model
from support.onnx_models import Net, real_outputs, reference

# Each sample has one large value, so the input's range covers the unseen input. Their sum is new.
SAMPLES = list(np.eye(16, dtype=np.float32).reshape(16, 1, 16, 1, 1))


def scores(net, gains, bias):
    weights = np.outer(gains, np.ones(16)).reshape(-1, 16, 1, 1)
    return net.Conv("x", weights, np.array(bias, float))


def moved(net, values):
    return net.Reshape(net.Transpose(values, perm=[0, 2, 3, 1]), [1, -1])


HEADS = {
    "sigmoid": lambda net: net.Sigmoid(scores(net, [0.7], [-6])),
    "sigmoid after moves": lambda net: net.Sigmoid(moved(net, scores(net, [0.7, 0.5], [-6, -6]))),
    "joined sigmoids": lambda net: net.Concat(
        *(moved(net, net.Sigmoid(scores(net, [gain], [-6]))) for gain in (0.7, 0.5)), axis=1
    ),
    "tanh": lambda net: net.Tanh(scores(net, [0.3, -0.2], [0, 0])),
    "softmax": lambda net: net.Softmax(moved(net, scores(net, [0.15, -0.15], [0, 0]))),
}


def on_an_unseen_input(tmp_path, head, value):
    net, unseen = Net((1, 16, 1, 1)), np.full((1, 16, 1, 1), value, np.float32)
    path = net.save(tmp_path / "net.onnx", head(net))
    graph = import_model(path, Options(calibrate=[*SAMPLES, 0 * unseen], accept_poor=True))
    return real_outputs(graph, unseen)[0].ravel(), reference(path, [unseen])[0][0].ravel()


@pytest.mark.parametrize("name", HEADS)
def test_a_bounded_output_has_its_whole_range(tmp_path, name):
    found, wanted = on_an_unseen_input(tmp_path, HEADS[name], 1)
    assert wanted.max() > 0.98
    np.testing.assert_allclose(found, wanted, atol=0.02)


def test_an_unbounded_output_has_room_beyond_the_samples(tmp_path):
    found, wanted = on_an_unseen_input(tmp_path, lambda net: scores(net, [1, -1], [0, 0]), 19 / 255)
    assert wanted.max() > 1.15
    np.testing.assert_allclose(found, wanted, atol=0.02)
