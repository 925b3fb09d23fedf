"""The shape of imported graphs: what is folded, aliased, absorbed and dropped."""

import time

import numpy as np
import pytest

from rowcast_tools.frontend.reading import import_model
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.frontend.tflite.sparsity import Compressed, Sparsity
from rowcast_tools.ir.spans import Span
from support import corpus
from support.random_layers import conv, dense, depthwise, image, start
from support.random_models import EDGE_MODELS


def graph_of(flow, *more):
    return import_tflite(flow.to_bytes(*more)).graph


def kinds(graph):
    """The ops after the frame and its conversion."""
    return [type(node.op).__name__ for node in graph.nodes[2:]]


@pytest.mark.parametrize(
    ("dtype", "op", "frame_shape"),
    [
        ("int8", "Lookup", (5, 4, 3)),
        ("uint8", "Lookup", (5, 4, 3)),
        ("float32", "QuantizeFloats", (5, 4, 12)),
    ],
)
def test_node_one_converts_the_frame(dtype, op, frame_shape):
    flow = image(5, 4, 3, dtype)
    graph = graph_of(conv(flow if dtype == "int8" else flow.quantize(), 2))
    assert graph.nodes[0].tensor.shape == frame_shape
    assert type(graph.nodes[1].op).__name__ == op
    assert (graph.input.node, graph.input.shape, graph.input.dtype) == (1, (1, 5, 4, 3), dtype)
    assert kinds(graph) == ["Convolution"]


def test_output_edges_cost_no_node_unless_they_rescale():
    flow = conv(image(5, 4, 3), 2, quantization=(0.25, 3))
    graph = graph_of(
        flow.dequantize(),
        flow.quantize("uint8", (0.25, 131)),
        flow.reshape(1, 40),
        flow.quantize("uint8", (0.5, 131)),
    )
    assert kinds(graph) == ["Convolution", "Lookup"]
    assert [(port.node, port.dtype) for port in graph.outputs] == [
        (2, "float32"),
        (2, "uint8"),
        (2, "int8"),
        (3, "uint8"),
    ]
    assert graph.outputs[2].shape == (1, 40)


def test_a_reshape_of_the_input_is_absorbed():
    graph = graph_of(conv(start((1, 60)).reshape(1, 6, 5, 2), 3))
    assert kinds(graph) == ["Convolution"]
    assert graph.nodes[0].tensor.shape == graph.nodes[1].tensor.shape == (6, 5, 2)
    assert graph.input.shape == (1, 60)


def test_readers_share_a_reshape():
    flow = conv(image(6, 4, 2), 3).reshape(1, 3, 8, 3)
    graph = graph_of(depthwise(flow), conv(flow, 2))
    assert kinds(graph) == ["Convolution", "Reshape", "Convolution", "Convolution"]


@pytest.mark.parametrize(
    ("depth", "window"), [(3, (1, 1)), (6, (1, 2)), (12, (1, 4)), (24, (2, 4)), (72, (6, 4))]
)
def test_dense_layers_tile_their_source(depth, window):
    graph = graph_of(dense(image(6, 4, 3).reshape(-1, depth), 5, depth))
    assert kinds(graph) == ["Convolution"]
    assert graph.nodes[2].op.weights.shape == (5, *window, 3)


def test_a_sequence_streams_by_steps():
    graph = graph_of(conv(start((1, 20, 3)).reshape(1, 1, 20, 3), 4, (1, 5)))
    assert [node.tensor.shape for node in graph.nodes[1:]] == [(20, 1, 3), (20, 1, 4)]


def test_padding_folds_into_windows():
    flow = image(5, 4, 2).pad((2, 0), (0, 1))
    graph = graph_of(conv(flow, 3), flow.pool("AVERAGE", 2))
    assert kinds(graph) == ["Convolution", "AveragePool"]
    assert graph.nodes[2].op.window.rows == Span(3, padding=3)
    assert graph.nodes[3].op.fill == flow.quantization[1]


def test_padding_is_written_out_once_for_other_readers():
    flow = image(5, 4, 2).pad((2, 0), (0, 1))
    graph = graph_of(flow.add(flow), flow.pool("AVERAGE", 3, padding="SAME"))
    assert kinds(graph) == ["Join", "Lookup", "AveragePool"]


def test_unused_nodes_are_dropped():
    graph, tensor_nodes = import_tflite(EDGE_MODELS["unused_branch"]())
    assert [(node.name, node.sources) for node in graph.nodes[2:]] == [("conv_2d_2", (1,))]
    assert sorted(tensor_nodes.values()) == [1, 2]


def test_names_are_unique_printable_and_never_empty():
    first = conv(image(3, 3, 1), 2)
    second = conv(first, 2)
    third = conv(second, 2)
    first.tensor.name, second.tensor.name, third.tensor.name = "a\n", "a\n", ""
    assert [node.name for node in graph_of(third).nodes[2:]] == ["a\\n", "a\\n#2", "conv_2d_2"]


def test_a_batch_of_minus_one_runs_as_one():
    flow = conv(image(3, 3, 1), 2)
    for tensor in (flow.writer.tensors[0], flow.tensor):
        tensor.shape = (-1, *tensor.shape[1:])
    assert graph_of(flow).outputs[0].shape == (1, 3, 3, 2)


def test_a_bias_may_be_marked_absent():
    flow = conv(image(3, 3, 1), 2)
    flow.writer.operators[0].inputs[2] = -1
    np.testing.assert_array_equal(graph_of(flow).nodes[2].op.bias, [0, 0])


@pytest.mark.parametrize("name", corpus.MODELS)
def test_real_models_import_quickly_and_need_no_copies(name):
    path, began = corpus.model_path(name), time.process_time()
    graph = import_model(path)
    assert time.process_time() - began < 0.5
    assert not {"Reshape", "Lookup", "MaxPool"} & set(kinds(graph))


def test_a_tensor_of_sparse_blocks_is_filled_in():
    dense = np.array([[1, 0, 2, 3], [0, 4, 0, 0], [0, 0, 5, 0], [0, 0, 0, 6]])
    blocks = Compressed(np.array([0, 2, 3]), np.array([0, 1, 1]))
    values = np.array([1, 0, 0, 4, 2, 3, 0, 0, 5, 0, 0, 6])
    found = Sparsity([0, 1, 2, 3], [0, 1], [2, blocks, 2, 2]).filled(values, (4, 4))
    np.testing.assert_array_equal(found, dense)
