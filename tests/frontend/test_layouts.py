"""Whatever order an output's axes have, everything that reads it finds the same answer."""

import numpy as np
import pytest

import rowcast
from rowcast import format1, selftest
from rowcast.classes import top_k
from rowcast.detections import boxes
from rowcast.feeding import Feeder
from rowcast.heat_maps import HeatMap, centroids
from rowcast_tools import Options, RowcastError, best_classes, run_bundle
from rowcast_tools.commands.running.results import result_of
from rowcast_tools.frontend.labels import class_counts, labels_for
from rowcast_tools.frontend.reading import import_model
from rowcast_tools.frontend.tflite import import_tflite
from support.bench import Bench
from support.bundles import build
from support.flow_ops import transpose
from support.onnx_models import Net, real_outputs
from support.oracle import Oracle
from support.random_layers import conv, dense, image
from support.random_models import inputs_for

MAP = conv(image(12, 16, 1), 6, stride=2)
TENSOR = inputs_for(MAP.to_bytes())[0]
ORDERS = [(0, 3, 1, 2), (0, 1, 3, 2), (0, 2, 1, 3), (0, 3, 2, 1)]
OPTIONS = [
    {},
    {"region": "4,2,8,6"},
    {"input_size": "20x8"},
    {"by_rows": ("output0",)},
    {"by_rows": ("output0",), "tap": ("2",), "region": "4,2,8,6", "input_size": "20x8"},
]


def answers(folder, model, options):
    """The outputs, and what each reader makes of the first."""
    bundle = build(folder, model, labels=list("abcdef"), kernels="viper", **options)
    selftest.check(bundle.path)
    with rowcast.load(bundle.path) as net:
        frame = np.random.default_rng(0).bytes(net.frame_bytes)
        net.run(frame)
        raw = [net.raw(index).tobytes() for index in range(len(bundle.report["outputs"]))]
        result = result_of(bundle, raw)
        threshold = float(np.quantile(result.scores[0], 0.8))
        objects = centroids(net, threshold)
        assert len(objects) > 1
        every = top_k(net, result.scores[0].size)
        assert net.top() == every[0] == pytest.approx((result.label, result.score))
        found = [sorted(every), objects, boxes(net, "yolov5", [[(4, 4)]], threshold=0.01)]
        if "by_rows" in options:
            heat_map = HeatMap(net, threshold)
            net.on_row = lambda index, y, row: heat_map.add_row(y, row)
            net.run(frame)
            assert heat_map.objects() == objects
    return result.outputs, found


@pytest.mark.parametrize("options", OPTIONS, ids=lambda each: " ".join(each))
def test_a_transposed_map_reads_as_the_map_itself(tmp_path, options):
    (plain, *_), expected = answers(tmp_path, MAP.to_bytes(), options)
    for order in ORDERS:
        (output, *taps), found = answers(tmp_path, transpose(MAP, *order).to_bytes(), options)
        np.testing.assert_array_equal(output, plain.transpose(order), strict=True)
        assert found == expected
        assert [tap.tolist() for tap in taps] == [plain.tolist()] * ("tap" in options)


@pytest.mark.parametrize("shape", [(1, 7, 1, 1), (1, 1, 7, 1), (1, 7, 1), (7, 1), (7,)])
def test_a_vector_holds_classes_along_any_axis(tmp_path, shape):
    model = dense(MAP.reshape(1, -1), 7).reshape(*shape).to_bytes()
    graph, tensors = import_tflite(model).graph, inputs_for(model)
    bundle = build(tmp_path, graph, labels=labels_for(graph, list("abcdefg")), kernels="viper")
    results = list(run_bundle(bundle.path, tensors))
    assert any(result.class_number for result in results)
    with rowcast.load(bundle.path) as net:
        for tensor, result in zip(tensors, results, strict=True):
            net.run(tensor)
            assert result.class_number == result.outputs[0].argmax()
            labels = {result.label, net.top()[0], top_k(net)[0][0], best_classes(result)[0][0]}
            assert labels == {"abcdefg"[result.class_number]}


def test_a_bundle_that_records_no_layout_still_finds_the_classes(tmp_path):
    bundle = build(tmp_path, dense(MAP.reshape(1, -1), 7).reshape(1, 7, 1, 1).to_bytes())
    del bundle.manifest["outputs"][0][6:]
    format1.upgrade(bundle.manifest)
    result = result_of(bundle, [bytes([1, 2, 3, 9, 4, 5, 6])])
    assert result.label == best_classes(result)[0][0] == 3


def onnx_graph(folder, shape, ending):
    net = Net(shape)
    path = net.save(folder / "net.onnx", ending(net, net.conv(inputs=shape[1], outputs=8)))
    return net.samples(1)[0], import_model(path, Options(calibrate=net.samples()))


