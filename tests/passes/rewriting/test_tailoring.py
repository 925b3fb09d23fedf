"""Options that change what a network takes and gives."""

import io
import re

import numpy as np
import pytest

import rowcast
from rowcast import selftest
from rowcast.feeding import Feeder
from rowcast_tools import RowcastError
from rowcast_tools.commands.running.local import run_in_emulator
from rowcast_tools.emulator.engine import EmulatedEngine
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.passes.rewriting.resizing import resized
from support.bundles import assert_outputs_match, build
from support.command_line import invoke
from support.flow_ops import arg_max, unit_length
from support.oracle import Oracle
from support.random_layers import conv, dense, depthwise, image
from support.random_models import inputs_for


def detector(height, width):
    stem = conv(image(height, width, 2), 4, stride=2)
    flow = depthwise(stem).add(stem).pool("MAX", 2, stride=2, padding="VALID")
    return conv(conv(flow.pad((1, 1), (1, 1)), 4, padding="VALID"), 3, 1).softmax().to_bytes()


MODEL = detector(16, 16)
TENSOR = inputs_for(MODEL)[0]
GRAPH = import_tflite(MODEL).graph
VALUES = Oracle(MODEL).node_values(TENSOR)


@pytest.mark.parametrize(("width", "height"), [(40, 24), (21, 13)])
def test_another_input_size_equals_the_model_built_at_that_size(tmp_path, width, height):
    large = detector(height, width)
    graph = import_tflite(large).graph
    small = build(tmp_path, graph, "small.rcb", input_size="16x16")
    assert small.report["outputs"][0]["shape"] == [1, 4, 4, 3]
    bundle = build(tmp_path, resized(graph, 16, 16), input_size=f"{width}x{height}")
    assert_outputs_match(bundle, large, inputs_for(large)[:1])
    selftest.check(bundle.path)


def test_a_region_gives_its_part_of_the_output_for_less_work(tmp_path):
    bundle = build(tmp_path, MODEL, region="12,0,4,7", kernels="viper")
    (raw,) = next(run_in_emulator(bundle, [TENSOR.tobytes()]))
    assert raw == Oracle(MODEL).run(TENSOR).outputs[0][:, :2, 3:].tobytes()
    assert bundle.report["outputs"][0]["shape"] == [1, 2, 1, 3]
    assert bundle.report["macs_executed"] < GRAPH.macs * 0.6


def test_a_tap_is_read_by_name(tmp_path):
    name = GRAPH.nodes[3].name
    with rowcast.load(build(tmp_path, MODEL, tap=(name, "2"), ram="min").path) as net:
        net.run(TENSOR)
        assert net.raw(net.taps[name]).tobytes() == VALUES[3].tobytes()
        assert net.raw(net.taps["2"]).tobytes() == VALUES[2].tobytes()
        assert net.raw().tobytes() == VALUES[GRAPH.outputs[0].node].tobytes()


def test_an_output_taken_by_rows_needs_no_page(tmp_path):
    model = conv(image(64, 8, 1), 8).to_bytes()
    tensor, rows = inputs_for(model)[0], []
    expected = Oracle(model).run(tensor).outputs[0]
    bundle = build(tmp_path, model, by_rows=("output0",), kernels="viper")
    assert bundle.report["arena_bytes"] < expected.size / 4
    with rowcast.load(bundle.path) as net:
        net.run(tensor)
        assert net.raw().tobytes() == expected.tobytes()
        net.on_row = lambda index, y, row: rows.append((index, y, [value - 128 for value in row]))
        net.run(tensor)
        assert rows == [(0, y, row.ravel().tolist()) for y, row in enumerate(expected[0])]
        with pytest.raises(rowcast.Error, match="went to on_row"):
            net.raw()


