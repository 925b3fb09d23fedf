"""Builds int8 TFLite models one layer at a time, for the demos and the tests.

    image = Flow.start(samples)
    model = image.conv(weights, bias, stride=2, activation="RELU").mean(1, 2).softmax().to_bytes()

Sample inputs flow through the layers as floats, and each result's range sets its scale.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite
from numpy.typing import ArrayLike, NDArray

from .tflite_writer import ModelWriter, OperatorSpec, TensorSpec

Floats = NDArray[np.float64]
Pair = int | tuple[int, int]
Quantization = tuple[float, int]

_ACTIVATIONS = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
}
_SMALLEST_RANGE = 1e-3


@dataclass(frozen=True, eq=False)
class Flow:
    """One tensor of the model being built. `samples` holds its real values for each sample."""

    writer: ModelWriter
    tensor: TensorSpec
    samples: Floats

    @classmethod
    def start(
        cls, samples: Floats, dtype: str = "int8", quantization: Quantization | None = None
    ) -> Flow:
        """Starts a model. `samples` has one more axis than the model's input, in front."""
        writer = ModelWriter()
        tensor = activation_tensor(writer, samples, dtype, quantization)
        tensor.name = "input"
        writer.inputs.append(tensor.index)
        return cls(writer, tensor, samples)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def quantization(self) -> Quantization:
        if self.tensor.dtype == "float32":
            return 1.0, 0
        return np.asarray(self.tensor.scale).item(), np.asarray(self.tensor.zero_point).item()

    def to_bytes(self, *more_outputs: Flow) -> bytes:
        return self.writer.to_bytes([flow.tensor.index for flow in (self, *more_outputs)])

    def then(
        self,
        kind: str,
        samples: Floats,
        operands: Sequence[TensorSpec] = (),
        table: str = "",
        options: Mapping[str, float] | None = None,
        *,
        activation: str = "NONE",
        dtype: str | None = None,
        quantization: Quantization | None = None,
    ) -> Flow:
        """Adds any operator. `samples` are its real results, before the fused activation."""
        options = dict(options or {})
        if activation != "NONE":
            options["FusedActivationFunction"] = getattr(tflite.ActivationFunctionType, activation)
        samples = np.clip(samples, *_ACTIVATIONS[activation])
        result = activation_tensor(self.writer, samples, dtype or self.tensor.dtype, quantization)
        result.name = f"{kind.lower()}_{len(self.writer.operators)}"
        inputs = [each.index for each in (self.tensor, *operands)]
        self.writer.operators.append(OperatorSpec(kind, inputs, [result.index], table, {**options}))
        return Flow(self.writer, result, samples)

    def conv(
        self,
        weights: NDArray[Any],
        bias: NDArray[Any] | None = None,
        *,
        depthwise: bool = False,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: str = "SAME",
        weight_scale: ArrayLike | None = None,
        **result: Any,
    ) -> Flow:
        """`weights` is outputs x rows x columns x inputs per group, and `result` goes to `then`.

        Float weights and biases are quantised. Int8 weights and int32 biases are kept as they are.
        """
        outputs, rows, columns, depth = weights.shape
        real, offsets, operands = self.filters(weights, bias, weight_scale, depthwise)
        under, options = self._windows((rows, columns), stride, dilation, padding, 0.0)
        groups = self.shape[3] // depth
        grouped = under.reshape(*under.shape[:4], groups, depth, rows, columns)
        filters = real.reshape(groups, -1, rows, columns, depth)
        sums = np.einsum("sbyxgirc,gorci->sbyxgo", grouped, filters, optimize=True)
        options["DilationHFactor"], options["DilationWFactor"] = _pair(dilation)
        kind, table = "CONV_2D", "Conv2DOptions"
        if depthwise:
            kind, table = "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"
            options["DepthMultiplier"] = outputs // groups
        samples = sums.reshape(*under.shape[:4], outputs) + offsets
        return self.then(kind, samples, operands, table, options, **result)

    def dense(
        self,
        weights: NDArray[Any],
        bias: NDArray[Any] | None = None,
        *,
        keep_dims: bool = False,
        weight_scale: ArrayLike | None = None,
        **result: Any,
    ) -> Flow:
        real, offsets, operands = self.filters(weights, bias, weight_scale)
        runs = self.samples.reshape(len(self.samples), -1, weights.shape[1])
        samples = (self.samples if keep_dims else runs) @ real.T + offsets
        options = {"KeepNumDims": keep_dims}
        return self.then(
            "FULLY_CONNECTED", samples, operands, "FullyConnectedOptions", options, **result
        )

    def pool(
        self, kind: str, size: Pair, stride: Pair = 1, padding: str = "VALID", **result: Any
    ) -> Flow:
        """`kind` is MAX or AVERAGE."""
        under, options = self._windows(_pair(size), stride, 1, padding, np.nan)
        samples = np.nanmax(under, (-2, -1)) if kind == "MAX" else np.nanmean(under, (-2, -1))
        options["FilterHeight"], options["FilterWidth"] = _pair(size)
        result = {"quantization": self.quantization, **result}
        return self.then(f"{kind}_POOL_2D", samples, (), "Pool2DOptions", options, **result)

    def mean(self, *axes: int, keep_dims: bool = False, **result: Any) -> Flow:
        over = tuple({axis % len(self.shape) + 1 for axis in axes})
        samples = self.samples.mean(over, keepdims=keep_dims)
        operands = [self.integers(axes)]
        return self.then(
            "MEAN", samples, operands, "ReducerOptions", {"KeepDims": keep_dims}, **result
        )

    def add(self, other: Flow, **result: Any) -> Flow:
        samples = self.samples + other.samples
        return self.then("ADD", samples, [other.tensor], "AddOptions", **result)

    def pad(self, *amounts: tuple[int, int]) -> Flow:
        """Adds zeros before and after each axis, except the batch and the channels."""
        paddings = [(0, 0), *amounts, (0, 0)]
        samples = np.pad(self.samples, [(0, 0), *paddings])
        return self.then("PAD", samples, [self.integers(paddings)], quantization=self.quantization)

    def reshape(self, *shape: int) -> Flow:
        samples, dtype = self.samples.reshape(len(self.samples), *shape), self.tensor.dtype
        same = None if dtype == "float32" else self.quantization
        operands = [self.integers(samples.shape[1:])]
        return self.then("RESHAPE", samples, operands, dtype=dtype, quantization=same)

    def softmax(self, beta: float = 1.0) -> Flow:
        powers = np.exp(beta * (self.samples - self.samples.max(-1, keepdims=True)))
        samples = powers / powers.sum(-1, keepdims=True)
        return self.then(
            "SOFTMAX", samples, (), "SoftmaxOptions", {"Beta": beta}, quantization=(1 / 256, -128)
        )

    def quantize(self, dtype: str = "int8", quantization: Quantization | None = None) -> Flow:
        return self.then("QUANTIZE", self.samples, dtype=dtype, quantization=quantization)

    def dequantize(self) -> Flow:
        return self.then("DEQUANTIZE", self.samples, dtype="float32")

    def integers(self, values: ArrayLike) -> TensorSpec:
        return self.writer.constant(np.array(values, np.int32))

    def filters(
        self,
        weights: NDArray[Any],
        bias: NDArray[Any] | None,
        scale: ArrayLike | None,
        depthwise: bool = False,
    ) -> tuple[Floats, Floats, list[TensorSpec]]:
        """Quantises weights and bias. Returns their rounded real values, and their tensors."""
        flat = weights.reshape(len(weights), -1)
        if scale is None and weights.dtype == np.int8:
            scale = np.full(len(weights), 1 / 128)
        elif scale is None:
            scale = np.maximum(np.abs(flat).max(axis=1), _SMALLEST_RANGE) / 127
        scales = np.array(scale, np.float32, ndmin=1).astype(np.float64)
        if weights.dtype != np.int8:
            flat = np.rint(flat / scales[:, None]).clip(-127, 127).astype(np.int8)
        real, stored = (flat * scales[:, None]).reshape(weights.shape), flat.reshape(weights.shape)
        axis = 3 if depthwise else 0
        tensor = self.writer.constant(stored.swapaxes(0, axis), scales, axis)
        if bias is None:
            return real, np.zeros(len(weights)), [tensor]
        steps = scales * self.quantization[0]
        if bias.dtype != np.int32:
            bias = np.rint(bias / steps).astype(np.int32)
        return real, bias * steps, [tensor, self.writer.constant(bias, steps)]

    def _windows(
        self, size: tuple[int, int], stride: Pair, dilation: Pair, padding: str, fill: float
    ) -> tuple[Floats, dict[str, float]]:
        """Returns the samples under each window, and the operator's options for that window."""
        strides, gaps = _pair(stride), _pair(dilation)
        extents = [(taps - 1) * gap + 1 for taps, gap in zip(size, gaps, strict=True)]
        totals = [
            max(0, extent - 1 - (length - 1) % step) * (padding == "SAME")
            for extent, length, step in zip(extents, self.shape[1:3], strides, strict=True)
        ]
        amounts = [(0, 0), (0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)]
        padded = np.pad(self.samples, amounts, constant_values=fill)
        under = np.lib.stride_tricks.sliding_window_view(padded, extents, axis=(2, 3))
        options = {
            "Padding": getattr(tflite.Padding, padding),
            "StrideH": strides[0],
            "StrideW": strides[1],
        }
        return under[:, :, :: strides[0], :: strides[1], :, :: gaps[0], :: gaps[1]], options


def _pair(value: Pair) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else value


def activation_tensor(
    writer: ModelWriter, samples: Floats, dtype: str, quantization: Quantization | None
) -> TensorSpec:
    if dtype in ("float32", "int32", "int64", "bool"):
        return writer.tensor(samples.shape[1:], dtype)
    if quantization is None:
        low, high = float(samples.min(initial=0)), float(samples.max(initial=0))
        scale = float(np.float32(max(high - low, _SMALLEST_RANGE) / 255))
        quantization = scale, round(-low / scale) + int(np.iinfo(dtype).min)
    return writer.tensor(samples.shape[1:], dtype, *quantization)
