"""Walks a TFLite file's operators, and gathers either a graph or every problem."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from ...graph import Graph
from ...ops import Frame
from ..builder import GraphBuilder, Quantization, Value
from ..layouts import Dimensions, natural_shape
from ..problems import Problem, Problems
from . import folding, inputs
from .converters import CONVERTERS
from .dilations import restore_dilations
from .float_stretches import SOFTMAXES, FloatStretches
from .operands import Operands
from .reader import NOT_IN_FILE, FileModel, FileOperator, FileTensor, read_model
from .remedies import unsupported
from .tensors import QUANTIZED_DTYPES, activation_quantization, check_tensor, dtype_problem


class Imported(NamedTuple):
    """`tensor_nodes` maps a tensor's index in the file to the node with its values, in order.

    It covers int8 tensors, and uint8 ones, whose nodes hold each value less 128.
    """

    graph: Graph
    tensor_nodes: dict[int, int]


def import_tflite(data: bytes, name: str = "the model") -> Imported:
    """Raises `ModelError`, which lists every problem."""
    problems = Problems()
    with _noting(problems, "the model"):
        conversion = _Conversion(restore_dilations(read_model(data)), problems)
        if not problems:
            return conversion.finish()
    raise problems.error(name)


@contextmanager
def _noting(problems: Problems, place: str) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        problems.add(problem, place)


def _is_hybrid(operator: FileOperator) -> bool:
    return [tensor and tensor.dtype for tensor in operator.inputs[:2]] == ["float32", "int8"]


class _Conversion:
    def __init__(self, model: FileModel, problems: Problems) -> None:
        self._model = model
        self._values: dict[FileTensor, Value] = {}
        self._constants: dict[FileTensor | None, FileTensor] = {}
        self._stretches = FloatStretches()
        # Tensors that are known to exist, though converting their operator may have failed.
        self._written = set(model.inputs)
        self._builder = GraphBuilder("", (1,), "int8", Quantization())
        self._is_hybrid = any(map(_is_hybrid, model.operators))
        with _noting(problems, "the input"):
            self._builder, value = inputs.start(model)
            if value:
                self._values[model.inputs[0]] = replace(value, dtype=model.inputs[0].dtype)
        for operator in model.operators:
            with _noting(problems, f"op {operator.index}"):
                self._convert(operator)
            self._written.update(operator.outputs)

    def finish(self) -> Imported:
        if not self._model.outputs:
            raise Problem("The model has no outputs")
        for tensor in self._model.outputs:
            if tensor.data or tensor in self._constants:
                raise Problem("An output is a constant", "Remove that output.")
            if tensor in self._stretches and tensor not in self._values:
                self._values[tensor] = self._stretches.spanning(self._builder, tensor)
        graph = self._builder.finish(
            [
                (tensor.name or f"output{place}", self._value_of(tensor))
                for place, tensor in enumerate(self._model.outputs)
            ]
        )
        places = {node.name: index for index, node in enumerate(graph.nodes)}
        names = {
            tensor.index: self._builder.name_of(value)
            for tensor, value in self._values.items()
            if value.dtype in QUANTIZED_DTYPES and not value.border and not value.order
        }
        names.pop(NOT_IN_FILE, None)
        return Imported(graph, {i: places[name] for i, name in names.items() if name in places})

    def _convert(self, operator: FileOperator) -> None:
        known = tuple(self._constants.get(tensor, tensor) for tensor in operator.inputs)
        operator = replace(operator, inputs=known)
        operands = Operands(self._builder, operator, self._value_of)
        for output in operator.outputs:
            check_tensor(output)
            if output in self._written:
                raise Problem(f"Tensor {output.index} is written twice")
        if folding.is_constant(operator):
            folded = folding.fold(operands, self._dimensions_of)
            self._constants.update(zip(operator.outputs, folded, strict=True))
        elif operator.kind == "QUANTIZE" and operands.tensor(0) in self._stretches:
            self._keep(operator, [self._stretches.end(operands)])
        elif operator.kind in SOFTMAXES and operands.tensor(0) in self._stretches:
            self._keep(operator, [self._stretches.softmax(operands)])
            self._stretches.start(operands.output, self._values[operands.output])
        elif not self._stretches.extend(operands):
            self._keep(operator, self._converted(operands))
            if operator.kind in ("DEQUANTIZE", "CAST"):
                self._stretches.start(operands.output, self._values[operands.output])

    def _converted(self, operands: Operands) -> Sequence[Value]:
        operator = operands.operator
        converter = None if operator.is_custom else CONVERTERS.get(operator.kind)
        if converter is None:
            raise unsupported(operator)
        source = operands.tensor(converter.source)
        if source.dtype not in converter.dtypes:
            raise dtype_problem(source.dtype, self._is_hybrid)
        for output in operator.outputs:
            if output.dtype not in converter.results:
                raise dtype_problem(output.dtype, self._is_hybrid)
        values = converter.convert(operands)
        return [values] if isinstance(values, Value) else values

    def _keep(self, operator: FileOperator, values: Sequence[Value]) -> None:
        if len(values) != len(operator.outputs):
            raise Problem(f"{operator.kind} has {len(operator.outputs)} outputs, not {len(values)}")
        for output, value in zip(operator.outputs, values, strict=True):
            if value.dimensions != output.dimensions and not output.is_loose:
                raise Problem(
                    f"{operator.kind} gives {list(value.dimensions)}, "
                    f"but the file says {output.dtype} {list(output.dimensions)}"
                )
            self._values[output] = replace(value, dtype=output.dtype)

    def _dimensions_of(self, tensor: FileTensor) -> Dimensions:
        return self._values.get(tensor, tensor).dimensions

    def _value_of(self, tensor: FileTensor) -> Value:
        if tensor not in self._written:
            raise Problem(f"Tensor {tensor.index} is read, but no earlier op computes it")
        if tensor not in self._values and tensor in self._stretches:
            raise Problem(
                "A float op's result is used without a QUANTIZE",
                "End the model before its float ops, or convert it with full int8 quantisation.",
            )
        if tensor not in self._values:
            # Its operator has a problem. A stand-in lets its readers report their own too.
            quantization, shape = activation_quantization(tensor), natural_shape(tensor.dimensions)
            value = self._builder.add(f"#{tensor.index}", Frame(), [], shape, quantization)
            return replace(value, dimensions=tensor.dimensions, dtype=tensor.dtype)
        return self._values[tensor]
