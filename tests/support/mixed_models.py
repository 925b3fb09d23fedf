"""Small picture models, as recipes that give the same weights at any input size."""

import random
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from model_making.flow import Flow
from support import flow_ops, recurrent_ops, state_ops
from support.random_layers import conv, dense, depthwise

MAP_HEADS = ("NHWC", "NCHW")
CLASS_HEADS = ("1xC", "1x1x1xC", "1xCx1x1", "dense")
_WIDE = 24  # channels between narrow layers, which is where tiles save RAM
_WIDER = 48  # channels on both sides of a layer, which is where strips do


class Layer(NamedTuple):
    """`padding` is SAME, VALID, or the amounts of a PAD that comes before a VALID window."""

    kind: str
    size: tuple[int, int]
    stride: tuple[int, int]
    padding: str | tuple[tuple[int, int], tuple[int, int]]


class Built(NamedTuple):
    """`inner` has the convolutions by name. `answer` is the output, but int8 and channels last."""

    input: Flow
    inner: dict[str, Flow]
    answer: Flow
    output: Flow
    ends_in_softmax: bool


def draw_layers(rng, tight, ragged, weighty):
    first = "block" if tight else "conv"
    layers, strides_left = [], 2
    for kind in [first, *rng.choices(["conv", "conv", "pool", "block"], k=rng.randint(0, 2))]:
        size = rng.choice([(3, 3), (3, 3), (3, 3), (2, 2), (3, 1), (2, 3)])
        stride = rng.choice([(1, 1), (2, 2), (2, 2), (2, 1)]) if strides_left else (1, 1)
        uneven = tuple((rng.randint(0, 1), rng.randint(0, 1)) for _ in size)
        padding = rng.choice(["SAME", "SAME", "VALID", "VALID", ((1, 1), (1, 1)), uneven])
        if ragged and not layers:
            size, stride, padding = (3, 3), (2, 2), "VALID"
        strides_left -= stride != (1, 1)
        layers.append(Layer(kind, size, stride, padding))
    if weighty:
        layers.insert(0, Layer("wide", rng.choice([(1, 1), (3, 1)]), (1, 1), "SAME"))
    return tuple(layers)


def draw_size(rng, layers, tight, ragged):
    """Picks a width and a height that leave a map of at least 2x2 cells."""
    least = np.array([2, 2])
    for layer in reversed(layers):
        least = (least - 1) * layer.stride + (1 if layer.padding == "SAME" else layer.size)
    height, width = (max(int(side), 5) + rng.randint(0, 7) for side in least)
    return width + 8 * tight, height + height % 2 * ragged


@dataclass(frozen=True)
class Recipe:
    seed: int
    layers: tuple[Layer, ...]
    size: tuple[int, int]
    channels: int
    quantization: tuple[float, int]
    input_layout: str
    input_type: str
    head: str
    classes: int
    output_type: str
    memory: str | None
    recurrence: str | None
    chain: str | None

    def build(self, size=None):
        own = self._calibrated(self.size)
        if size in (None, self.size):
            return own
        other = self._calibrated(size)
        for old, new in zip(own.input.writer.tensors, other.input.writer.tensors, strict=True):
            if np.size(old.scale):
                new.scale, new.zero_point, new.data = old.scale, old.zero_point, old.data
        return other

    def _calibrated(self, size):
        rng, inner = random.Random(self.seed), {}
        flow = first = self._input(*size)
        if self.input_type != "int8":
            flow = flow.quantize(quantization=self.quantization)
        if self.input_layout == "NCHW":
            flow = flow_ops.transpose(flow, 0, 2, 3, 1)
        for layer in self.layers:
            flow = _layer(rng, flow, layer, inner)
        if self.chain:
            flow = _chained(flow, self.chain, inner)
        if self.memory == "ring":  # Each cell also sees the one that it was in the last run.
            height = flow.shape[1]
            flow = state_ops.latest(flow, height, initial=0.25)
            inner[flow.tensor.name] = flow
            flow = conv(flow, 3, (2, 1), dilation=(height, 1), padding="VALID")
        elif self.memory:
            flow = state_ops.echoed(flow)
        if self.recurrence:
            flow = _down_the_rows(flow, self.recurrence)
        scores = self._head(flow)
        output = answer = scores.softmax() if rng.random() < 0.3 else scores
        if self.head == "1xCx1x1" and rng.random() < 0.5:
            output = answer.reshape(1, -1, 1, 1)
        elif self.head in ("NCHW", "1xCx1x1"):
            output = flow_ops.transpose(answer, 0, 3, 1, 2)
        if self.output_type == "float32":
            output = output.dequantize()
        elif self.output_type == "uint8":
            scale, zero = answer.quantization
            output = output.quantize("uint8", (scale, zero + 128))
        return Built(first, inner, answer, output, answer is not scores)

    def _input(self, width, height):
        """Its samples are dark, bright and in between, so that few pictures saturate a layer."""
        rng, (scale, zero) = np.random.default_rng(self.seed), self.quantization
        shape = (1, height, width, self.channels)
        ends = [(-128, 127), (-128, 0), (0, 127), (-64, 64)]
        samples = (np.stack([rng.uniform(*each, shape) for each in ends]) - zero) * scale
        samples = np.moveaxis(samples, 4, 2) if self.input_layout == "NCHW" else samples
        quantization = scale, zero + 128 * (self.input_type == "uint8")
        return Flow.start(samples, self.input_type, quantization)

    def _head(self, flow):
        if self.head == "dense":
            flow = dense(flow.reshape(1, -1), self.classes)
        elif self.head == "1xC":
            flow = dense(flow.mean(1, 2), self.classes)
        else:
            flow = flow if self.head in MAP_HEADS else flow.mean(1, 2, keep_dims=True)
            flow = conv(flow, self.classes, 1)
        return flow


def _chained(flow, kind, inner):
    """A convolution, and a chain after it that could be folded."""
    made = conv(flow, flow.shape[3], 1)
    inner[made.tensor.name] = made
    made = flow.add(made) if "add" in kind else made
    return flow_ops.unary(made, "TANH") if "table" in kind else made


def _down_the_rows(flow, kind):
    """Each row of the map is one step of a fused LSTM, or of an unrolled layer of that kind."""
    _, height, width, _ = flow.shape
    rows = flow.reshape(1, height, -1)
    if kind == "fused":
        return recurrent_ops.fused_lstm(rows, 2 * width).reshape(1, height, width, 2)
    return recurrent_ops.unrolled(rows, kind, 2 * width).reshape(1, height, width, 2)


def _layer(rng, flow, layer, inner):
    def named(flow):
        inner[flow.tensor.name] = flow
        return flow

    source = flow
    if layer.kind == "block":
        flow = named(conv(flow, _WIDE, 1, activation="RELU6"))
    window = {"stride": layer.stride, "padding": layer.padding}
    if not isinstance(layer.padding, str):
        flow, window["padding"] = flow.pad(*layer.padding), "VALID"
    if layer.kind == "pool":
        return flow.pool(rng.choice(["MAX", "AVERAGE"]), layer.size, **window)
    if layer.kind == "wide":
        flow = conv(conv(flow, _WIDER, 1), _WIDER - rng.randint(0, 3), layer.size, **window)
        return named(conv(flow, source.shape[3], 1))
    if layer.kind == "conv":
        return named(conv(flow, rng.randint(2, 4), layer.size, **window))
    flow = named(conv(named(depthwise(flow, layer.size, **window)), source.shape[3], 1))
    return flow.add(source) if window == {"stride": (1, 1), "padding": "SAME"} else flow
