"""Walks a TFLite file's operators, and gathers either a graph or every problem."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from ...graph import Graph
from ...ops import Frame
from .. import layers
from ..builder import GraphBuilder, Quantization, Value
from ..layouts import natural_shape
from ..problems import Problem, Problems
from .converters import CONVERTERS
from .operands import Operands
from .reader import FileModel, FileOperator, FileTensor, read_model
from .remedies import unsupported
from .tensors import activation_quantization, dtype_problem


class Imported(NamedTuple):
    """`tensor_nodes` maps an int8 tensor's index in the file to the node with the same values."""

    graph: Graph
    tensor_nodes: dict[int, int]


def import_tflite(data: bytes, name: str = "the model") -> Imported:
    problems = Problems()
    with _noting(problems, "the model"):
        conversion = _Conversion(read_model(data), problems)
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
        # Tensors that are known to exist, though converting their operator may have failed.
        self._written = set(model.inputs)
        self._builder = GraphBuilder("", (1,), "int8", Quantization())
        self._is_hybrid = any(map(_is_hybrid, model.operators))
        with _noting(problems, "the input"):
            self._start()
        for operator in model.operators:
            with _noting(problems, f"op {operator.index}"):
                self._convert(operator)
            self._written.update(operator.outputs)

    def finish(self) -> Imported:
        if not self._model.outputs:
            raise Problem("The model has no outputs")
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
            if value.dtype == "int8" and value.border is None
        }
        return Imported(graph, {i: places[name] for i, name in names.items() if name in places})

    def _start(self) -> None:
        if len(self._model.inputs) != 1:
            raise Problem(
                f"The model has {len(self._model.inputs)} inputs", "Export it with one input."
            )
        (tensor,) = self._model.inputs
        if tensor.has_free_dimensions:
            raise Problem("The input's size is not fixed", "Export it with a fixed input shape.")
        name, quantization = tensor.name or "input", activation_quantization(tensor)
        self._builder = builder = GraphBuilder(name, tensor.dimensions, tensor.dtype, quantization)
        is_int8 = tensor.dtype == "int8"
        self._values[tensor] = layers.int8_input(builder, name) if is_int8 else builder.frame

    def _convert(self, operator: FileOperator) -> None:
        converter = None if operator.is_custom else CONVERTERS.get(operator.kind)
        if converter is None:
            raise unsupported(operator)
        operands = Operands(self._builder, operator, self._value_of)
        output = operands.output
        for tensor in (operands.tensor(0), output):
            if tensor.dtype not in converter.dtypes:
                raise dtype_problem(tensor.dtype, self._is_hybrid)
        if output in self._written:
            raise Problem(f"Tensor {output.index} is written twice")
        activation_quantization(output)
        value = converter.convert(operands)
        if (value.dimensions, value.dtype) != (output.dimensions, output.dtype):
            raise Problem(
                f"{operator.kind} gives {value.dtype} {list(value.dimensions)}, "
                f"but the file says {output.dtype} {list(output.dimensions)}"
            )
        self._values[output] = value

    def _value_of(self, tensor: FileTensor) -> Value:
        if tensor not in self._written:
            raise Problem(f"Tensor {tensor.index} is read, but no earlier op computes it")
        if tensor not in self._values:
            # Its operator has a problem. A stand-in lets its readers report their own too.
            quantization, shape = activation_quantization(tensor), natural_shape(tensor.dimensions)
            value = self._builder.add(f"#{tensor.index}", Frame(), [], shape, quantization)
            self._values[tensor] = replace(value, dimensions=tensor.dimensions, dtype=tensor.dtype)
        return self._values[tensor]
