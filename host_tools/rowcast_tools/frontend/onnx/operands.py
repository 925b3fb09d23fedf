"""One ONNX node's inputs and attributes, checked as a translator asks for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..floats.steps import Operation, Sketch, Step
from ..int8.builder import Quantization
from ..problems import Problem
from .views import View


class Constant(NamedTuple):
    """A dequantised constant keeps each value's scale, so that its integers can be recovered."""

    values: NDArray[Any]
    scales: NDArray[np.float64] | None = None
    quantization: Quantization | None = None  # if all of its values share one

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


Operand = View | Constant


@dataclass(frozen=True)
class Call:
    """One ONNX node while it is translated. An omitted input is None."""

    sketch: Sketch
    name: str
    kind: str
    opset: int
    inputs: Sequence[Operand | None]
    attributes: Mapping[str, Any]
    outputs: int = 1

    def optional(self, place: int) -> Operand | None:
        return self.inputs[place] if place < len(self.inputs) else None

    def operand(self, place: int) -> Operand:
        operand = self.optional(place)
        if operand is None:
            raise Problem(f"{self.kind} lacks input {place}")
        return operand

    def operands(self) -> list[Operand]:
        return [self.operand(place) for place in range(len(self.inputs))]

    def view(self, place: int = 0) -> View:
        operand = self.operand(place)
        if not isinstance(operand, View):
            raise Problem(
                f"{self.kind} has a constant as input {place}",
                "Fold the constant into a neighbouring layer's weights or bias.",
            )
        return operand

    def constant(self, place: int) -> Constant:
        operand = self.operand(place)
        if not isinstance(operand, Constant):
            raise Problem(
                f"Input {place} of {self.kind} is computed, not constant",
                "Export the model with fixed shapes and frozen weights.",
            )
        return operand

    def setting(self, name: str, place: int, default: Any = None) -> Any:
        """A value that older opsets give as an attribute, and newer ones as an input."""
        if self.optional(place) is not None and self.constant(place).values.size:
            return self.constant(place).values.tolist()
        return self.attributes.get(name, default)

    def axis(self, rank: int, default: int) -> int:
        return range(rank)[int(self.attributes.get("axis", default))]

    def add(self, operation: Operation, *sources: Step, **fields: Any) -> Step:
        return self.sketch.add(self.name, operation, *sources, **fields)

    def each(self, operation: Operation, view: View, **fields: Any) -> View:
        """Applies an operation that leaves every value in its place."""
        return replace(view, step=self.add(operation, view.step, **fields))
