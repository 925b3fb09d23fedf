"""Recurrent `Flow` layers with seeded weights: fused, unrolled, and as a loop."""

import numpy as np
import tflite

from model_making.flow import Flow
from model_making.tflite_writer import ModelWriter, OperatorSpec, TensorSpec
from support import flow_ops as ops
from support.flow_ops import binary, unary
from support.random_layers import dense, start

_ABSENT = TensorSpec(-1, (), "int8")


def fused_lstm(flow, channels, time_major=False, clip=10.0, cell_power=-11, gain=1.0):
    """`flow` has three axes. A `gain` far from 1 makes the gates saturate, or hardly move."""
    writer, depth = flow.writer, flow.shape[2]
    rng = np.random.default_rng([*flow.shape, channels])
    hidden = (1 / rng.uniform(120, 200), int(rng.integers(-9, 9)))

    def matrices(size, spread):
        values = rng.integers(-127, 128, (4, channels, size), np.int8)
        return [writer.constant(each, np.float32(rng.uniform(1, 2) * spread)) for each in values]

    def variable(dtype, *quantization):
        tensor = writer.tensor((flow.shape[time_major], channels), dtype, *quantization)
        tensor.fields["IsVariable"] = True
        return tensor

    inputs = matrices(depth, gain / 80 / depth**0.5 / max(flow.samples.std(), 0.05))
    own, steps = matrices(channels, 1 / 50 / channels**0.5), flow.quantization[0]
    biases = [
        writer.constant(
            np.int32(rng.normal(0.3, 1, channels) / steps / each.scale), steps * each.scale
        )
        for each in inputs
    ]
    state = variable("int8", *hidden), variable("int16", 2.0**cell_power)
    operands = [*inputs, *own, *[_ABSENT] * 3, *biases, *[_ABSENT] * 2, *state, *[_ABSENT] * 4]
    options = {
        "FusedActivationFunction": tflite.ActivationFunctionType.TANH,
        "CellClip": clip,
        "TimeMajor": time_major,
    }
    samples = rng.uniform(-0.6, 0.6, (*flow.samples.shape[:-1], channels))
    table = "UnidirectionalSequenceLSTMOptions"
    kind = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    return flow.then(kind, samples, operands, table, options, quantization=hidden)


def step(kind, x, hidden, cell, per_channel=True):
    """One step of an lstm, a gru or an rnn, as Keras spells it. Equal sizes give equal weights."""
    channels, gates = hidden.shape[1], {"lstm": 4, "gru": 3, "rnn": 1}[kind]
    rng = np.random.default_rng([x.shape[1], channels])

    def product(source):
        weights = (
            rng.uniform(-1.5, 1.5, (gates * channels, source.shape[1])) / source.shape[1] ** 0.5
        )
        scale = None if per_channel else np.abs(weights).max() / 127
        return source.dense(weights, rng.normal(0, 0.3, len(weights)), weight_scale=scale)

    given, own = product(x), product(hidden)
    if kind == "rnn":
        return (unary(given.add(own), "TANH"),) * 2
    if kind == "lstm":
        total = given.add(own).add(ops.constant(x, rng.normal(0, 0.3, given.shape)))
        *parts, candidate = ops.split(total, 1, 4)
        first, forget, last = (unary(each, "LOGISTIC") for each in parts)
        cell = binary("MUL", forget, cell).add(binary("MUL", first, unary(candidate, "TANH")))
        return binary("MUL", last, unary(cell, "TANH")), cell
    given, own = ops.split(given, 1, 3), ops.split(own, 1, 3)
    update, reset = (unary(given[n].add(own[n]), "LOGISTIC") for n in range(2))
    candidate = unary(given[2].add(binary("MUL", reset, own[2])), "TANH")
    return (candidate.add(binary("MUL", update, binary("SUB", hidden, candidate))),) * 2


def unrolled(flow, kind, channels, first=0.0, per_channel=True):
    """Every step's result, from 1 x steps x inputs. Each step has scales of its own."""
    state = (ops.constant(flow, np.full((1, channels), first), quantization=(1 / 128, 0)),) * 2
    rows = []
    for x in ops.unpack(flow, 1):
        state = step(kind, x, *state, per_channel)
        rows.append(state[0].quantize(quantization=(1 / 128, 0)))
    return ops.concatenate(rows, 1, pack=True)


