"""`Graph.evaluate` equals TFLite Micro, layer by layer."""

from importlib.resources import files

import numpy as np
import pytest

from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.frontend.tflite.operators import OPERATORS
from rowcast_tools.frontend.tflite.reader import read_model
from support import corpus
from support.oracle import Oracle
from support.random_models import EDGE_MODELS, inputs_for, random_model

SEEDS = range(100)


def as_returned(graph, port, values):
    tensor, wide = graph.nodes[port.node].tensor, values[port.node].astype(np.int64)
    returned = {
        "int8": wide,
        "uint8": wide + 128,
    }
    reals = (wide - tensor.zero_point) * tensor.scale
    return returned.get(port.dtype, reals).astype(port.dtype).reshape(port.shape)


def assert_matches(model, inputs):
    graph, oracle = import_tflite(model).graph, Oracle(model)
    for tensor in inputs:
        values = graph.evaluate(tensor.tobytes())
        assert [each.shape for each in values] == [node.tensor.shape for node in graph.nodes]
        for node, expected in oracle.node_values(tensor).items():
            np.testing.assert_array_equal(values[node], expected, graph.nodes[node].name)
        for port, expected in zip(graph.outputs, oracle.run(tensor).outputs, strict=True):
            np.testing.assert_array_equal(as_returned(graph, port, values), expected, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_model(seed):
    model = random_model(seed)
    assert_matches(model, inputs_for(model, seed))


@pytest.mark.parametrize("name", EDGE_MODELS)
def test_edge_model(name):
    model = EDGE_MODELS[name]()
    assert_matches(model, inputs_for(model))


@pytest.mark.parametrize("name", corpus.MODELS + corpus.LARGE_MODELS)
def test_corpus_model(name):
    model = corpus.model_path(name).read_bytes()
    assert_matches(model, inputs_for(model)[:1] + corpus.frames_for(model)[:1])


def test_demo_model():
    model = (files("rowcast_tools") / "data" / "digits.tflite").read_bytes()
    assert_matches(model, inputs_for(model))


def test_random_models_are_small_varied_and_lively():
    kinds, lively = set(), []
    for seed in SEEDS:
        model = random_model(seed)
        kinds |= {operator.kind for operator in read_model(model).operators}
        graph = import_tflite(model).graph
        assert graph.macs < 150_000
        for values in graph.evaluate(inputs_for(model, seed)[0].tobytes())[1:]:
            if values.size >= 16:
                lively.append(len(np.unique(values)) > 4)
    assert len(kinds & set(OPERATORS)) >= 30
    assert np.mean(lively) > 0.95