@pytest.mark.parametrize("along_columns", [False, True])
@pytest.mark.parametrize("kernels", ["viper", None])
def test_an_endless_signal_gives_an_output_per_hop(tmp_path, along_columns, kernels):
    def sides(time, other):
        return (other, time) if along_columns else (time, other)

    flow = conv(image(*sides(11, 1), 3), 4, sides(3, 1), stride=sides(2, 1), padding="VALID")
    flow = depthwise(flow, sides(2, 1), padding="VALID")
    model = dense(flow.reshape(1, -1), 2).to_bytes()
    signal = np.random.default_rng(0).integers(-128, 128, (61, 3), np.int8)
    bundle, found = build(tmp_path, model, source="endless", kernels=kernels), []
    assert bundle.report["hop_rows"] == 2
    with rowcast.load(bundle.path) as net:
        net.on_row = lambda _, y, row: found.append([value - 128 for value in row])
        feeder = Feeder(net)
        feeder.push(signal[:20])
        feeder.reset()
        found.clear()
        for row in signal:
            feeder.push(row)
    oracle = Oracle(model)
    windows = (signal[start : start + 11].reshape(1, *sides(11, 1), 3) for start in range(0, 51, 2))
    assert found == [oracle.run(window).outputs[0].ravel().tolist() for window in windows]


@pytest.mark.parametrize("along_columns", [False, True])
@pytest.mark.parametrize(("head", "zero"), [(unit_length, 128), (lambda x: arg_max(x, 3), 0)])
def test_any_op_on_single_pixels_slides_along_a_signal(tmp_path, along_columns, head, zero):
    sides = (1, 5) if along_columns else (5, 1)
    model = head(conv(image(*sides, 3), 6, sides, padding="VALID")).to_bytes()
    signal, found = np.random.default_rng(0).integers(-128, 128, (30, 3), np.int8), []
    with rowcast.load(build(tmp_path, model, source="endless", kernels="viper").path) as net:
        net.on_row = lambda _, y, row: found.append([value - zero for value in row])
        Feeder(net).push(signal)
    oracle, windows = Oracle(model), (signal[start : start + 5] for start in range(26))
    wanted = [oracle.run(each.reshape(1, *sides, 3)).outputs[0].ravel() for each in windows]
    assert found == np.array(wanted).tolist()
    assert len(np.unique(wanted)) > 2


def _pooled(flow):
    return dense(flow.pool("AVERAGE", flow.shape[1:3], padding="VALID").reshape(1, -1), 3)


PADDED = {
    "same": lambda x, sides: _pooled(
        depthwise(conv(x, 4, sides(4, 1), stride=sides(2, 1)), sides(3, 1))
    ),
    "after only": lambda x, sides: _pooled(conv(x, 4, sides(2, 1))),
    "pool": lambda x, sides: dense(
        x.pool("AVERAGE", sides(3, 1), padding="SAME").reshape(1, -1), 3
    ),
    "last layer": lambda x, sides: conv(conv(x, 4, sides(11, 1), padding="VALID"), 3, sides(3, 1)),
}


@pytest.mark.parametrize("along_columns", [False, True])
@pytest.mark.parametrize("name", PADDED)
def test_a_padded_model_gives_its_own_answer_on_each_window(tmp_path, name, along_columns):
    def sides(time, other):
        return (other, time) if along_columns else (time, other)

    model = PADDED[name](image(*sides(11, 1), 3), sides).to_bytes()
    signal = np.random.default_rng(0).integers(-128, 128, (30, 3), np.int8)
    bundle, found = build(tmp_path, model, source="endless", kernels="viper"), []
    with rowcast.load(bundle.path) as net:
        net.on_row = lambda _, y, row: found.append((y, [value - 128 for value in row]))
        feeder = Feeder(net)
        feeder.push(signal[::-1][:16].copy())
        feeder.reset()
        found.clear()
        assert not feeder.push(signal[:10])
        assert feeder.push(signal[10:])
        assert list(net.raw()) == found[-1][1]
    oracle, starts = Oracle(model), range(0, 20, bundle.report["hop_rows"])
    windows = (signal[start : start + 11].reshape(1, *sides(11, 1), 3) for start in starts)
    expected = [oracle.run(window).outputs[0].ravel().tolist() for window in windows]
    assert len(set(map(tuple, expected))) > 3
    assert found == list(enumerate(expected))


