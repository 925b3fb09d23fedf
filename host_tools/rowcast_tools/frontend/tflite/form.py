"""The interface through which each TFLite operator describes its layer.

A reader in `operators/` takes an operator's operands and options, and calls a `Form`.
`Int8Form` answers with nodes of a graph, in TFLite Micro's exact arithmetic. `FloatForm` answers
with steps of a network of real values, which is quantised later.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from ..floats.steps import Operation, Step
from ..int8.builder import GraphBuilder, Value
from ..int8.layers import Result, Slide
from ..int8.upsampling import Spread
from ..layouts import Dimensions
from .operands import Operands
from .reader import FileTensor
from .tensors import QUANTIZED_DTYPES

# A computed tensor, as one of the two forms holds it.
T = TypeVar("T", bound=Value | Step)
Function = Callable[..., Any]
Int8Layer = Callable[[GraphBuilder, Value, Result], Value]


class FileFilters(NamedTuple):
    """A layer's weights and bias, as the file stores them."""

    weights: FileTensor
    bias: FileTensor | None
    axis: int = 0  # the axis of the weights that holds the output channels
    precision: type[np.floating] = np.float64  # in which TFLite Micro multiplies the scales


class Form(Operands, ABC, Generic[T]):
    """Builds one operator's layer.

    Most layers need only `apply`. The other methods are for those that an int8 file computes in
    its own way.
    """

    weight_dtypes: ClassVar[tuple[str, ...]]

    @abstractmethod
    def computed(self, tensor: FileTensor) -> T:
        """The tensor as the source of a layer."""

    def source(self, place: int = 0) -> T:
        return self.computed(self.tensor(place))

    def sources(self) -> list[T]:
        """Every input, whether it is computed or constant."""
        return [self.computed(tensor) for tensor in self.tensors]

    def copied(self, value: T) -> T:
        """The value as the output declares it, for an operator that only copies bytes."""
        return value

    def for_output(self, output: FileTensor) -> Self:
        """The form for one output of an operator that has several."""
        return replace(self, operator=replace(self.operator, outputs=(output,)))

    def as_output(self, value: T, dimensions: Dimensions) -> T:
        """Reshapes the result. Exporters differ on axes of size 1, so the file decides those."""
        declared = self.output.dimensions
        agrees = not self.output.is_loose and math.prod(declared) == math.prod(dimensions)
        return self.reshape(value, declared if agrees else dimensions)

    @abstractmethod
    def apply(self, operation: Operation, *sources: T) -> T:
        """An operation knows both its meaning in floats and its int8 nodes."""

    @abstractmethod
    def reshape(self, source: T, dimensions: Dimensions) -> T: ...

    @abstractmethod
    def pad(self, source: T, amounts: list[tuple[int, int]], fill: FileTensor | None) -> T: ...

    @abstractmethod
    def convolution(self, source: T, filters: FileFilters, rows: Slide, columns: Slide) -> T: ...

    @abstractmethod
    def transposed_convolution(
        self, source: T, filters: FileFilters, rows: Spread, columns: Spread
    ) -> T: ...

    @abstractmethod
    def dense(self, source: T, filters: FileFilters, dimensions: Dimensions) -> T:
        """`dimensions` are those of the result."""

    @abstractmethod
    def pool(self, kind: str, source: T, rows: Slide, columns: Slide) -> T:
        """`kind` is max or mean."""

    @abstractmethod
    def reduce(self, kind: str, source: T, axes: tuple[int, ...]) -> T:
        """`kind` is max, min, mean or sum. The axes stay, with a size of 1."""

    @abstractmethod
    def softmax(self, source: T, beta: float) -> T: ...

    @abstractmethod
    def log_softmax(self, source: T) -> T: ...

    @abstractmethod
    def unit_length(self, source: T) -> T: ...

    @abstractmethod
    def clip(self, source: T, low: float, high: float) -> T: ...

    @abstractmethod
    def per_value(self, function: Function, exact: Int8Layer | None = None) -> T:
        """The function of the inputs. `exact` is TFLite Micro's int8 version, if it has one."""

    def compare(self, function: Function) -> T:
        """A function of the inputs that gives true or false."""
        return self.per_value(function)

    @abstractmethod
    def select(self, condition: FileTensor, if_true: FileTensor, if_false: FileTensor) -> T: ...

    @abstractmethod
    def binary(self, kind: str, first: FileTensor, second: FileTensor) -> T:
        """`kind` is prelu, or a key of `functions.BINARY`."""

    @abstractmethod
    def cast(self, tensor: FileTensor) -> T: ...

    def quantize(self, source: T) -> T:
        return source

    def dequantize(self, source: T) -> T:
        return source


class Operator(NamedTuple):
    """How a TFLite operator is read. `runs_as` and `notes` appear in docs/reference/operators.md.

    `dtypes`, `results`, `source` and `is_rounded` matter only in an int8 file.
    """

    read: Callable[[Form[Any]], Any]
    runs_as: str = ""  # empty if the operator is supported only in floats
    notes: str = ""
    dtypes: tuple[str, ...] = QUANTIZED_DTYPES  # that input number `source` may have
    results: tuple[str, ...] = QUANTIZED_DTYPES  # the dtypes that the outputs may have
    source: int = 0
    is_rounded: bool = False  # it gives the real result, rounded, and not TFLite Micro's
    example: Operation | None = None  # for the op benchmarks, if it has a kernel of its own

    def describe(self, form: Form[T]) -> Sequence[T]:
        """The value of each output."""
        values = self.read(form)
        return values if isinstance(values, list) else [values]