ENDINGS = {
    "conv": lambda net, x: x,
    "softmax": lambda net, x: net.Softmax(x, axis=1),
    "one channel": lambda net, x: net.conv(x, 8, 1),
    "joined": lambda net, x: net.Concat(x, net.Relu(x), axis=1),
    "upsampled": lambda net, x: net.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="nearest"),
    "pixel shuffle": lambda net, x: net.DepthToSpace(x, blocksize=2),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_an_onnx_map_takes_labels_and_a_region(tmp_path, name):
    # Its three sides are equal, so the shape tells nothing.
    tensor, graph = onnx_graph(tmp_path, (1, 3, 8, 8), ENDINGS[name])
    (whole,) = real_outputs(graph, tensor)
    assert labels_for(graph, ["a"] * whole.shape[1])
    bundle, unit = build(tmp_path, graph, region="2,0,4,6", kernels="viper"), whole.shape[2] // 8
    assert bundle.report["outputs"][0]["axes"] == {
        "rows": 2,
        "columns": 3,
        "channels": 1,
        "classes": 1,
    }
    (result,) = run_bundle(bundle.path, [tensor])
    part = whole[:, :, : 6 * unit, 2 * unit : 6 * unit]
    np.testing.assert_array_equal(result.scores[0], part.astype(np.float32), strict=True)
    assert result.class_number == np.unravel_index(part.argmax(), part.shape)[1]


@pytest.mark.parametrize("name", ["conv", "one channel", "upsampled"])
def test_an_onnx_map_grows_with_its_input(tmp_path, name):
    tensor, graph = onnx_graph(tmp_path, (1, 3, 8, 8), ENDINGS[name])
    (small,) = real_outputs(graph, tensor)
    bundle, unit = build(tmp_path, graph, input_size="12x10", kernels="viper"), small.shape[2] // 8
    (result,) = run_bundle(bundle.path, [np.pad(tensor, [(0, 0), (0, 0), (0, 2), (0, 4)])])
    assert result.scores[0].shape == (*small.shape[:2], 10 * unit, 12 * unit)
    inside = np.s_[..., : 6 * unit, : 6 * unit]
    np.testing.assert_array_equal(result.scores[0][inside], small[inside].astype(np.float32))


def test_an_endless_signal_gives_a_channels_first_output_pixel_by_pixel(tmp_path):
    def rows(flow):
        found = []
        with rowcast.load(build(tmp_path, flow.to_bytes(), source="endless").path) as net:
            net.on_row = lambda index, y, row: found.append(bytes(row))
            Feeder(net).push(TENSOR)
        return found

    assert rows(transpose(MAP, 0, 3, 1, 2)) == rows(MAP) != []


def test_labels_count_the_classes_and_no_other_axis():
    graph = import_tflite(transpose(conv(image(5, 9, 1), 2), 0, 3, 1, 2).to_bytes()).graph
    assert labels_for(graph, ["a", "b"])
    with pytest.raises(RowcastError, match="9 labels, but the model has 2 classes"):
        labels_for(graph, ["a"] * 9)


@pytest.mark.parametrize("shape", [(1, 4, 6, 16), (1, 48, 8)])
def test_a_box_head_takes_a_label_for_each_class(shape):
    graph = import_tflite(conv(image(4, 6, 1), 16).reshape(*shape).to_bytes()).graph
    assert labels_for(graph, list("abc"))
    with pytest.raises(RowcastError, match="There are 2 labels"):
        labels_for(graph, list("ab"))


def test_boxes_from_a_head_with_its_anchors_after_its_columns(tmp_path):
    def found(flow):
        with rowcast.load(build(tmp_path, flow.to_bytes(), kernels="viper").path) as net:
            net.run(TENSOR[:, :2])
            return boxes(net, "yolov5", [[(2, 2), (3, 1)]], threshold=0.01)

    head = conv(image(2, 16, 1), 12)
    assert found(head.reshape(1, 2, 16, 2, 6)) == found(head) != []


def test_a_list_of_cells_with_one_score_each_has_one_class():
    graph = import_tflite(conv(image(96, 96, 1), 1).reshape(1, -1, 1).to_bytes()).graph
    assert class_counts(graph) == [1]
    assert graph.input.map_shape == (96, 96, 1)


def test_a_list_has_no_region(tmp_path):
    with pytest.raises(RowcastError, match="is not a map"):
        build(tmp_path, MAP.reshape(1, 48, 6).to_bytes(), region="0,0,8,6")


def test_rows_of_another_map_are_refused(tmp_path):
    with rowcast.load(build(tmp_path, MAP.to_bytes(), by_rows=("output0",)).path) as net:
        with pytest.raises(rowcast.Error, match="not a row of this map"):
            HeatMap(net, channels_first=True).add_row(0, bytes(6 * 6))
        with pytest.raises(rowcast.Error, match="not a row of this map"):
            HeatMap(net).add_row(0, bytes(47))


def test_a_board_reads_a_channels_first_map(port, tmp_path):
    bench, model = Bench(port, tmp_path), transpose(MAP, 0, 3, 1, 2).to_bytes()
    with rowcast.load(build(tmp_path, MAP.to_bytes(), "plain.rcb", kernels="viper").path) as net:
        net.run(TENSOR)
        level = float(np.quantile(net.output(), 0.8)) + 1e-4
        objects = [list(each) for each in centroids(net, level)]
    with bench.loaded(bench.build(model, by_rows=("output0",))) as connection:
        connection.execute(
            "from rowcast.heat_maps import HeatMap\n"
            f"frame, heat_map = {TENSOR.tobytes()!r}, HeatMap(net, {level})\n"
            "net.run(frame)"
        )
        raw = connection.evaluate("list(net.raw())")
        connection.execute(
            "net.on_row = lambda _, y, row: heat_map.add_row(y, row)\nnet.run(frame)"
        )
        found = connection.evaluate("[list(each) for each in heat_map.objects()]")
    assert raw == Oracle(model).run(TENSOR).outputs[0].ravel().tolist()
    assert len(objects) > 1
    np.testing.assert_allclose(found, objects, atol=1e-4)
