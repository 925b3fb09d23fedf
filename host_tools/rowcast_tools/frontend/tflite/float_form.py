"""Builds the layers of a float or hybrid file, as steps of a network of real values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..floats import formulas, moves
from ..floats.arithmetic import Binary, mapped, with_constant
from ..floats.reductions import Pool, Reduce, Softmax, UnitLength
from ..floats.steps import Identity, Operation, Sketch, Step
from ..floats.weighted import Conv, Dense, Reals, TransposedConv
from ..int8.layers import Slide
from ..int8.upsampling import Spread
from ..layouts import Dimensions
from ..problems import Problem
from .form import FileFilters, Form, Function, Int8Layer
from .indexing import RESHAPES
from .reader import FileTensor
from .tensors import INDEX_DTYPES, ON_INDICES, real_values, weight_scales


@dataclass(frozen=True)
class FloatForm(Form[Step]):
    sketch: Sketch
    step_of: Callable[[FileTensor], Step]
    reals: dict[
        FileTensor, Reals
    ]  # each constant is held once, however many rounds of a loop read it

    weight_dtypes = ("float32", "float16", "int8", "uint8", "int32", "bool")

    def computed(self, tensor: FileTensor) -> Step:
        if tensor.data:
            return self.apply(moves.Literal(self._reals(tensor)), self.sketch.input)
        if tensor.dtype in INDEX_DTYPES and self.kind not in RESHAPES:
            raise ON_INDICES
        return self.step_of(tensor)

    def _reals(self, tensor: FileTensor) -> Reals:
        if tensor not in self.reals:
            values = real_values(tensor, *self.weight_dtypes)
            scales = tensor.scales if tensor.dtype == "int32" and len(tensor.scales) else 1
            with np.errstate(invalid="ignore"):  # a NaN is refused where it is used
                self.reals[tensor] = np.asarray(values, np.float64) * scales
        return self.reals[tensor]

    def apply(self, operation: Operation, *sources: Step) -> Step:
        return self.sketch.add(self.name, operation, *sources)

    def reshape(self, source: Step, dimensions: Dimensions) -> Step:
        return self.sketch.move(moves.Reshape(dimensions), source)

    def pad(self, source: Step, amounts: list[tuple[int, int]], fill: FileTensor | None) -> Step:
        value = self._reals(fill).item() if fill else 0
        return self.apply(moves.Pad(tuple(amounts), value), source)

    def filters(self, filters: FileFilters) -> tuple[Reals, Reals, Reals | None]:
        """The weights, the bias and the scales. Scales let int8 weights keep their integers."""
        tensor, axis = filters.weights, filters.axis
        weights, scales = self._reals(tensor).swapaxes(0, axis), None
        outputs = len(weights)
        if tensor.dtype == "int8" and (len(tensor.scales) < 2 or tensor.quantized_axis == axis):
            scales = np.broadcast_to(weight_scales(tensor, axis), outputs)
        bias = self._reals(filters.bias).reshape(outputs) if filters.bias else np.zeros(outputs)
        return weights, bias, scales

    def convolution(self, source: Step, filters: FileFilters, rows: Slide, columns: Slide) -> Step:
        return self.apply(Conv(*self.filters(filters), rows, columns), source)

    def transposed_convolution(
        self, source: Step, filters: FileFilters, rows: Spread, columns: Spread
    ) -> Step:
        def slide(spread: Spread, axis: int) -> Slide:
            taps = filters.weights.dimensions[axis]
            uncropped = (source.dimensions[axis] - 1) * spread.stride + taps
            after = uncropped - spread.padding - spread.outputs
            return Slide(taps, spread.stride, before=spread.padding, after=after)

        operation = TransposedConv(*self.filters(filters), slide(rows, 1), slide(columns, 2))
        return self.apply(operation, source)

    def dense(self, source: Step, filters: FileFilters, dimensions: Dimensions) -> Step:
        weights, bias, scales = self.filters(filters)
        weights = weights.reshape(len(weights), -1)
        if source.dimensions != (vectors := (*dimensions[:-1], weights.shape[1])):
            source = self.reshape(source, vectors)
        return self.apply(Dense(weights, bias, scales), source)

    def pool(self, kind: str, source: Step, rows: Slide, columns: Slide) -> Step:
        return self.apply(Pool(kind, rows, columns).simplest(source.dimensions), source)

    def reduce(self, kind: str, source: Step, axes: tuple[int, ...]) -> Step:
        if kind == "min":
            return formulas.smallest(self.sketch, self.name, source, axes)
        if kind != "sum":
            return self.apply(Reduce(kind, axes), source)
        count = np.prod([source.dimensions[axis] for axis in axes], dtype=float)
        mean = self.reduce("mean", source, axes)
        return with_constant(self.sketch, self.name, "mul", mean, np.array(count))

    def softmax(self, source: Step, beta: float) -> Step:
        return self.apply(Softmax(beta), source)

    def log_softmax(self, source: Step) -> Step:
        return formulas.log_softmax(self.sketch, self.name, source)

    def unit_length(self, source: Step) -> Step:
        return self.apply(UnitLength(), source)

    def clip(self, source: Step, low: float, high: float) -> Step:
        return self.sketch.add(self.name, Identity(), source, bounds=(low, high))

    def per_value(self, function: Function, exact: Int8Layer | None = None) -> Step:
        given = [self._reals(each) if each.data else self.computed(each) for each in self.tensors]
        return mapped(self.sketch, self.name, self.kind, function, given)

    def select(self, condition: FileTensor, if_true: FileTensor, if_false: FileTensor) -> Step:
        if not condition.data:
            return self.per_value(np.where)
        mask, combine = self._reals(condition), partial(with_constant, self.sketch, self.name)
        steps, fixed = [], np.zeros(())
        for tensor, shares in ((if_true, mask), (if_false, 1 - mask)):
            if tensor.data:
                fixed = np.where(shares, self._reals(tensor), 0)
            else:
                steps.append(combine("mul", self.computed(tensor), shares))
        return self.apply(Binary("add"), *steps) if steps[1:] else combine("add", steps[0], fixed)

    def binary(self, kind: str, first: FileTensor, second: FileTensor) -> Step:
        if kind != "prelu" and not first.data and not second.data:
            return self.apply(Binary(kind), self.computed(first), self.computed(second))
        computed, fixed = (second, first) if first.data else (first, second)
        source, constant = self.computed(computed), self._reals(fixed)
        new_axes = (1,) * (constant.ndim - len(source.dimensions))
        source = self.reshape(source, new_axes + source.dimensions)
        return with_constant(self.sketch, self.name, kind, source, constant, bool(first.data))

    def cast(self, tensor: FileTensor) -> Step:
        if len(tensor.scales) or not self.output.dtype.startswith("float"):
            raise Problem(
                f"CAST turns {tensor.dtype} values into {self.output.dtype}",
                "Keep activations as floats.",
            )
        return self.computed(tensor)