def test_an_endless_signal_is_padded_only_at_its_start(tmp_path):
    def model(height):
        stem = conv(image(height, 3, 1), 2, 5, stride=2)
        return conv(depthwise(stem).add(stem), 2).to_bytes()

    signal, found = inputs_for(model(80))[0], []
    short = resized(import_tflite(model(80)).graph, 3, 8)
    with rowcast.load(build(tmp_path, short, source="endless", kernels="viper").path) as net:
        net.on_row = lambda _, y, row: found.append([value - 128 for value in row])
        Feeder(net).push(signal)
    expected = Oracle(model(80)).run(signal).outputs[0][0]
    assert found == expected.reshape(40, -1)[:37].tolist()


def test_a_number_read_from_a_tiled_bundle_names_the_same_layer(tmp_path):
    model = conv(conv(depthwise(conv(image(12, 48, 1), 64, 1), stride=2), 2, 1), 3).to_bytes()
    options = {"source": "stream", "weights": "mapped", "kernels": "viper"}
    tiled = build(tmp_path, model, arena=6000, **options)
    assert tiled.report["plan"]["tiles"]
    shown = invoke("inspect", tiled.path).stdout
    rows = re.findall(r"(?m)^\W*(\d+) .* \d+x\d+x\d+ ", shown.partition("Layer ")[2])
    layers = tiled.report["layers"]
    names = {
        number: re.sub(r" \((tile \d+|crop)\)", "", layer["name"])
        for number, layer in zip(rows[1:], layers[1:], strict=True)
    }
    for number, name in names.items():
        report = build(tmp_path, model, tap=(number,), **options).report
        port = report["outputs"][report["taps"][number]]
        assert report["layers"][port["node"]]["name"] == name


def test_a_stream_plan_counts_the_page_that_it_needs(tmp_path):
    flow = conv(depthwise(conv(image(12, 48, 1), 64, 1), stride=2), 2, 1)
    bundle = build(tmp_path, flow.to_bytes(), arena=6000, source="stream", weights="mapped")
    assert bundle.report["plan"]["tiles"]
    tensor = inputs_for(flow.to_bytes())[0]
    with rowcast.load(bundle.path, engine=lambda *a: EmulatedEngine(*a, "cortex-m0plus")) as net:
        net.run(io.BytesIO(tensor.tobytes()))
        assert net.raw().tobytes() == Oracle(flow.to_bytes()).run(tensor).outputs[0].tobytes()


CLASSIFIER = dense(conv(image(8, 8, 1), 2).reshape(1, -1), 3).to_bytes()


@pytest.mark.parametrize(
    ("model", "options", "problem"),
    [
        (MODEL, {"input_size": "big"}, "like 320x240"),
        (MODEL, {"input_size": "99999x4"}, "at most 4096"),
        (conv(image(4, 4, 1), 4).to_bytes(), {"input_size": "4096x4096"}, "the limit is"),
        (MODEL, {"input_size": "2x2"}, "smaller than its window"),
        (CLASSIFIER, {"input_size": "16x16"}, "fully convolutional"),
        (MODEL, {"region": "8,8,9,1"}, "not a part of the model's 16x16"),
        (CLASSIFIER, {"region": "0,0,4,4"}, "would change nothing"),
        (MODEL, {"tap": ("nothing",)}, "no layer called 'nothing'"),
        (MODEL, {"tap": ("0",)}, "Name a later layer"),
        (MODEL, {"rings": ("tall",)}, "node, layer, ROWS or NAME=ROWS"),
        (MODEL, {"pieces": 100}, "at least 1024"),
        (MODEL, {"call_ms": "0"}, "counting from 1"),
        (MODEL, {"source": "endless", "tap": ("2",)}, "one output"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_option_is_refused(tmp_path, model, options, problem):
    with pytest.raises(RowcastError, match=problem):
        build(tmp_path, model, **options)