def looped(flow, channels, rounds=None):
    """The last result of a plain recurrent layer, as a WHILE loop over steps x 1 x inputs."""
    first = ops.constant(flow, np.zeros((1, channels)), quantization=(1 / 128, 0))

    def variables(writer):
        sizes = (
            ((), "int32"),
            (first.shape, "int8", 1 / 128),
            (flow.shape, "int8", *flow.quantization),
        )
        return [writer.tensor(*each) for each in sizes]

    def subgraph():
        writer = ModelWriter()
        given = variables(writer)
        writer.inputs = [each.index for each in given]
        return Flow(writer, given[0], np.zeros(1)), *given[1:]

    counter, _, _ = subgraph()
    limit = counter.integers(rounds or flow.shape[0])
    goes_on = counter.then("LESS", counter.samples, [limit], dtype="bool")
    counter, hidden, sequence = subgraph()
    body, rng = counter.writer, np.random.default_rng(0)
    x = Flow(body, sequence, flow.samples).then(
        "GATHER", flow.samples[:, 0], [counter.tensor], quantization=flow.quantization
    )
    x = x if rounds is None else Flow(body, hidden, first.samples)
    result, _ = step("rnn", x, Flow(body, hidden, rng.uniform(-1, 1, first.samples.shape)), None)
    following = counter.then("ADD", counter.samples, [counter.integers(1)], "AddOptions")
    if rounds:  # Such a loop may be longer than the sequence, so it does not read that.
        del body.operators[0]
    writer, number = flow.writer, len(flow.writer.subgraphs) + 1
    results = [following.tensor.index, result.tensor.index, sequence.index]
    writer.subgraphs += [(goes_on.writer, [goes_on.tensor.index]), (body, results)]
    outputs, inputs = variables(writer), (flow.integers(0), first.tensor, flow.tensor)
    options = {"CondSubgraphIndex": number, "BodySubgraphIndex": number + 1}
    indices = ([each.index for each in tensors] for tensors in (inputs, outputs))
    writer.operators.append(OperatorSpec("WHILE", *indices, "WhileOptions", options))
    return Flow(writer, outputs[1], result.samples)


FUSED_MODELS = {
    "plain": lambda: fused_lstm(start((1, 5, 3)), 4),
    "one step": lambda: fused_lstm(start((1, 1, 9)), 1),
    "stacked": lambda: dense(fused_lstm(fused_lstm(start((1, 9, 11)), 9), 7).reshape(1, -1), 3),
    "time major": lambda: fused_lstm(start((10, 1, 8)), 5, time_major=True),
    "batches": lambda: fused_lstm(start((2, 3, 4)), 3),
    "batches, time major": lambda: fused_lstm(start((3, 2, 4)), 3, time_major=True),
    "clipped": lambda: fused_lstm(start((1, 12, 2)), 8, clip=0.4, cell_power=-15),
    "unclipped, fine cell": lambda: fused_lstm(start((1, 8, 16)), 6, clip=0, cell_power=-16),
    "coarse cell": lambda: fused_lstm(start((1, 8, 5)), 6, clip=0, cell_power=-7),
    "saturated": lambda: fused_lstm(start((1, 8, 33)), 10, gain=60),
    "faint": lambda: fused_lstm(start((1, 4, 6)), 17, gain=1e-3),
}
STEPPED_MODELS = {
    "unrolled lstm": lambda: unrolled(start((1, 6, 3)), "lstm", 5),
    "unrolled gru": lambda: unrolled(start((1, 5, 21)), "gru", 3, 0.5, per_channel=False),
    "unrolled stack": lambda: unrolled(unrolled(start((1, 4, 2)), "rnn", 9), "gru", 2),
    "loop": lambda: dense(looped(start((7, 1, 3)), 4), 2),
}


def onnx_layer(
    net, kind, first="", source="x", channels=4, lengths="", peepholes="", open_gate=None, **options
):
    """All its outputs. `first` starts the state, and `open_gate` gets a bias that holds it open."""
    directions = 1 + (options.get("direction") == "bidirectional")
    rows = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind] * channels
    given, own = (
        net.random.normal(0, depth**-0.5, (directions, rows, depth))
        for depth in (net.shape[2], channels)
    )
    bias = net.random.normal(0, 0.3, (directions, 2 * rows))
    if open_gate is not None:
        bias[:, open_gate * channels :][:, :channels] += 6
    rest = [first, peepholes] * (kind == "LSTM")
    inputs = source, given, own, bias, lengths, first, *rest
    return getattr(net, kind)(
        *inputs, outputs=2 + (kind == "LSTM"), hidden_size=channels, **options
    )


def _from_a_computed_state(net, kind):
    first = net.Mul(net.Slice("x", [0], [1]), 1.5)
    return onnx_layer(net, kind, first)


_BOTH = {"direction": "bidirectional"}
# Each has the shape of its input, and what builds its outputs.
RECURRENT_CASES = {
    "LSTM": ((9, 1, 8), lambda n: onnx_layer(n, "LSTM", lengths=np.array([9], np.int32))),
    "LSTM both ways": ((5, 2, 3), lambda n: onnx_layer(n, "LSTM", n.weights(2, 2, 4), **_BOTH)),
    "LSTM clipped": ((5, 1, 3), lambda n: onnx_layer(n, "LSTM", clip=0.5)),
    "LSTM with ReLU": (
        (5, 1, 3),
        lambda n: onnx_layer(
            n,
            "LSTM",
            activations=["HardSigmoid", "Relu", "Relu"],
            activation_alpha=[0.25],
            activation_beta=[0.5],
        ),
    ),
    "LSTM from a state": ((4, 1, 4), lambda n: _from_a_computed_state(n, "LSTM")),
    "GRU": ((6, 1, 3), lambda n: onnx_layer(n, "GRU", direction="reverse")),
    "GRU, reset after": ((6, 1, 3), lambda n: onnx_layer(n, "GRU", linear_before_reset=1, **_BOTH)),
    "GRU from a state": ((4, 1, 4), lambda n: _from_a_computed_state(n, "GRU")),
    "RNN": ((6, 1, 3), lambda n: onnx_layer(n, "RNN", activations=["Tanh", "Relu"], **_BOTH)),
}
