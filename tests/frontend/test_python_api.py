"""Networks written in Python: their layers, the classic feature planes, and the example."""

import numpy as np
import pytest
from scipy.signal import correlate2d
from scipy.special import expit

from rowcast_tools import (
    Options,
    RowcastError,
    compile_network,
    evaluate_network,
    feature_plane,
    find_objects,
    network_input,
    run_bundle,
)
from rowcast_tools.examples import cross_finder
from support.onnx_models import Net, decibels, reference


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def compiled_outputs(folder, outputs, samples, **options):
    compile_network(outputs, folder / "net.rcb", Options(calibrate=samples, **options))
    return next(run_bundle(folder / "net.rcb", samples[:1])).outputs


def test_layers_mean_what_onnx_says(tmp_path):
    first, depthwise, last = noise(6, 3, 3, 2) / 4, noise(6, 3, 3, 1) / 3, noise(5, 8) / 2
    x = network_input(8, 10, 2).conv(first, noise(6), stride=2).relu(6)
    x = x + x.conv(depthwise).tanh() * noise(6)
    x = x.concatenate(1 - x.channels(4, 1)).upsample(2).max_pool(3, 1).average_pool(2)
    outputs = [x.mean().dense(last, noise(5)).softmax(), x.logistic()]

    net, planes = Net((1, 8, 10, 2)), [0, 3, 1, 2]
    y = net.Transpose("x", perm=planes)
    y = net.Conv(y, first.transpose(planes), noise(6), strides=[2, 2], auto_pad="SAME_UPPER")
    y = net.Clip(y, 0.0, 6.0)
    branch = net.Tanh(net.Conv(y, depthwise.transpose(planes), group=6, pads=[1] * 4))
    y = net.Add(y, net.Mul(branch, noise(6)[:, None, None]))
    y = net.Concat(y, net.Sub(1.0, net.Gather(y, [4, 1], axis=1)), axis=1)
    y = net.MaxPool(net.Resize(y, "", [1.0, 1, 2, 2]), kernel_shape=[3, 3])
    y = net.AveragePool(y, kernel_shape=[2, 2], strides=[2, 2])
    scores = net.Softmax(net.Gemm(net.Flatten(net.GlobalAveragePool(y)), last, noise(5), transB=1))
    path = net.save(
        tmp_path / "net.onnx", [scores, net.Transpose(net.Sigmoid(y), perm=[0, 2, 3, 1])]
    )

    samples = net.samples()
    floats, found = (
        evaluate_network(outputs, samples[0]),
        compiled_outputs(tmp_path, outputs, samples),
    )
    for wanted, real, rounded in zip(reference(path, samples)[0], floats, found, strict=True):
        np.testing.assert_allclose(real, wanted, atol=1e-5)
        assert decibels(wanted, rounded) > 25


@pytest.mark.parametrize(
    "options",
    [{"kernels": "viper"}, *({"board": each} for each in ("pico", "pyboard", "esp32c3", "esp32"))],
    ids=str,
)
@pytest.mark.parametrize(("border", "mode"), [("drop", "valid"), ("fill", "same")])
def test_planes_read_their_own_sources_with_their_own_kernels(tmp_path, border, mode, options):
    kernels = [noise(1, 17, 17) / 17, noise(1, 3, 5) / 4, noise(2, 5, 3) / 5]
    picture = network_input(25, 27)
    wide, small = (feature_plane([picture], each, 0.1, border=border) for each in kernels[:2])
    last = feature_plane([small, wide], kernels[2], -0.2, squash="logistic", border=border)

    samples = list(noise(4, 1, 25, 27, 1))
    wide, small = (
        np.tanh(correlate2d(samples[0][0, ..., 0], k[0], mode) + 0.1) for k in kernels[:2]
    )
    small = small[7:-7, 6:-6] if border == "drop" else small
    wanted = expit(sum(map(correlate2d, (small, wide), kernels[2], [mode] * 2)) - 0.2)
    np.testing.assert_allclose(evaluate_network(last, samples[0])[0][0, ..., 0], wanted, atol=1e-5)
    (found,) = compiled_outputs(tmp_path, last, samples, **options)
    assert np.abs(found[0, ..., 0] - wanted).max() < 0.03


def test_the_example_finds_crosses_and_each_plane_has_its_own_ring(tmp_path):
    report = cross_finder.build(tmp_path / "net.rcb", ram="min")
    rings = [layer["ring"][1] for layer in report["layers"] if layer["name"].startswith("tanh")]
    assert rings[0] < rings[1] == 13
    for pixels, centres in map(cross_finder.scene, range(100, 106)):
        (result,) = run_bundle(tmp_path / "net.rcb", [pixels.tobytes()])
        found = sorted((each.x, each.y) for each in find_objects(result, "centroids"))
        np.testing.assert_allclose(found, sorted(centres), atol=0.6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: x.conv(noise(3, 3)), "outputs x rows x columns x inputs"),
        (lambda x: x.conv(noise(2, 3, 3, 5)), "does not suit its input"),
        (lambda x: x.conv(noise(2, 3, 3, 2), [1, 2, 3]), "a bias for each output"),
        (lambda x: x.conv(noise(2, 3, 3, 2), border="wrap"), "'drop' or 'fill'"),
        (lambda x: x.conv(np.full((2, 1, 1, 2), np.nan)), "not a number"),
        (lambda x: x.max_pool(0), "at least 1"),
        (lambda x: x.max_pool(9), "larger input"),
        (lambda x: x.upsample(0), "at least 1"),
        (lambda x: x.dense(noise(3, 7)), "does not suit its input"),
        (lambda x: x.channels(2), "lacks the channels"),
        (lambda x: x + noise(5), "do not broadcast"),
        (lambda x: x + network_input(4, 4, 2), "not of one network"),
        (lambda x: feature_plane([x], noise(1, 3, 3)), "split a tensor into planes"),
        (lambda x: feature_plane([x.channels(0)], noise(1, 18, 3)), "over 17x17"),
        (lambda x: feature_plane([x.channels(0)], noise(1, 3, 3), squash="relu"), "'tanh' or"),
    ],
)
def test_a_faulty_layer_is_refused_as_it_is_added(build, message):
    with pytest.raises(RowcastError, match=message):
        build(network_input(4, 4, 2))


def test_a_network_needs_samples(tmp_path):
    with pytest.raises(RowcastError, match="quantises it from samples"):
        compile_network(network_input(4, 4).tanh(), tmp_path / "net.rcb", Options())
    assert not list(tmp_path.iterdir())
