"""`Flow` layers that remember earlier runs, as TFLite's converter writes them."""

import numpy as np

from model_making.flow import Flow, activation_tensor
from model_making.tflite_writer import ModelWriter, OperatorSpec
from support.random_layers import conv, dense, depthwise, start


class Variable:
    """It has the type and scale of `like`. `initial` has real values, or is None for no value."""

    def __init__(self, like, samples, initial=None):
        self._like, self._samples, writer = like, samples, like.writer
        name = {"Container": "", "SharedName": f"variable {len(writer.tensors)}"}
        self._handle = _handle(writer, name)
        if initial is None:
            return
        if not writer.subgraphs:
            writer.subgraphs.append((ModelWriter(), []))
            call = OperatorSpec("CALL_ONCE", [], [], "CallOnceOptions", {"InitSubgraphIndex": 1})
            writer.operators.insert(0, call)
        first, (scale, zero) = writer.subgraphs[0][0], like.quantization
        values = np.broadcast_to(initial, samples.shape[1:])
        if like.tensor.dtype == "float32":
            constant = first.constant(values.astype(np.float32))
        else:
            levels = np.rint(values / scale + zero).clip(-128, 127)
            constant = first.constant(levels.astype(np.int8), scale)
            constant.zero_point = zero
        first.operators += [
            OperatorSpec("ASSIGN_VARIABLE", [_handle(first, name), constant.index], [])
        ]

    def read(self):
        like = self._like
        tensor = activation_tensor(like.writer, self._samples, like.tensor.dtype, like.quantization)
        like.writer.operators.append(OperatorSpec("READ_VARIABLE", [self._handle], [tensor.index]))
        return Flow(like.writer, tensor, self._samples)

    def assign(self, flow):
        inputs = [self._handle, flow.tensor.index]
        flow.writer.operators.append(OperatorSpec("ASSIGN_VARIABLE", inputs, []))


def _handle(writer, name):
    tensor = writer.tensor((), "resource")
    writer.operators.append(
        OperatorSpec("VAR_HANDLE", [], [tensor.index], "VarHandleOptions", name)
    )
    return tensor.index


def joined(first, second, axis=1):
    samples = np.concatenate([first.samples, second.samples], axis + 1)
    options = "ConcatenationOptions", {"Axis": axis}
    return first.then(
        "CONCATENATION", samples, [second.tensor], *options, quantization=second.quantization
    )


def part(flow, first, count, axis=1):
    begin, size = [0] * len(flow.shape), list(flow.shape)
    begin[axis], size[axis] = first % flow.shape[axis], count
    samples = flow.samples.take(range(begin[axis], begin[axis] + count), axis + 1)
    operands = [flow.integers(begin), flow.integers(size)]
    return flow.then("SLICE", samples, operands, quantization=flow.quantization)


def latest(flow, kept, axis=1, initial=0.0, keeps_all=False):
    """The `kept` steps before this run's, and then this run's. The variable may hold them all."""
    new = flow.shape[axis]
    held = kept + new * keeps_all
    samples = np.roll(flow.samples, 1, 0).take(np.arange(held) % new, axis + 1)
    variable = Variable(flow, samples, initial)
    old = variable.read()
    window = joined(part(old, -kept, kept, axis) if keeps_all else old, flow, axis)
    variable.assign(window if keeps_all else part(window, -kept, kept, axis))
    return window


def echoed(flow, initial=None):
    """The sum of a map and a faint mixture of the channels of the last run's sum."""
    variable = Variable(flow, flow.samples, initial)
    channels = flow.shape[3]
    weights = np.random.default_rng(channels).uniform(-0.5, 0.5, (channels, 1, 1, channels))
    echo = variable.read().conv(weights / channels**0.5, np.zeros(channels))
    total = flow.add(echo, quantization=flow.quantization)
    variable.assign(total)
    return total


