"""Float recurrent networks, however they are spelt, become recurrent layers and stay accurate.

Keras, tf2onnx and PyTorch exported the files in cases/recurrent, with untrained weights.
`answers.npz` has inputs, and what each framework itself gave for the first four.
"""

import numpy as np
import pytest

from rowcast_tools import Options, RowcastError, compile_model, run_bundle
from rowcast_tools.frontend.floats.recurrent import Recurrent
from rowcast_tools.frontend.reading import import_model
from support import TESTS, corpus
from support.bundles import build
from support.model_forms import in_floats
from support.onnx_models import Net, decibels, network_in, real_outputs, reference
from support.oracle import Oracle, litert_outputs
from support.random_layers import start
from support.recurrent_ops import RECURRENT_CASES, fused_lstm, onnx_layer

CASES = TESTS / "cases"
EXPORTS = {
    "keras2_both_ways.tflite": ["gru", "gru", "lstm", "lstm"],
    "keras2_fused.tflite": ["lstm"],
    "keras2_gru.tflite": ["gru"],
    "keras3_relu.tflite": ["lstm", "lstm"],
    "keras3_stack.tflite": ["early_gru", "rnn"],
    "keras3_tensor_list.tflite": ["gru"],
    "tf2onnx_loops.onnx": ["early_gru", "rnn"],
    "torch_both_ways.onnx": ["lstm"] * 4,
    "torch_cells.onnx": ["lstm"],
    "torch_decoder.onnx": ["lstm"] * 3,  # One of them gives the cell that starts the decoder.
}


def kinds_in(network):
    operations = (step.operation for step in network.steps)
    return sorted(each.kind for each in operations if isinstance(each, Recurrent))


def floats_of(network, tensor):
    values = network.evaluate(tensor)
    return [values[output.step] for output in network.outputs]


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_frameworks_answers(name):
    path, answers = CASES / "recurrent" / name, np.load(CASES / "recurrent" / "answers.npz")
    samples, wanted, network = list(answers["inputs"]), answers[path.stem], network_in(path)
    assert kinds_in(network) == EXPORTS[name]
    assert len(network.steps) < 40
    found = np.concatenate([floats_of(network, each)[0] for each in samples[:4]])
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    graph = import_model(path, Options(calibrate=samples))
    assert decibels(wanted, np.concatenate([real_outputs(graph, x)[0] for x in samples[:4]])) > 26


def test_the_loop_that_keras_writes(tmp_path):
    samples = list(np.random.default_rng(0).uniform(-1, 1, (20, 1, 4, 3)).astype(np.float32))
    compile_model(CASES / "lstm_while.tflite", tmp_path / "net.rcb", Options(calibrate=samples))
    (result,) = run_bundle(tmp_path / "net.rcb", [np.load(CASES / "lstm_while.in.npy")])
    np.testing.assert_allclose(
        result.outputs[0], np.load(CASES / "lstm_while.want.npy"), atol=0.004
    )


def test_an_unrolled_network_is_stored_once(tmp_path):
    path = corpus.folder("cases") / "unrolled_119_steps.tflite"
    samples = list(np.random.default_rng(0).normal(size=(12, 1, 119, 6)).astype(np.float32))
    report = compile_model(path, tmp_path / "net.rcb", Options(calibrate=samples))
    assert report["bundle_bytes"] < 20_000 and report["arena_bytes"] < 10_000
    found = [each.outputs[0] for each in run_bundle(tmp_path / "net.rcb", samples[:3])]
    assert decibels([litert_outputs(path.read_bytes(), x)[0] for x in samples[:3]], found) > 26


def test_a_fused_lstm_in_floats_keeps_its_state(tmp_path):
    model = in_floats(fused_lstm(start((3, 1, 4)), 5, time_major=True, clip=0.8)).to_bytes()
    (path := tmp_path / "model.tflite").write_bytes(model)
    samples = list(np.random.default_rng(0).normal(size=(20, 3, 1, 4)).astype(np.float32))
    graph, oracle = import_model(path, Options(calibrate=samples)), Oracle(model)
    states, tensor = graph.initial_states(), graph.nodes[graph.outputs[0].node].tensor
    for sample in samples[:5]:
        levels = graph.evaluate(sample.tobytes(), states)[graph.outputs[0].node]
        found = (levels.astype(int) - tensor.zero_point) * tensor.scale
        assert decibels(oracle.run(sample).outputs[0], found) > 26


def test_a_fused_lstm_is_calibrated_on_each_sequence_alone():
    path = CASES / "recurrent" / "keras2_fused.tflite"
    samples = list(np.load(CASES / "recurrent" / "answers.npz")["inputs"][:8])
    graphs = [import_model(path, Options(calibrate=each)) for each in (samples, samples[::-1])]
    assert [node.tensor for node in graphs[0].nodes] == [node.tensor for node in graphs[1].nodes]


