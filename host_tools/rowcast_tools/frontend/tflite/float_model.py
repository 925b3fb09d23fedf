"""Reads a TFLite model that computes in floats, wholly or in part, as a network of real values."""

from __future__ import annotations

from dataclasses import replace

from ..floats.inputs import sketch_of
from ..floats.steps import UNBOUNDED, Identity, Input, Network, Output, Sketch, Step
from ..floats.weighted import Reals
from ..layouts import Dimensions
from ..problems import Problems
from ..quantizer.fusion import fused
from .float_form import FloatForm
from .inputs import is_planar, place_of
from .loops import all_operators
from .operators import OPERATORS
from .reader import FileModel, FileOperator, FileTensor
from .remedies import unsupported
from .tensors import QUANTIZED_DTYPES, activation_quantization, check_tensor
from .walking import Walk

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")


def is_float(model: FileModel) -> bool:
    """Whether the input is float, and nothing is ever quantised."""
    dtypes = {each.dtype for op in all_operators(model) for each in op.outputs}
    return all(each.dtype == "float32" for each in model.inputs) and dtypes.isdisjoint(
        (*QUANTIZED_DTYPES, "int16")
    )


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
        self._reals: dict[FileTensor, Reals] = {}
        tensor, *others = model.inputs
        if others:
            self._sketch, steps = sketch_of([place_of(model, each) for each in model.inputs])
            self._steps = dict(zip(model.inputs, steps, strict=True))
            return
        self._sketch = Sketch(
            tensor.name or "input", tensor.dimensions, tensor.dtype, is_planar(model)
        )
        if tensor.dtype in QUANTIZED_DTYPES and len(tensor.scales):
            self._sketch.input.quantization = activation_quantization(tensor)
        self._steps = {tensor: self._sketch.input}

    def convert(self, operator: FileOperator) -> None:
        for tensor in filter(None, operator.inputs):
            check_tensor(replace(tensor, is_variable=False))
        if operator.is_custom or operator.kind not in OPERATORS:
            raise unsupported(operator)
        form = FloatForm(operator, self._sketch, self._step_of, self._reals)
        with form.suiting(form.tensor(0).dimensions):
            steps = OPERATORS[operator.kind].describe(form)
            for tensor, step in zip(operator.outputs, steps, strict=True):
                self._steps[tensor] = self._finished(form.for_output(tensor), step)

    def _finished(self, form: FloatForm, step: Step) -> Step:
        """Adds the fused activation, and the quantisation and shape that the output declares."""
        tensor = form.output
        if form.bounds != UNBOUNDED:
            step = form.clip(step, *form.bounds)
        if tensor.dtype not in ("float32", "float16", "int32", "int64", "bool"):
            quantization = activation_quantization(tensor)
            step = self._sketch.add(form.name, Identity(), step, quantization=quantization)
        if step.dimensions != tensor.dimensions and not tensor.is_loose:
            step = form.reshape(step, tensor.dimensions)
        return step

    def finish(self) -> Network:
        outputs = [Output(name, self._step_of(t), t.dtype) for name, t in self.named_outputs()]
        weights = (op.inputs[1:2] for op in all_operators(self.model) if op.kind in _WEIGHTED)
        is_hybrid = any(each and each.dtype == "int8" for found in weights for each in found)
        return replace(fused(self._sketch, outputs), kind="hybrid" if is_hybrid else "float")

    def dimensions_of(self, tensor: FileTensor) -> Dimensions:
        return self._steps.get(tensor, tensor).dimensions

    def _step_of(self, tensor: FileTensor) -> Step:
        self.check_written(tensor)
        # A stand-in lets the readers of an operator with a problem report their own too.
        return self._steps.setdefault(tensor, Step(tensor.name, Input(), (), tensor.dimensions))
