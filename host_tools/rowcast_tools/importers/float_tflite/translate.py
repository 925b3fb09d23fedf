"""Reads a float or hybrid TFLite model as a network of real values."""

from __future__ import annotations

from dataclasses import replace

from ..network.fusion import fused
from ..network.moves import Reshape
from ..network.steps import Identity, Input, Network, Output, Sketch, Step
from ..problems import Problem, Problems
from ..tflite import folding
from ..tflite.inputs import _is_planar
from ..tflite.operands import ACTIVATION_RANGES
from ..tflite.reader import FileModel, FileOperator, FileTensor
from ..tflite.remedies import unsupported
from ..tflite.tensors import QUANTIZED_DTYPES, activation_quantization, check_tensor
from .operators import TRANSLATORS, RealOperands

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")


def is_float(model: FileModel) -> bool:
    """Whether a layer with weights computes in floats, or nothing is quantised at all."""
    results = [(op.kind, each.dtype) for op in model.operators for each in op.outputs]
    return any(kind in _WEIGHTED and dtype == "float32" for kind, dtype in results) or (
        {each.dtype for each in model.inputs} == {"float32"}
        and not any(dtype in (*QUANTIZED_DTYPES, "int16") for _, dtype in results)
    )


def read_float_tflite(model: FileModel, name: str) -> Network:
    problems = Problems()
    try:
        translation = _Translation(model)
        for operator in model.operators:
            try:
                translation.translate(operator)
            except Problem as problem:
                problems.add(problem, f"op {operator.index}")
                translation.stand_in(operator)
        if not problems:
            return translation.finish()
    except Problem as problem:
        problems.add(problem, "the model")
    raise problems.error(name)


class _Translation:
    def __init__(self, model: FileModel) -> None:
        if len(model.inputs) != 1:
            raise Problem(f"The model has {len(model.inputs)} inputs", "Export it with one input.")
        (tensor,) = model.inputs
        if tensor.has_free_dimensions:
            raise Problem("The input's size is not fixed", "Export it with a fixed input shape.")
        planar = len(tensor.dimensions) == 4 and _is_planar(model)
        self._model = model
        self._sketch = Sketch(tensor.name or "input", tensor.dimensions, tensor.dtype, planar)
        if tensor.dtype in QUANTIZED_DTYPES and len(tensor.scales):
            self._sketch.input.quantization = activation_quantization(tensor)
        self._steps = {tensor: self._sketch.input}
        self._constants: dict[FileTensor | None, FileTensor] = {}

    def translate(self, operator: FileOperator) -> None:
        known = tuple(self._constants.get(tensor, tensor) for tensor in operator.inputs)
        operator = replace(operator, inputs=known)
        for tensor in filter(None, (*known, *operator.outputs)):
            check_tensor(tensor)
        operands = RealOperands(operator, self._sketch, self._step_of)
        if folding.is_constant(operator):
            folded = folding.fold(operands, lambda each: self._steps.get(each, each).dimensions)
            self._constants.update(zip(operator.outputs, folded, strict=True))
            return
        if operator.is_custom or operator.kind not in TRANSLATORS:
            raise unsupported(operator)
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
        if tensor.dtype not in ("float32", "float16", "int32", "int64"):
            step = operands.add(Identity(), step, quantization=activation_quantization(tensor))
        if step.dimensions != tensor.dimensions and not tensor.is_loose:
            step = self._sketch.move(Reshape(tensor.dimensions), step)
        return step

    def stand_in(self, operator: FileOperator) -> None:
        """Lets the readers of an operator with a problem report their own too."""
        for tensor in operator.outputs:
            self._steps[tensor] = Step(tensor.name, Input(), (), tensor.dimensions)

    def finish(self) -> Network:
        outputs = [
            Output(tensor.name or f"output{place}", self._step_of(tensor), tensor.dtype)
            for place, tensor in enumerate(self._model.outputs)
        ]
        if not outputs:
            raise Problem("The model has no outputs")
        weights = (op.inputs[1:2] for op in self._model.operators if op.kind in _WEIGHTED)
        is_hybrid = any(each and each.dtype == "int8" for found in weights for each in found)
        return replace(fused(self._sketch, outputs), kind="hybrid" if is_hybrid else "float")

    def _step_of(self, tensor: FileTensor) -> Step:
        if tensor not in self._steps:
            raise Problem(f"Tensor {tensor.index} is read, but no earlier op computes it")
        return self._steps[tensor]
