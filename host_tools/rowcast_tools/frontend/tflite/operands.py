"""One operator's operands and options, checked as its reader asks for them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import tflite

from ..floats.steps import UNBOUNDED
from ..layouts import Dimensions
from ..problems import Problem
from .reader import FileOperator, FileTensor, enum_names
from .tensors import (
    INDEX_DTYPES,
    constant,
)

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
    def kind(self) -> str:
        return self.operator.kind

    @property
    def tensors(self) -> list[FileTensor]:
        return [self.tensor(place) for place in range(len(self.operator.inputs))]

    @property
    def output(self) -> FileTensor:
        if len(self.operator.outputs) != 1:
            raise Problem(f"{self.kind} has {len(self.operator.outputs)} outputs, not 1")
        return self.operator.outputs[0]

    @property
    def name(self) -> str:
        return self.output.name or f"{self.kind.lower()}_{self.operator.index}"

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of real values that the fused activation leaves."""
        if self.kind.endswith("LSTM"):  # Its activation is applied inside its cell.
            return UNBOUNDED
        activation = self.choice("FusedActivationFunction", tflite.ActivationFunctionType)
        if activation != "NONE" and activation not in ACTIVATION_RANGES:
            raise Problem(
                f"The fused activation {activation} is not supported", "Use ReLU or ReLU6."
            )
        return ACTIVATION_RANGES.get(activation, UNBOUNDED)

    def optional(self, place: int) -> FileTensor | None:
        return self.operator.inputs[place] if place < len(self.operator.inputs) else None

    def tensor(self, place: int) -> FileTensor:
        tensor = self.optional(place)
        if tensor is None:
            raise Problem(f"{self.kind} lacks input {place}")
        return tensor

    def integers(self, place: int, role: str, count: int | None = None) -> list[int]:
        values: list[int] = constant(self.tensor(place), role, *INDEX_DTYPES).ravel().tolist()
        if count not in (None, len(values)):
            raise Problem(f"{self.kind}'s {role} has {len(values)} values, not {count}")
        return values

    def integer(self, place: int, role: str) -> int:
        return self.integers(place, role, 1)[0]

    def paddings(self, place: int, rank: int) -> list[tuple[int, int]]:
        amounts = self.integers(place, "padding", 2 * rank)
        return list(zip(amounts[::2], amounts[1::2], strict=True))

    def axis(self, number: int, dimensions: Dimensions) -> int:
        if not -len(dimensions) <= number < len(dimensions):
            raise Problem(f"{self.kind} names an axis that {list(dimensions)} lacks")
        return number % len(dimensions)

    @contextmanager
    def suiting(self, dimensions: Dimensions) -> Iterator[None]:
        """Turns numpy's complaints about senseless operands into a `Problem`."""
        try:
            yield
        except (ValueError, TypeError, IndexError, ArithmeticError) as error:
            raise Problem(f"{self.kind}'s operands do not suit {list(dimensions)}") from error

    def option(self, name: str) -> float:
        return self.operator.options.get(name, 0)

    def vector(self, name: str) -> list[int]:
        return list(self.operator.vectors.get(name, ()))

    def positive(self, option: str) -> int:
        value = int(self.option(option))
        if value < 1:
            raise Problem(f"{self.kind} has a {option} of {value}")
        return value

    def choice(self, option: str, enum: type) -> str:
        number = int(self.option(option))
        return enum_names(enum).get(number, f"number {number}")
