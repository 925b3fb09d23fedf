"""One operator's operands and options, checked as a converter asks for them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tflite

from ...graph import Shape, Tensor
from ...ops import Clamp
from ...ops.elementwise import quantize
from ..builder import GraphBuilder, Value
from ..layers import Result
from ..problems import Problem
from .reader import FileOperator, FileTensor, enum_names
from .tensors import activation_quantization

_ACTIVATION_RANGES = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
}


@dataclass(frozen=True)
class Operands:
    builder: GraphBuilder
    operator: FileOperator
    value_of: Callable[[FileTensor], Value]

    @property
    def output(self) -> FileTensor:
        if len(self.operator.outputs) != 1:
            raise Problem(f"{self.operator.kind} has {len(self.operator.outputs)} outputs, not 1")
        return self.operator.outputs[0]

    @property
    def result(self) -> Result:
        quantization = activation_quantization(self.output)
        name = self.output.name or f"{self.operator.kind.lower()}_{self.operator.index}"
        activation = self.choice("FusedActivationFunction", tflite.ActivationFunctionType)
        if activation not in _ACTIVATION_RANGES:
            raise Problem(
                f"The fused activation {activation} is not supported", "Use ReLU or ReLU6."
            )
        limits = np.array(_ACTIVATION_RANGES[activation], np.float32)
        clamp = Clamp(*quantize(limits, Tensor(Shape(1, 1, 2), *quantization)).tolist())
        return Result(name, quantization, clamp)

    def optional(self, place: int) -> FileTensor | None:
        return self.operator.inputs[place] if place < len(self.operator.inputs) else None

    def tensor(self, place: int) -> FileTensor:
        tensor = self.optional(place)
        if tensor is None:
            raise Problem(f"{self.operator.kind} lacks input {place}")
        return tensor

    def source(self, place: int = 0) -> Value:
        tensor = self.tensor(place)
        if tensor.data:
            raise Problem(
                f"{self.operator.kind} of a constant is not supported",
                "Fold the constant into a neighbouring layer's weights or bias.",
            )
        return self.value_of(tensor)

    def positive(self, option: str) -> int:
        value = int(self.operator.options.get(option, 0))
        if value < 1:
            raise Problem(f"{self.operator.kind} has a {option} of {value}")
        return value

    def choice(self, option: str, enum: type) -> str:
        number = int(self.operator.options.get(option, 0))
        return enum_names(enum).get(number, f"number {number}")
