"""Models with variables and SVDF equal TFLite Micro, run after run."""

from dataclasses import replace

import numpy as np
import pytest

import rowcast
from rowcast import selftest
from rowcast_tools import Options, RowcastError, compile_model, load_board
from rowcast_tools.commands.running.local import run_in_cpython
from rowcast_tools.frontend.tflite import import_tflite
from support import corpus
from support.bundles import assert_layers_match, assert_outputs_match, build
from support.model_forms import in_floats
from support.oracle import Oracle
from support.random_layers import conv, start
from support.state_ops import STATEFUL_MODELS, Variable, echoed, latest, svdf

CORES = ("cortex-m0plus", "cortex-m4", "rv32imc", "xtensa", "xtensa-esp32s3")


def signal(shape, runs):
    return list(np.random.default_rng(runs).integers(-128, 128, (runs, *shape), np.int8))


def labels_of(model):
    return [node.op.label for node in import_tflite(model.to_bytes()).graph.nodes]


@pytest.mark.parametrize("name", STATEFUL_MODELS)
def test_every_run_equals_tflite_micro(tmp_path, name):
    model = STATEFUL_MODELS[name]().to_bytes()
    graph = import_tflite(model).graph
    tensors = signal(graph.input.shape, 16)
    assert_outputs_match(build(tmp_path, model, kernels="viper"), model, tensors, run_in_cpython)
    core = CORES[list(STATEFUL_MODELS).index(name) % len(CORES)]
    bundle = build(tmp_path, model, board=replace(load_board("pico"), core=core), ram="min")
    assert_outputs_match(bundle, model, tensors)
    selftest.check(bundle.path)
    first_runs = [graph.evaluate(each.tobytes())[graph.outputs[0].node] for each in tensors]
    oracle = Oracle(model)
    same = [
        np.array_equal(a.ravel(), oracle.run(b).outputs[0].ravel())
        for a, b in zip(first_runs, tensors, strict=True)
    ]
    assert all(same) == (name == "svdf of one step"), "the state must matter"


def test_a_variable_that_only_shifts_becomes_a_ring():
    for name, rings in (("wake word", 3), ("float variable", 1), ("flat", 1), ("inner axis", 0)):
        labels = labels_of(STATEFUL_MODELS[name]())
        assert (labels.count("history"), "recall" in labels) == (rings, not rings), name


def test_windows_over_parts_of_a_ring_merge_unless_one_is_tapped(tmp_path):
    model = STATEFUL_MODELS["wake word"]().to_bytes()
    first = next(n for n in import_tflite(model).graph.nodes if n.op.label == "depthwise 3x1/1")
    for tap, expected in (((), ["5x1/1"]), ((first.name,), ["3x1/1", "5x1/1"])):
        labels = [each["op"] for each in build(tmp_path, model, tap=tap).report["layers"]]
        assert [each.split()[1] for each in labels if "depthwise" in each] == expected
        assert ("slice" in labels) == bool(tap)


def test_an_earlier_output_keeps_the_variables_that_it_needs(tmp_path):
    inner = echoed(start((1, 2, 2, 3)))
    (tmp_path / "m.tflite").write_bytes(conv(echoed(inner), 2).to_bytes())
    options = Options(kernels="viper", output_tensor=[inner.tensor.name])
    report = compile_model(tmp_path / "m.tflite", tmp_path / "net.rcb", options)
    assert [each["op"] for each in report["layers"]].count("remember") == 1


def test_a_variable_that_changes_its_shape_is_refused():
    flow = start((1, 2, 2, 3))
    variable = Variable(flow, flow.samples)
    old = variable.read()
    variable.assign(conv(flow, 2))
    with pytest.raises(RowcastError, match="changes its shape"):
        import_tflite(flow.add(old).to_bytes())


@pytest.mark.parametrize(
    "make",
    [
        lambda: in_floats(conv(latest(conv(start((1, 2, 1, 4)), 6), 6, initial=None), 3, (8, 1))),
        lambda: in_floats(echoed(start((1, 2, 2, 4)))),
        lambda: svdf(start((1, 6), "float32"), 4, 2, 5, "float32", activation="RELU"),
    ],
)
def test_a_float_model_is_calibrated_over_sequences(tmp_path, make):
    flow = make()
    (tmp_path / "m.tflite").write_bytes(model := flow.to_bytes())
    shape = flow.writer.tensors[0].shape
    sequences = np.random.default_rng(0).uniform(-2, 2, (4, 30, *shape)).astype(np.float32)
    options = Options(kernels="viper", calibrate=list(sequences[:3]))
    report = compile_model(tmp_path / "m.tflite", tmp_path / "net.rcb", options)
    assert report["quantization"]["outputs"][0]["snr_db"] > 28
    oracle, found = Oracle(model), []
    wanted = np.array([oracle.run(each).outputs[0].ravel() for each in sequences[3]])
    with rowcast.load(tmp_path / "net.rcb") as net:
        for tensor in sequences[3]:
            net.run(tensor.tobytes())
            found.append(list(net.output()))
    assert np.std(found - wanted) < 0.05 * np.std(wanted)


def test_okay_nabu_equals_tflite_micro(tmp_path):
    """Noise leaves its score at zero, so every layer is compared."""
    model = corpus.model_path("esphome_okay_nabu").read_bytes()
    assert_layers_match(tmp_path, model, board="pico")