def svdf(flow, units, rank, steps, state_type="int8", state_zero=0, activation="NONE"):
    writer, depth, filters = flow.writer, flow.shape[1], units * rank
    rng = np.random.default_rng([depth, filters, steps])
    features = rng.uniform(-1, 1, (filters, depth)) / depth**0.5
    times = rng.uniform(-1, 1, (filters, steps)) / (rank * steps) ** 0.5
    bias, new = rng.normal(0, 0.1, units), flow.samples[:, 0] @ features.T
    history = np.stack([np.roll(new, steps - 1 - each, 0) for each in range(steps)], -1)
    samples = (history * times).reshape(len(new), 1, units, -1).sum(-1) + bias

    def quantized(values, dtype):
        if state_type == "float32":
            return writer.constant(values.astype(np.float32))
        scale = np.float32(np.abs(values).max() / np.iinfo(dtype).max)
        return writer.constant(np.rint(values / scale).astype(dtype), scale)

    operands = [quantized(features, "int8"), quantized(times, state_type)]
    state = writer.tensor((1, filters * steps), state_type)
    state.fields["IsVariable"] = True
    if state_type == "float32":
        operands.append(quantized(bias, state_type))
    else:
        state.scale = np.float32(np.abs(new).max() / np.iinfo(state_type).max)
        state.zero_point, step = state_zero, state.scale * operands[1].scale
        operands.append(writer.constant(np.rint(bias / step).astype(np.int32), step))
    options = "SVDFOptions", {"Rank": rank}
    return flow.then("SVDF", samples, [*operands, state], *options, activation=activation)


def wake_word():
    """A small streaming model of the usual kind, with windows of two lengths over one ring."""
    flow = conv(latest(start((1, 3, 1, 8)), 2), 8, (5, 1), padding="VALID", activation="RELU")
    window = latest(flow, 4, initial=np.linspace(0, 1, 8))
    short = depthwise(part(part(window, 0, 4, axis=3), -3, 3), (3, 1), padding="VALID")
    long = depthwise(
        part(window, 4, 4, axis=3), (5, 1), padding="VALID", quantization=short.quantization
    )
    flow = conv(joined(short, long, axis=3), 12, 1, activation="RELU")
    return dense(latest(flow, 3, keeps_all=True).reshape(1, -1), 4)


def _in_float_variable():
    """An older converter keeps an int8 model's variable in float."""
    flow = start((1, 2, 1, 4))
    variable = Variable(flow.dequantize(), flow.samples, 0.0)
    window = joined(variable.read().quantize(quantization=flow.quantization), flow)
    variable.assign(part(window, -2, 2).dequantize())
    return conv(window, 3, (4, 1), padding="VALID")


def _read_twice():
    """One variable is read before and after it is assigned, and another is never assigned."""
    flow = start((1, 2, 3, 2))
    variable, fixed = (Variable(flow, flow.samples, value) for value in (-0.5, 0.25))
    before = variable.read()
    variable.assign(flow)
    return before.add(variable.read()).add(variable.read()).add(fixed.read())


def _swapped():
    """Each of two variables takes the other's old value."""
    flow = start((1, 3, 2, 2))
    first, second = (Variable(flow, flow.samples, value) for value in (-0.5, 0.0))
    old_first, old_second = first.read(), second.read()
    first.assign(old_second)
    second.assign(flow.add(old_first, quantization=flow.quantization))
    return flow.add(old_first)


def _handed_on():
    """One variable shifts, and another takes its old value."""
    flow = start((1, 1, 1, 4))
    first, second = (Variable(flow, flow.samples, value) for value in (-0.5, 0.0))
    old_first, old_second = first.read(), second.read()
    window = joined(old_first, flow)
    first.assign(part(window, -1, 1))
    second.assign(old_first)
    return joined(old_second, window)


STATEFUL_MODELS = {
    "wake word": wake_word,
    "odd rows": lambda: conv(latest(start((1, 2, 3, 3)), 5), 4, 3, stride=2),
    "ring as output": lambda: latest(start((1, 1, 5)), 3, initial=None),
    "along columns": lambda: conv(latest(start((1, 1, 2, 4)), 3, axis=2), 2, (1, 5)),
    "flat": lambda: dense(latest(start((1, 8)), 12), 3),
    "single values": lambda: dense(latest(start((1, 1)), 6), 3),
    "inner axis": lambda: conv(latest(start((1, 2, 1, 4)), 2, axis=2), 2, (1, 3)),
    "echo": lambda: conv(echoed(start((1, 3, 2, 4)), 0.5), 3),
    "float variable": _in_float_variable,
    "read twice": _read_twice,
    "swapped": _swapped,
    "handed on": _handed_on,
    "svdf": lambda: svdf(svdf(start((1, 10)), 8, 1, 4, state_zero=-50), 3, 2, 5, activation="RELU"),
    "svdf of one step": lambda: svdf(start((1, 4)), 4, 1, 1),
    "wide svdf": lambda: svdf(svdf(start((1, 11)), 8, 1, 4, "int16"), 3, 2, 5, "int16"),
}
