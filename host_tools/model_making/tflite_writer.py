"""Writes TFLite flatbuffers. It checks nothing, so tests can write faulty models too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
import tflite
from numpy.typing import ArrayLike, NDArray

_DATA_ALIGNMENT = 16


@dataclass(eq=False)
class TensorSpec:
    index: int
    shape: tuple[int, ...]
    dtype: str
    scale: ArrayLike = ()
    zero_point: ArrayLike = 0
    axis: int = 0
    data: bytes = b""
    name: str = ""
    signature: tuple[int, ...] = ()
    # Further scalar fields, by the schema's names.
    fields: dict[str, int] = field(default_factory=dict)
    quantization_fields: dict[str, int] = field(default_factory=dict)


@dataclass(eq=False)
class OperatorSpec:
    """A `kind` that the schema lacks is a custom op. `options` go by the schema's names."""

    kind: str
    inputs: list[int]
    outputs: list[int]
    options_table: str = ""
    options: dict[str, float | str] = field(default_factory=dict)
    custom_options: bytes = b""


@dataclass
class ModelWriter:
    tensors: list[TensorSpec] = field(default_factory=list)
    operators: list[OperatorSpec] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    fills_old_opcodes: bool = True
    # Further subgraphs with their outputs. Operators call them by number, from 1 on.
    subgraphs: list[tuple[ModelWriter, Sequence[int]]] = field(default_factory=list)

    def tensor(
        self, shape: Sequence[int], dtype: str, scale: ArrayLike = (), zero_point: ArrayLike = 0
    ) -> TensorSpec:
        self.tensors.append(TensorSpec(len(self.tensors), tuple(shape), dtype, scale, zero_point))
        return self.tensors[-1]

    def constant(self, values: NDArray[Any], scale: ArrayLike = (), axis: int = 0) -> TensorSpec:
        tensor = self.tensor(values.shape, values.dtype.name, scale)
        tensor.data, tensor.axis = values.tobytes(), axis
        return tensor

    def to_bytes(self, outputs: Sequence[int]) -> bytes:
        out = _Serializer()
        graphs = [(self, outputs), *self.subgraphs]
        kinds = sorted({operator.kind for graph, _ in graphs for operator in graph.operators})
        constants = [tensor for graph, _ in graphs for tensor in graph.tensors if tensor.data]
        # By convention buffer 0 is empty, and every activation points at it.
        buffer_of = {tensor: place for place, tensor in enumerate(constants, 1)}
        buffers = [out.table("Buffer")]
        buffers += [out.table("Buffer", Data=out.data(tensor.data)) for tensor in constants]
        subgraphs = [
            out.table(
                "SubGraph",
                Tensors=out.tables([out.tensor(t, buffer_of.get(t, 0)) for t in each.tensors]),
                Operators=out.tables(
                    [out.operator(o, kinds.index(o.kind)) for o in each.operators]
                ),
                Inputs=out.numbers(each.inputs),
                Outputs=out.numbers(ends),
            )
            for each, ends in graphs
        ]
        model = out.table(
            "Model",
            Version=3,
            OperatorCodes=out.tables(
                [out.operator_code(kind, self.fills_old_opcodes) for kind in kinds]
            ),
            Subgraphs=out.tables(subgraphs),
            Buffers=out.tables(buffers),
        )
        out.builder.Finish(model, b"TFL3")
        return bytes(out.builder.Output())


class _Serializer:
    """Each method writes one object and returns its offset."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()

    def table(self, table: str, **fields: float) -> int:
        getattr(tflite, f"{table}Start")(self.builder)
        for name, value in fields.items():
            getattr(tflite, f"{table}Add{name}")(self.builder, value)
        return int(self.builder.EndObject())

    def tables(self, offsets: Sequence[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def numbers(self, values: ArrayLike, dtype: str = "<i4") -> int:
        return int(self.builder.CreateNumpyVector(np.array(values, dtype).ravel()))

    def data(self, data: bytes) -> int:
        self.builder.Prep(_DATA_ALIGNMENT, len(data))
        return int(self.builder.CreateByteVector(data))

    def tensor(self, tensor: TensorSpec, buffer: int) -> int:
        fields = dict(tensor.fields)
        if np.size(tensor.scale):
            zero_points = np.broadcast_to(tensor.zero_point, np.size(tensor.scale))
            fields["Quantization"] = self.table(
                "QuantizationParameters",
                Scale=self.numbers(tensor.scale, "<f4"),
                ZeroPoint=self.numbers(zero_points, "<i8"),
                QuantizedDimension=tensor.axis,
                **tensor.quantization_fields,
            )
        if tensor.name:
            fields["Name"] = self.builder.CreateString(tensor.name)
        if tensor.signature:
            fields["ShapeSignature"] = self.numbers(tensor.signature)
        dtype = getattr(tflite.TensorType, tensor.dtype.upper())
        shape = self.numbers(tensor.shape)
        return self.table("Tensor", Shape=shape, Type=dtype, Buffer=buffer, **fields)

    def operator(self, operator: OperatorSpec, code: int) -> int:
        fields = {}
        if operator.options_table:
            fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, operator.options_table)
            options = {
                name: self.builder.CreateString(value) if isinstance(value, str) else value
                for name, value in operator.options.items()
            }
            fields["BuiltinOptions"] = self.table(operator.options_table, **options)
        if operator.custom_options:
            fields["CustomOptions"] = self.data(operator.custom_options)
        inputs, outputs = self.numbers(operator.inputs), self.numbers(operator.outputs)
        return self.table("Operator", OpcodeIndex=code, Inputs=inputs, Outputs=outputs, **fields)

    def operator_code(self, kind: str, fills_old: bool) -> int:
        codes = tflite.BuiltinOperator
        code = getattr(codes, kind, codes.CUSTOM)
        fields = {"CustomCode": self.builder.CreateString(kind)} if code == codes.CUSTOM else {}
        short = min(code, codes.PLACEHOLDER_FOR_GREATER_OP_CODES) * fills_old
        return self.table("OperatorCode", BuiltinCode=code, DeprecatedBuiltinCode=short, **fields)
