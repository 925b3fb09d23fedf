"""Builds the layers of an int8 or uint8 file, with TFLite Micro's exact arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...ir.ops.pooling import AveragePool, MaxPool
from ...ir.scaling import Scaling
from ...ir.tensors import STORED_OFFSET
from ..floats.steps import Operation
from ..int8 import activations, arithmetic, layers, movement, reductions, upsampling
from ..int8.arithmetic import Operand, rescaled
from ..int8.builder import Constant, GraphBuilder, Quantization, Value
from ..int8.layers import Filters, Result, Slide
from ..int8.tables import Chain, CommonChain, add_chain, common_chain, not_one_tensor
from ..int8.upsampling import Spread
from ..int8.values import TRUTH
from ..layouts import Dimensions
from ..problems import REQUANTIZE, Problem
from .form import FileFilters, Form, Function, Int8Layer
from .reader import FileTensor
from .tensors import (
    INDEX_DTYPES,
    QUANTIZED_DTYPES,
    activation_quantization,
    constant,
    dtype_problem,
    real_values,
    stored_values,
    weight_scales,
)

_COMPARED_BITS = 8  # TFLite Micro rounds the real values to this many fraction bits


@dataclass(frozen=True)
class Int8Form(Form[Value]):
    builder: GraphBuilder
    value_of: Callable[[FileTensor], Value]

    weight_dtypes = ("int8", "uint8", "int4")

    @property
    def result(self) -> Result:
        if self.output.dtype in INDEX_DTYPES:
            return Result(self.name, Quantization())
        quantization = activation_quantization(self.output)
        return Result(self.name, quantization, activations.clamp_to(*self.bounds, quantization))

    def computed(self, tensor: FileTensor) -> Value:
        operand = self._operand(tensor)
        if isinstance(operand, Value):
            return operand
        value = movement.written_out(self.builder, operand, f"{self.name}/constant")
        return replace(value, dtype=tensor.dtype)

    def _operand(self, tensor: FileTensor) -> Operand:
        if not tensor.data:
            return self.value_of(tensor)
        values = stored_values(tensor, "constant", *QUANTIZED_DTYPES).astype(np.int16)
        values -= STORED_OFFSET * (tensor.dtype == "uint8")
        return Constant(values.astype(np.int8), activation_quantization(tensor))

    def copied(self, value: Value) -> Value:
        if value.dtype != self.output.dtype:
            raise Problem(f"{self.kind} turns {value.dtype} into {self.output.dtype}")
        if value.dtype not in QUANTIZED_DTYPES:
            return value
        return self.builder.reinterpreted(value, activation_quantization(self.output))

    def apply(self, operation: Operation, *sources: Value) -> Value:
        return operation.lower(self.builder, sources, self.result)

    def reshape(self, source: Value, dimensions: Dimensions) -> Value:
        return layers.reshape(self.builder, source, dimensions)

    def pad(self, source: Value, amounts: list[tuple[int, int]], fill: FileTensor | None) -> Value:
        level = None
        if fill:
            given = self._operand(fill)
            if not isinstance(given, Constant) or given.values.size != 1:
                raise Problem("PADV2's value is not one constant", "Pad with a constant.")
            table = layers.requantizer(given.quantization, source.quantization).table
            level = int(table[given.values.item() + 128])
        if len(amounts) != 3 or source.order or source.dimensions[0] != 1:
            return movement.pad(self.builder, source, amounts, self.name, level)
        # A 1-D signal is padded as an image one pixel wide, so a window can take the padding in.
        _, steps, channels = source.dimensions
        image = self.reshape(source, (1, steps, 1, channels))
        amounts = [*amounts[:2], (0, 0), amounts[2]]
        padded = movement.pad(self.builder, image, amounts, self.name, level)
        return self.as_output(padded, (*padded.dimensions[:2], padded.dimensions[3]))

    def _filters(self, source: Value, filters: FileFilters) -> Filters:
        tensor, axis, precision = filters.weights, filters.axis, filters.precision
        stored = stored_values(tensor, "weights", *self.weight_dtypes)
        zeros, limits = np.unique(tensor.zero_points), np.iinfo(stored.dtype)
        if len(zeros) > 1 or not all(limits.min <= zero <= limits.max for zero in zeros):
            raise Problem(f"Weights lack a single zero point within {tensor.dtype}", REQUANTIZE)
        if zeros.any() and tensor.dtype != "uint8" and "CONV" in self.kind:
            raise Problem("The weights tensor has a zero point other than 0", REQUANTIZE)
        weights = np.ascontiguousarray(stored.swapaxes(0, axis), np.int16) - np.int16(zeros.sum())
        # A bias's scale is implied, so its own scale and quantised axis play no part.
        outputs, given = len(weights), filters.bias
        bias = constant(given, "bias", "int32").ravel() if given else np.zeros(outputs, np.int32)
        if len(bias) != outputs:
            raise Problem(f"A bias has {len(bias)} values for {outputs} channels")
        scales = weight_scales(tensor, axis).astype(precision)
        with np.errstate(over="ignore"):
            products = scales * precision(source.quantization.scale)
        factors = products.astype(np.float64) / self.result.quantization.scale
        return Filters(weights, bias, np.broadcast_to(factors, outputs).copy())

    def convolution(
        self, source: Value, filters: FileFilters, rows: Slide, columns: Slide
    ) -> Value:
        own = self._filters(source, filters)
        return layers.convolution(self.builder, source, own, rows, columns, self.result)

    def transposed_convolution(
        self, source: Value, filters: FileFilters, rows: Spread, columns: Spread
    ) -> Value:
        own, result = self._filters(source, filters), self.result
        return upsampling.transposed_convolution(self.builder, source, own, rows, columns, result)

    def dense(self, source: Value, filters: FileFilters, dimensions: Dimensions) -> Value:
        own = self._filters(source, filters)
        own = own._replace(weights=own.weights.reshape(len(own.weights), -1))
        return self.as_output(layers.dense(self.builder, source, own, self.result), dimensions)

    def pool(self, kind: str, source: Value, rows: Slide, columns: Slide) -> Value:
        op = MaxPool if kind == "max" else AveragePool
        return layers.pool(self.builder, op, source, rows, columns, self.result)

    def reduce(self, kind: str, source: Value, axes: tuple[int, ...]) -> Value:
        return reductions.LAYERS[kind](self.builder, source, axes, self.result)

    def softmax(self, source: Value, beta: float) -> Value:
        return layers.softmax(self.builder, source, beta, self.result)

    def log_softmax(self, source: Value) -> Value:
        return layers.log_softmax(self.builder, source, self.result)

    def unit_length(self, source: Value) -> Value:
        return layers.unit_length(self.builder, source, self.result)

    def clip(self, source: Value, low: float, high: float) -> Value:
        return activations.clip(self.builder, source, low, high, self.result)

    def per_value(self, function: Function, exact: Int8Layer | None = None) -> Value:
        if exact:
            return exact(self.builder, self.source(), self.result)
        numbers = [
            real_values(each, *QUANTIZED_DTYPES).ravel() if each.data else None
            for each in self.tensors
        ]
        computed = [each for each in self.tensors if not each.data]
        if len(computed) != 1 or any(each is not None and each.size != 1 for each in numbers):
            raise Problem(
                f"{self.kind} is supported only with one constant number",
                "Write it with EXP, LOG and MUL.",
            )
        return activations.real_function(
            self.builder,
            self.computed(computed[0]),
            lambda x: function(*(x if each is None else each for each in numbers)),
            self.result,
        )

    def _common_chain(self, operands: list[Operand]) -> CommonChain:
        if common := common_chain(self.builder, operands):
            return common
        raise not_one_tensor(self.kind)

    def compare(self, function: Function) -> Value:
        given = list(map(self._operand, self.tensors))
        root, axes, tables = self._common_chain(given)
        layers.check_factor(max(each.quantization.scale for each in given) * 2**16)
        reals = []
        for table, operand in zip(tables, given, strict=True):
            scale, zero_point = operand.quantization
            steps = table.astype(np.int64) - zero_point
            reals.append(Scaling.of(scale).apply(steps << _COMPARED_BITS))
        chain = Chain(root, (function(*reals) + TRUTH.zero_point).astype(np.int8))
        return add_chain(self.builder, chain, self.name, TRUTH).transposed(axes)

    def select(self, condition: FileTensor, if_true: FileTensor, if_false: FileTensor) -> Value:
        if condition.data:
            return self._masked(condition, if_true, if_false)
        truth, result = self.computed(condition), self.result
        choices = (rescaled(self.builder, self._operand(t), result) for t in (if_true, if_false))
        root, axes, tables = self._common_chain([truth, *choices])
        chain = Chain(root, np.where(tables[0] != truth.quantization.zero_point, *tables[1:]))
        return add_chain(self.builder, chain, self.name, result.quantization).transposed(axes)

    def _masked(self, condition: FileTensor, if_true: FileTensor, if_false: FileTensor) -> Value:
        """Sets each choice to -128 wherever the other is wanted, and takes their maximum."""
        builder, result = self.builder, self.result
        mask = stored_values(condition, "mask", "bool")
        part = result._replace(name=f"{result.name}/part")
        parts: list[Operand] = []
        for tensor, taken in ((if_true, mask), (if_false, ~mask)):
            choice = rescaled(builder, self._operand(tensor), result)
            limits = Constant(np.where(taken, 127, -128).astype(np.int8), result.quantization)
            if isinstance(choice, Constant):
                parts.append(limits._replace(values=np.minimum(choice.values, limits.values)))
            else:
                parts.append(arithmetic.binary(builder, "minimum", choice, limits, part))
        return arithmetic.binary(builder, "maximum", parts[0], parts[1], result)

    def binary(self, kind: str, first: FileTensor, second: FileTensor) -> Value:
        if second.dtype != first.dtype:
            raise dtype_problem(second.dtype)
        operands = self._operand(first), self._operand(second)
        return arithmetic.binary(self.builder, kind, *operands, self.result)

    def cast(self, tensor: FileTensor) -> Value:
        raw = Quantization(1.0, -STORED_OFFSET * (tensor.dtype != "int8"))
        return self.builder.reinterpreted(self.computed(tensor), raw)

    def quantize(self, source: Value) -> Value:
        if self.output.dtype == "float32":
            raise Problem("QUANTIZE has a float32 output")
        return layers.requantize(self.builder, source, self.result)

    def dequantize(self, source: Value) -> Value:
        if self.output.dtype != "float32":
            raise Problem(f"DEQUANTIZE has a {self.output.dtype} output")
        return source