@pytest.mark.parametrize("name", RECURRENT_CASES)
def test_each_onnx_form_follows_onnxruntime(tmp_path, name):
    shape, make = RECURRENT_CASES[name]
    net = Net(shape)
    path, samples = net.save(tmp_path / "net.onnx", make(net)), net.samples(6)
    wanted = reference(path, samples)
    for found, expected in zip(floats_of(network_in(path), samples[0]), wanted[0], strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4, strict=True)
    graph = import_model(path, Options(calibrate=samples))
    found = [real_outputs(graph, sample) for sample in samples]
    (result,) = run_bundle(build(tmp_path, graph).path, samples[:1])
    for place, output in enumerate(result.outputs):
        assert decibels(*([each[place] for each in side] for side in (wanted, found))) > 26
        np.testing.assert_allclose(output, found[0][place], atol=1e-5)


def test_batch_first_gives_the_same_values_transposed(tmp_path):
    """onnxruntime lacks this layout, so the usual one is the reference."""
    paths, state = [], np.random.default_rng(0).normal(0, 0.5, (2, 3, 4))
    for layout, (shape, first) in enumerate(
        [((5, 3, 2), state), ((3, 5, 2), state.swapaxes(0, 1))]
    ):
        net = Net(shape)
        outputs = onnx_layer(net, "LSTM", first, direction="bidirectional", layout=layout)
        paths.append(net.save(tmp_path / f"{layout}.onnx", outputs))
    sample = net.samples(1)[0]
    (wanted,) = reference(paths[0], [sample.swapaxes(0, 1)])
    orders = (2, 0, 1, 3), (1, 0, 2), (1, 0, 2)
    for found, each, order in zip(
        floats_of(network_in(paths[1]), sample), wanted, orders, strict=True
    ):
        np.testing.assert_allclose(found, each.transpose(order), atol=1e-5, strict=True)


@pytest.mark.parametrize(("kind", "kept"), [("LSTM", 2), ("GRU", 0)])
def test_a_long_memory_stays_accurate(tmp_path, kind, kept):
    """The gate that keeps the state is held nearly open, so errors have 1,000 steps to add up."""
    net = Net((1000, 1, 3))
    outputs = onnx_layer(net, kind, channels=8, open_gate=kept)
    path, samples = net.save(tmp_path / "net.onnx", outputs[0]), net.samples(2)
    graph = import_model(path, Options(calibrate=samples))
    ((wanted,),), (found,) = reference(path, samples[:1]), real_outputs(graph, samples[0])
    assert decibels(wanted[-100:], found[-100:]) > 26


def written_out(net, cell, steps=5, feeds_back=False):
    """`cell` makes the next state of the sum of two products and of the state."""
    given, own, state, earlier = net.weights(3, 3), net.weights(3, 3), np.full((1, 3), 0.2), None
    for step in range(steps):
        x = earlier if feeds_back and step > 1 else net.Gather("x", step, axis=1)
        earlier = state
        state = cell(net.Add(net.MatMul(x, given), net.MatMul(state, own)), state)
    return state


@pytest.mark.parametrize(
    ("make", "kinds"),
    [
        (lambda n: written_out(n, lambda total, _: n.Tanh(total)), ["rnn"]),
        (lambda n: written_out(n, lambda total, _: n.Clip(total, -0.5, 2.0)), ["rnn"]),
        (lambda n: written_out(n, lambda total, state: n.Add(n.Tanh(total), state)), []),
        (lambda n: written_out(n, lambda total, _: n.Tanh(total), 7, feeds_back=True), []),
    ],
)
def test_only_steps_that_a_layer_reproduces_are_rolled(tmp_path, make, kinds):
    net = Net((1, 7, 3))
    path, samples = net.save(tmp_path / "net.onnx", make(net)), net.samples(1)
    network = network_in(path)
    assert kinds_in(network) == kinds
    np.testing.assert_allclose(
        floats_of(network, samples[0]), reference(path, samples)[0], atol=1e-5
    )


@pytest.mark.parametrize(("last_gain", "layers"), [(1, 1), (1.01, 5)])
def test_a_dense_layer_for_each_step_is_stored_once_if_all_are_equal(tmp_path, last_gain, layers):
    net = Net((1, 5, 3))
    weights = net.weights(3, 2)
    rows = (net.Gather("x", [step], axis=1) for step in range(5))
    gains = [1, 1, 1, 1, last_gain]
    parts = [net.Tanh(net.MatMul(x, weights * gain)) for x, gain in zip(rows, gains, strict=True)]
    path, samples = net.save(tmp_path / "net.onnx", net.Concat(*parts, axis=1)), net.samples(4)
    graph = import_model(path, Options(calibrate=samples))
    assert sum(node.op.label.startswith("conv") for node in graph.nodes) == layers
    assert decibels(reference(path, samples)[0], real_outputs(graph, samples[0])) > 26


@pytest.mark.parametrize(
    ("extra", "attributes", "message"),
    [
        ({"lengths": np.array([3], np.int32)}, {}, "varying length"),
        ({"peepholes": np.ones((1, 12))}, {}, "peepholes"),
        ({}, {"input_forget": 1}, "input_forget"),
        ({}, {"activations": ["Relu", "Tanh", "Tanh"]}, "gates do not level off"),
        ({}, {"activations": ["Sigmoid", "Swish", "Tanh"]}, "activation Swish"),
    ],
)
def test_other_onnx_forms_are_refused(tmp_path, extra, attributes, message):
    net = Net((5, 1, 2))
    path = net.save(tmp_path / "net.onnx", onnx_layer(net, "LSTM", **extra, **attributes))
    with pytest.raises(RowcastError, match=message):
        network_in(path)
