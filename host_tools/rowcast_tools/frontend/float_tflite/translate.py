"""Reads a TFLite model that computes in floats, wholly or in part, as a network of real values."""

from __future__ import annotations

from dataclasses import replace

from ..floats.moves import Reshape
from ..floats.steps import Identity, Input, Network, Output, Sketch, Step
from ..layouts import Dimensions
from ..problems import Problems
from ..quantizer.fusion import fused
from ..tflite.inputs import is_planar
from ..tflite.operands import ACTIVATION_RANGES
from ..tflite.reader import FileModel, FileOperator, FileTensor
from ..tflite.remedies import unsupported
from ..tflite.tensors import QUANTIZED_DTYPES, activation_quantization, check_tensor
from ..tflite.walking import Walk
from .operators import TRANSLATORS, RealOperands

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")


def is_float(model: FileModel) -> bool:
    """Whether the input is float, and nothing is ever quantised."""
    dtypes = {each.dtype for op in model.operators for each in op.outputs}
    return model.inputs[0].dtype == "float32" and dtypes.isdisjoint((*QUANTIZED_DTYPES, "int16"))


def read_float_tflite(model: FileModel, name: str) -> Network:
    problems = Problems()
    with problems.noting("the model"):
        translation = _Translation(model, problems)
        translation.walk()
        if not problems:
            return translation.finish()
    raise problems.error(name)


class _Translation(Walk):
    def __init__(self, model: FileModel, problems: Problems) -> None:
        super().__init__(model, problems)
        (tensor,) = model.inputs
        self._sketch = Sketch(
            tensor.name or "input", tensor.dimensions, tensor.dtype, is_planar(model)
        )
        if tensor.dtype in QUANTIZED_DTYPES and len(tensor.scales):
            self._sketch.input.quantization = activation_quantization(tensor)
        self._steps = {tensor: self._sketch.input}

    def convert(self, operator: FileOperator) -> None:
        for tensor in filter(None, operator.inputs):
            check_tensor(tensor)
        if operator.is_custom or operator.kind not in TRANSLATORS:
            raise unsupported(operator)
        operands = RealOperands(operator, self._sketch, self._step_of)
        with operands.suiting(operands.tensor(0).dimensions):
            steps = TRANSLATORS[operator.kind](operands)
            pairs = zip(
                operator.outputs, [steps] if isinstance(steps, Step) else steps, strict=True
            )
            for tensor, step in pairs:
                self._steps[tensor] = self._finished(operands, tensor, step)

    def _finished(self, operands: RealOperands, tensor: FileTensor, step: Step) -> Step:
        if operands.activation in ACTIVATION_RANGES:
            step = operands.add(Identity(), step, bounds=ACTIVATION_RANGES[operands.activation])
        if tensor.dtype not in ("float32", "float16", "int32", "int64", "bool"):
            step = operands.add(Identity(), step, quantization=activation_quantization(tensor))
        if step.dimensions != tensor.dimensions and not tensor.is_loose:
            step = self._sketch.move(Reshape(tensor.dimensions), step)
        return step

    def finish(self) -> Network:
        outputs = [Output(name, self._step_of(t), t.dtype) for name, t in self.named_outputs()]
        weights = (op.inputs[1:2] for op in self.model.operators if op.kind in _WEIGHTED)
        is_hybrid = any(each and each.dtype == "int8" for found in weights for each in found)
        return replace(fused(self._sketch, outputs), kind="hybrid" if is_hybrid else "float")

    def dimensions_of(self, tensor: FileTensor) -> Dimensions:
        return self._steps.get(tensor, tensor).dimensions

    def _step_of(self, tensor: FileTensor) -> Step:
        self.check_written(tensor)
        # A stand-in lets the readers of an operator with a problem report their own too.
        return self._steps.setdefault(tensor, Step(tensor.name, Input(), (), tensor.dimensions))
