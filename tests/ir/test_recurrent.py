"""Int8 recurrent networks equal TFLite Micro on every back end, and stay small."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from rowcast_tools import RowcastError, load_board
from rowcast_tools.commands.benchmarking.recurrent import graph_of
from rowcast_tools.commands.running.local import run_in_cpython, run_in_emulator
from rowcast_tools.commands.running.remote import run_on_unix_port
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.ir.ops.recurrent import GATES
from rowcast_tools.ir.ops.script import Script
from rowcast_tools.passes.rewriting import scripting
from support import TESTS
from support.bundles import assert_outputs_match, build
from support.oracle import Oracle, litert_outputs
from support.random_layers import start
from support.random_models import inputs_for
from support.recurrent_ops import FUSED_MODELS, STEPPED_MODELS, fused_lstm, looped, unrolled

MODELS = FUSED_MODELS | STEPPED_MODELS
CORES = ("cortex-m0plus", "cortex-m3", "cortex-m4", "rv32imc", "xtensa", "xtensa-esp32")
TARGETS = (*CORES, "xtensa-esp32s3", "viper", "cpython")


def target(name):
    """How to run a bundle, and the options for it."""
    if name in ("viper", "cpython"):
        return run_in_cpython if name == "cpython" else run_in_emulator, {"kernels": "viper"}
    return run_in_emulator, {"board": replace(load_board("pico"), core=name)}


@pytest.mark.parametrize("name", MODELS)
def test_the_reference_equals_tflite_micro_from_run_to_run(name):
    model = MODELS[name]().to_bytes()
    graph, oracle = import_tflite(model).graph, Oracle(model)
    states, seen = graph.initial_states(), set()
    for tensor in [*inputs_for(model), *inputs_for(model, 1), *inputs_for(model, 2)]:
        found = graph.evaluate(tensor.tobytes(), states)[graph.outputs[0].node]
        np.testing.assert_array_equal(found.ravel(), oracle.run(tensor).outputs[0].ravel())
        seen.update(found.ravel())
    assert len(seen) > 4


@pytest.mark.parametrize("name", MODELS)
def test_each_model_on_three_back_ends(tmp_path, name):
    model, number = MODELS[name]().to_bytes(), list(MODELS).index(name)
    for turn in range(number, number + len(TARGETS), 3):
        run, options = target(TARGETS[turn % len(TARGETS)])
        bundle = build(tmp_path, model, ram=(None, "min")[turn % 2], **options)
        assert_outputs_match(bundle, model, inputs_for(model)[:3], run)


@pytest.mark.parametrize(("kind", "name"), list(product(GATES, TARGETS))[::2])
def test_each_calibrated_cell_follows_its_reference(tmp_path, kind, name):
    rng = np.random.default_rng([TARGETS.index(name), list(GATES).index(kind)])
    graph, (run, options) = (
        graph_of(kind, *rng.integers([5, 1, 7], [20, 13, 11]).tolist()),
        target(name),
    )
    frame = rng.integers(0, 256, graph.frame_shape.size, np.uint8).tobytes()
    wanted = graph.evaluate(frame)[graph.outputs[0].node].tobytes()
    assert len(set(wanted)) > 4
    for (found,) in run(build(tmp_path, graph, **options), [frame, frame]):
        assert bytes(found) == wanted


@pytest.mark.usefixtures("micropython_on_path")
def test_the_kernels_with_64_bit_words_on_the_unix_port(tmp_path):
    for name in ("saturated", "clipped", "unrolled gru"):
        model = MODELS[name]().to_bytes()
        bundle = build(tmp_path, model, board="unix")
        assert_outputs_match(bundle, model, inputs_for(model), run_on_unix_port)
    for kind in GATES:
        graph, frame = graph_of(kind, 9, 5, 9), np.random.default_rng(0).bytes(81)
        ((found,),) = run_on_unix_port(build(tmp_path, graph, board="unix"), [frame])
        assert bytes(found) == graph.evaluate(frame)[graph.outputs[0].node].tobytes()


def test_a_loop_from_the_converter_follows_litert(tmp_path):
    """TFLite Micro refuses its open batch, and LiteRT rounds dense layers a little differently."""
    model = (TESTS / "cases" / "recurrent" / "keras2_both_ways_int8.tflite").read_bytes()
    tensors = [inputs_for(model, seed)[0] for seed in range(3)]
    results = run_in_emulator(build(tmp_path, model), [each.tobytes() for each in tensors])
    for tensor, (found,) in zip(tensors, results, strict=True):
        wanted = litert_outputs(model, tensor)[0].astype(int)
        assert np.abs(np.frombuffer(found, np.int8) - wanted).max() <= 2 < np.ptp(wanted)


def test_values_pass_from_script_to_script(tmp_path, monkeypatch):
    monkeypatch.setattr(scripting, "_SCRIPT_BYTES", 1000)
    model = STEPPED_MODELS["unrolled lstm"]().to_bytes()
    graph = import_tflite(model).graph
    scripted, frame = scripting.scripted(graph), inputs_for(model)[0].tobytes()
    assert sum(isinstance(node.op, Script) for node in scripted.nodes) > 5
    np.testing.assert_array_equal(scripted.evaluate(frame)[-1], graph.evaluate(frame)[-1])
    assert_outputs_match(build(tmp_path, model), model, inputs_for(model)[:2])


def test_further_steps_add_no_weights_or_code_and_little_ram(tmp_path):
    short, long = (
        build(tmp_path, looped(start((steps, 1, 4)), 64).to_bytes()).report for steps in (10, 60)
    )
    assert len(long["layers"]) == len(short["layers"]) < 6
    for size in ("bundle_bytes", "ram_bytes"):
        assert long[size] - short[size] < 50 * 100


def test_a_matrix_that_is_seldom_used_keeps_its_own_layers():
    graph = import_tflite(unrolled(start((1, 3, 2)), "gru", 4).to_bytes()).graph
    assert scripting.scripted(graph) is graph


def with_operand(place):
    flow = fused_lstm(start((1, 2, 3)), 4)
    inputs = flow.writer.operators[0].inputs
    inputs[abs(place)] = inputs[12] if place > 0 else -1
    return flow


def with_a_computed_limit():
    flow = looped(start((3, 1, 2)), 2)
    (condition, _), _ = flow.writer.subgraphs
    condition.operators[0].inputs = [2, 2]
    condition.tensors[-1].shape = (3, 1, 2)
    return flow


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: with_operand(9), "peepholes"),
        (lambda: with_operand(16), "a projection"),
        (lambda: with_operand(-1), "no input gate"),
        (lambda: fused_lstm(start((1, 2, 3)), 4, cell_power=-11.5), "power of two"),
        (with_a_computed_limit, "depends on the input"),
    ],
)
def test_other_forms_are_refused(make, message):
    with pytest.raises(RowcastError, match=message):
        import_tflite(make().to_bytes())


def test_an_endless_loop_is_refused(monkeypatch):
    monkeypatch.setattr("rowcast_tools.frontend.tflite.loops.MAX_UNROLLED", 200)
    with pytest.raises(RowcastError, match="loops run over 200 operators"):
        import_tflite(looped(start((3, 1, 2)), 2, rounds=2**31 - 1).to_bytes())
