"""One operator's operands and options, checked as a converter asks for them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tflite

from ...ir.graph import STORED_OFFSET
from ..int8 import layers
from ..int8.activations import clamp_to
from ..int8.builder import Constant, GraphBuilder, Value
from ..int8.layers import Result
from ..layouts import Dimensions
from ..problems import Problem
from .reader import FileOperator, FileTensor, enum_names
from .tensors import QUANTIZED_DTYPES, activation_quantization, constant, stored_values

ACTIVATION_RANGES = {
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_0_TO_1": (0, 1),
    "RELU_N1_TO_1": (-1, 1),
}


@dataclass(frozen=True)
class Operands:
    operator: FileOperator

    @property
    def output(self) -> FileTensor:
        if len(self.operator.outputs) != 1:
            raise Problem(f"{self.operator.kind} has {len(self.operator.outputs)} outputs, not 1")
        return self.operator.outputs[0]

    @property
    def default_name(self) -> str:
        return f"{self.operator.kind.lower()}_{self.operator.index}"

    @property
    def name(self) -> str:
        return self.output.name or self.default_name

    @property
    def activation(self) -> str:
        activation = self.choice("FusedActivationFunction", tflite.ActivationFunctionType)
        if activation != "NONE" and activation not in ACTIVATION_RANGES:
            raise Problem(
                f"The fused activation {activation} is not supported", "Use ReLU or ReLU6."
            )
        return activation

    def optional(self, place: int) -> FileTensor | None:
        return self.operator.inputs[place] if place < len(self.operator.inputs) else None

    def tensor(self, place: int) -> FileTensor:
        tensor = self.optional(place)
        if tensor is None:
            raise Problem(f"{self.operator.kind} lacks input {place}")
        return tensor

    def integers(self, place: int, role: str, count: int | None = None) -> list[int]:
        values: list[int] = constant(self.tensor(place), role, "int32", "int64").ravel().tolist()
        if count not in (None, len(values)):
            raise Problem(f"{self.operator.kind}'s {role} has {len(values)} values, not {count}")
        return values

    def integer(self, place: int, role: str) -> int:
        return self.integers(place, role, 1)[0]

    def paddings(self, place: int, rank: int) -> list[tuple[int, int]]:
        amounts = self.integers(place, "padding", 2 * rank)
        return list(zip(amounts[::2], amounts[1::2], strict=True))

    def axis(self, number: int, dimensions: Dimensions) -> int:
        if not -len(dimensions) <= number < len(dimensions):
            raise Problem(f"{self.operator.kind} names an axis that {list(dimensions)} lacks")
        return number % len(dimensions)

    @contextmanager
    def suiting(self, dimensions: Dimensions) -> Iterator[None]:
        """Lets numpy judge whether the other operands make sense."""
        try:
            yield
        except (ValueError, TypeError, IndexError, ArithmeticError) as error:
            kind = self.operator.kind
            raise Problem(f"{kind}'s operands do not suit {list(dimensions)}") from error

    def option(self, name: str) -> float:
        return self.operator.options.get(name, 0)

    def vector(self, name: str) -> list[int]:
        return list(self.operator.vectors.get(name, ()))

    def positive(self, option: str) -> int:
        value = int(self.option(option))
        if value < 1:
            raise Problem(f"{self.operator.kind} has a {option} of {value}")
        return value

    def choice(self, option: str, enum: type) -> str:
        number = int(self.option(option))
        return enum_names(enum).get(number, f"number {number}")


@dataclass(frozen=True)
class Int8Operands(Operands):
    """Its activations are values of a graph."""

    builder: GraphBuilder
    value_of: Callable[[FileTensor], Value]

    @property
    def result(self) -> Result:
        quantization = activation_quantization(self.output)
        low, high = ACTIVATION_RANGES.get(self.activation, (-np.inf, np.inf))
        return Result(self.name, quantization, clamp_to(low, high, quantization))

    def reshaped(self, value: Value, dimensions: Dimensions) -> Value:
        """Exporters differ on axes of size 1, so the file's word on those stands."""
        declared = self.output.dimensions
        agrees = not self.output.is_loose and math.prod(declared) == math.prod(dimensions)
        return layers.reshape(self.builder, value, declared if agrees else dimensions)

    def source(self, place: int = 0) -> Value:
        tensor = self.tensor(place)
        if tensor.data:
            raise Problem(
                f"{self.operator.kind} of a constant is not supported",
                "Fold the constant into a neighbouring layer's weights or bias.",
            )
        return self.value_of(tensor)

    def operand(self, place: int) -> Value | Constant:
        tensor = self.tensor(place)
        if not tensor.data:
            return self.value_of(tensor)
        values = stored_values(tensor, "constant", *QUANTIZED_DTYPES).astype(np.int16)
        values -= STORED_OFFSET * (tensor.dtype == "uint8")
        return Constant(values.astype(np.int8), activation_quantization(tensor))


class Converter(NamedTuple):
    """Input number `source` may have the `dtypes`, and the outputs those of `results`."""

    convert: Callable[[Int8Operands], Value | Sequence[Value]]
    runs_as: str
    notes: str = ""
    dtypes: tuple[str, ...] = QUANTIZED_DTYPES
    results: tuple[str, ...] = QUANTIZED_DTYPES
    source: int = 0
