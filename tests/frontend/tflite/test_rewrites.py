"""What the importer fuses, defers and folds, and the page that lists its operators."""

import numpy as np
import pytest

from model_making.operator_page import PAGE, updated
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.ir.ops.convolution import Convolution
from rowcast_tools.ir.spans import Span
from support import flow_ops as ops
from support.oracle import Oracle
from support.random_layers import conv, image, start
from support.random_models import EDGE_MODELS


def graph_of(name):
    return import_tflite(EDGE_MODELS[name]()).graph


def labels(graph):
    return [node.op.label.split()[0] for node in graph.nodes[2:]]


def test_the_page_of_operators_is_current():
    page = PAGE.read_text("utf-8")
    assert updated(page) == page, "run python -m model_making.operator_page"


def test_a_chain_that_rejoins_is_one_table_for_each_output():
    assert labels(graph_of("chain_that_rejoins")) == ["conv", "lookup", "lookup"]


def test_normalising_each_colour_is_one_table():
    graph = graph_of("chain_by_channel")
    assert labels(graph) == ["lookup", "conv"]
    assert graph.nodes[2].op.table.shape == (3, 256)


def test_a_long_chain_is_one_table():
    flow = image(3, 3, 2)
    for _ in range(100):
        flow = ops.unary(ops.leaky_relu(flow, -0.9), "TANH")
    assert labels(import_tflite(flow.to_bytes()).graph) == ["lookup"]


@pytest.mark.parametrize("kind", ["LOGISTIC", "TANH", "HARD_SWISH", "RELU", "ABS", "ELU"])
def test_tables_are_exact_at_every_value_and_many_scales(kind):
    rng, every = np.random.default_rng(0), np.arange(-128, 128, dtype=np.int8)[None]
    for _ in range(40):
        flow = start((1, 256))
        scale = float(np.float32(2 ** rng.uniform(-9, 0)))
        flow.tensor.scale, flow.tensor.zero_point = scale, int(rng.integers(-128, 128))
        result = ops.unary(flow, kind)
        if kind not in ("LOGISTIC", "TANH"):
            result.tensor.scale = float(np.float32(scale * rng.uniform(0.3, 1.5)))
        model = result.to_bytes()
        found = import_tflite(model).graph.evaluate(every.tobytes())[-1]
        np.testing.assert_array_equal(found.ravel(), Oracle(model).run(every).outputs[0].ravel())


def test_a_channels_first_model_transposes_nothing():
    graph = graph_of("channels_first_throughout")
    assert "transpose" not in labels(graph)
    assert "reshape" not in labels(graph)
    assert (graph.input.shape, graph.nodes[1].tensor.shape) == ((1, 2, 6, 5), (6, 5, 2))


@pytest.mark.parametrize("dtype", ["int8", "float32", "one_plane"])
def test_a_channels_first_input_is_read_straight_into_pixels(dtype):
    assert labels(graph_of(f"channels_first_input_{dtype}")) == ["conv"]


def test_a_channels_first_reshape_moves_only_channels():
    graph = graph_of("channels_first_shuffle")
    assert labels(graph) == ["conv", "transpose", "conv"]
    assert graph.nodes[3].op.row_spans(None, None)[0].taps == 1


def test_only_channels_with_huge_sums_leave_the_fast_tiles():
    assert graph_of("nearly_dead_channels").nodes[3].op.channels.tolist() == [0, 2, 3]


def test_a_shuffle_and_a_split_are_one_move_for_each_part():
    assert labels(graph_of("channel_shuffle_two")) == [
        "conv",
        "transpose",
        "transpose",
        "depthwise",
        "concatenate",
    ]


@pytest.mark.parametrize(
    ("name", "taps"),
    [
        ("resized_double", 2),
        ("resized_triple", 3),
        ("strided_slice_crop", 1),
        ("strided_slice_every_other", 1),
        ("split_rows", 1),
        ("joined_channels", 1),
    ],
)
def test_moves_stream_by_rows(name, taps):
    graph = graph_of(name)
    for node in graph.nodes[2:]:
        if not isinstance(node.op, Convolution):
            spans = node.op.row_spans(graph.source_tensors(node), node.tensor)
            assert max(span.taps for span in spans) <= taps, node.name


def test_a_transposed_convolution_multiplies_no_zeros():
    weights = np.ones((2, 3, 3, 5))
    graph = import_tflite(ops.transposed_conv(image(6, 4, 5), weights).to_bytes()).graph
    assert graph.macs == 6 * 4 * weights.size


def test_shape_arithmetic_leaves_no_node():
    assert labels(graph_of("shape_arithmetic")) == ["conv", "conv"]


def test_arithmetic_on_constants_is_folded():
    flow = image(3, 3, 6)
    factors = ops.constant(flow, np.linspace(0.5, 2, 6).reshape(6, 1))
    doubled = ops.binary("ADD", factors, factors)
    folded = ops.binary("MUL", flow, ops.transpose(doubled, 1, 0))
    graph = import_tflite(folded.to_bytes()).graph
    assert labels(graph) == ["multiply"]
    values, tensor = graph.nodes[2].op.constant
    reals = (values.ravel().astype(int) - tensor.zero_point) * tensor.scale
    np.testing.assert_allclose(reals, np.linspace(1, 4, 6), atol=1.5 * tensor.scale)


def test_batched_blocks_become_a_dilation():
    graph = graph_of("batched_blocks_image")
    assert labels(graph) == ["conv", "slice"]
    assert graph.nodes[2].op.window.rows == Span(3, dilation=2)
    assert labels(graph_of("batched_blocks_signal")) == ["conv", "slice"]


def test_an_opcode_may_be_in_the_new_field_alone():
    flow = conv(image(3, 3, 1), 2)
    flow.writer.fills_old_opcodes = False
    assert labels(import_tflite(flow.to_bytes()).graph) == ["conv"]
