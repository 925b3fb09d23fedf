"""Makes a graph of an int8 or uint8 TFLite model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...ir.graph import Graph
from ...ir.ops.elementwise import Frame
from ..int8.builder import GraphBuilder, Quantization, Value
from ..layouts import Dimensions, natural_shape
from ..problems import Problem, Problems
from . import inputs
from .dilations import restore_dilations
from .float_stretches import SOFTMAXES, FloatStretches
from .int8_form import Int8Form
from .operators import OPERATORS
from .post_processing import without_post_processing
from .reader import NOT_IN_FILE, FileModel, FileOperator, FileTensor, read_model
from .remedies import unsupported
from .selecting import ending_at, with_input
from .tensors import IN_FLOATS, QUANTIZED_DTYPES, activation_quantization, dtype_problem
from .variables import without_variables
from .walking import Walk


class Imported(NamedTuple):
    """`tensor_nodes` maps a tensor's index in the file to the node with its values, in order.

    It covers int8 tensors, and uint8 ones, whose nodes hold each value less 128.
    """

    graph: Graph
    tensor_nodes: dict[int, int]


def prepared_model(
    data: bytes, name: str, input_shape: Dimensions | None = None, outputs: Sequence[str] = ()
) -> FileModel:
    problems = Problems()
    with problems.noting("the model"):
        model = restore_dilations(without_variables(read_model(data)))
        model = without_post_processing(ending_at(model, outputs))
        return replace(with_input(model, input_shape), decoder=model.decoder)
    raise problems.error(name)


def import_tflite(model: bytes | FileModel, name: str = "the model") -> Imported:
    """Raises `ModelError`, which lists every problem."""
    model = prepared_model(model, name) if isinstance(model, bytes) else model
    problems = Problems()
    with problems.noting("the model"):
        conversion = _Conversion(model, problems)
        conversion.walk()
        if not problems:
            return conversion.finish()
    raise problems.error(name)


class _Conversion(Walk):
    def __init__(self, model: FileModel, problems: Problems) -> None:
        super().__init__(model, problems)
        self._values: dict[FileTensor, Value] = {}
        self._stretches = FloatStretches()
        self._builder = GraphBuilder("", (1,), "int8", Quantization())
        with problems.noting("the input"):
            self._builder, values = inputs.start(model)
            for tensor, value in zip(model.inputs, values, strict=True):
                if value:
                    self._values[tensor] = replace(value, dtype=tensor.dtype)

    def finish(self) -> Imported:
        outputs = self.named_outputs()
        for _, tensor in outputs:
            if tensor in self._stretches and tensor not in self._values:
                self._values[tensor] = self._stretches.spanning(self._builder, tensor)
        graph = self._builder.finish([(name, self._value_of(each)) for name, each in outputs])
        places = {node.name: index for index, node in enumerate(graph.nodes)}
        names = {
            tensor.index: self._builder.name_of(value)
            for tensor, value in self._values.items()
            if value.dtype in QUANTIZED_DTYPES and not value.border and not value.order
        }
        names.pop(NOT_IN_FILE, None)
        return Imported(graph, {i: places[name] for i, name in names.items() if name in places})

    def convert(self, operator: FileOperator) -> None:
        form = Int8Form(operator, self._builder, self._value_of)
        if operator.kind == "QUANTIZE" and form.tensor(0) in self._stretches:
            self._keep(operator, [self._stretches.end(form)])
        elif operator.kind in SOFTMAXES and form.tensor(0) in self._stretches:
            self._keep(operator, [self._stretches.softmax(form)])
            self._stretches.start(form.output, self._values[form.output])
        elif self._stretches.move(form):
            if self._stretches.is_only_dequantized(operator.outputs[0]):
                self._keep(operator, [self._stretches.root_of(each) for each in operator.outputs])
        elif not self._stretches.extend(form):
            self._keep(operator, self._converted(form))
            if operator.kind in ("DEQUANTIZE", "CAST"):
                self._stretches.start(form.output, self._values[form.output])

    def _converted(self, form: Int8Form) -> Sequence[Value]:
        operator = form.operator
        entry = None if operator.is_custom else OPERATORS.get(operator.kind)
        if entry is None or not entry.runs_as:
            is_float = any(each.dtype == "float32" for each in operator.outputs)
            raise IN_FLOATS if is_float and not operator.is_custom else unsupported(operator)
        source = form.tensor(entry.source)
        if source.dtype not in entry.dtypes:
            raise dtype_problem(source.dtype)
        for output in operator.outputs:
            if output.dtype not in entry.results:
                raise dtype_problem(output.dtype)
        with form.suiting(source.dimensions):
            return entry.describe(form)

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

    def dimensions_of(self, tensor: FileTensor) -> Dimensions:
        return self._values.get(tensor, tensor).dimensions

    def _value_of(self, tensor: FileTensor) -> Value:
        self.check_written(tensor)
        if tensor not in self._values and tensor in self._stretches:
            if tensor.dtype != "bool":
                raise IN_FLOATS
            self._values[tensor] = self._stretches.spanning(self._builder, tensor)
        if tensor not in self._values:
            # Its operator has a problem. A stand-in lets its readers report their own too.
            quantization, shape = activation_quantization(tensor), natural_shape(tensor.dimensions)
            value = self._builder.add(f"#{tensor.index}", Frame(), [], shape, quantization)
            return replace(value, dimensions=tensor.dimensions, dtype=tensor.dtype)
        return self._values[tensor]
