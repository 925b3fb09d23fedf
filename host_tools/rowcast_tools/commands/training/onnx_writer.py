"""Writes int8 nodes as standard ONNX, with each result's scale in a pair of quantising nodes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ...errors import RowcastError
from ...ir.graph import Node
from ...ir.ops.convolution import Convolution
from ...ir.ops.elementwise import Lookup, Reshape
from ...ir.ops.grouped_tables import GroupedLookup
from ...ir.ops.movement import Join
from ...ir.ops.pairwise import Add, Multiply
from ...ir.ops.pooling import AveragePool, MaxPool, Mean, Pool
from ...ir.ops.softmax import Softmax
from ...ir.ops.windows import WindowOp
from ...ir.scaling import Clamp
from ...ir.tensors import Int8Array, Tensor

INPUT = "pixels"
_AXES = ["DATA_BATCH", "DATA_CHANNEL", "DATA_FEATURE", "DATA_FEATURE"]
_OPSET, _IR_VERSION = 17, 8


class OnnxGraph:
    """Collects ONNX nodes. An input is a tensor's name, or an array that becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, kind: str, name: str, *inputs: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else f"{name}:{place}" for place, x in enumerate(inputs)]
        self._constants += [
            numpy_helper.from_array(np.asarray(x), own)
            for x, own in zip(inputs, names, strict=True)
            if not isinstance(x, str)
        ]
        self._nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def file(self, given: Sequence[int], output: str, count: int, **properties: str) -> bytes:
        """The model takes floats of the shape `given`, and returns `count` of them."""
        inputs = [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, given, "", _AXES)]
        inputs[0].type.denotation = "IMAGE"
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, (1, count))]
        model = helper.make_model(
            helper.make_graph(self._nodes, "classifier", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="rowcast",
        )
        helper.set_model_props(model, properties)
        return bytes(model.SerializeToString())


def onnx_file(nodes: Sequence[Node], is_bgr: bool, labels: Sequence[str] = ()) -> bytes:
    """The first node is the picture, from 0 to 1, and the last is the output.

    The file always takes red first. With `is_bgr`, it swaps the colours for the other nodes.
    """
    writer, (height, width, channels) = _Writer(nodes), nodes[0].tensor.shape
    properties = {
        "labels": json.dumps(list(labels)),
        "Image.NominalPixelRange": "Normalized_0_1",
        "Image.BitmapPixelFormat": "Rgb8" if channels == 3 else "Gray8",
    }
    writer.store(INPUT, nodes[0].tensor)
    if is_bgr and channels == 3:
        writer.reals[0] = writer.add("Gather", "bgr", writer.reals[0], [2, 1, 0], axis=1)
        writer.levels[0] = writer.add("Gather", "bgr/int8", writer.levels[0], [2, 1, 0], axis=1)
    for number, node in enumerate(nodes[1:], 1):
        writer.store(writer.compute(node, f"{number}/{node.name}"), node.tensor)
    output = writer.add("Flatten", "scores", writer.reals[-1])
    return writer.file(
        (1, channels, height, width), output, nodes[-1].tensor.shape.size, **properties
    )


def _scale_of(tensor: Tensor) -> tuple[np.float32, np.int8]:
    return np.float32(tensor.scale), np.int8(tensor.zero_point)


class _Writer(OnnxGraph):
    """Every tensor is 1 x channels x height x width."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        super().__init__()
        self._tensors = [node.tensor for node in nodes]
        self.levels: list[str] = []  # the name of each node's int8 values
        self.reals: list[str] = []  # and of what they stand for

    def store(self, name: str, tensor: Tensor) -> None:
        self.levels.append(self.add("QuantizeLinear", f"{name}/int8", name, *_scale_of(tensor)))
        self.reals.append(self._real(f"{name}/real", self.levels[-1], tensor))

    def compute(self, node: Node, name: str) -> str:
        result = self._unclamped(node, name)
        if (clamp := getattr(node.op, "clamp", Clamp())) == Clamp():
            return result
        ends = (np.float32((end - node.tensor.zero_point) * node.tensor.scale) for end in clamp)
        return self.add("Clip", f"{name}/clip", result, *ends)

    def _real(self, name: str, levels: str | Int8Array, tensor: Tensor) -> str:
        return self.add("DequantizeLinear", name, levels, *_scale_of(tensor))

    def _unclamped(self, node: Node, name: str) -> str:
        op, shape, source = node.op, node.tensor.shape, self._tensors[node.sources[0]]
        inputs = [self.reals[each] for each in node.sources]
        if isinstance(op, Convolution):
            inputs += self._filters(name, op, source.scale, node.tensor.scale)
            return self.add("Conv", name, *inputs, group=op.groups, **_window(op, source, node))
        if isinstance(op, GroupedLookup):
            return self._look_up(node, name, op.tables, op.groups)
        if isinstance(op, Lookup):
            tables = np.atleast_2d(op.table)
            return self._look_up(node, name, tables, np.arange(shape.channels) % len(tables))
        if isinstance(op, Add | Multiply) and type(op) in (Add, Multiply):
            if op.constant:
                values = np.array(op.constant[0], ndmin=3).transpose(2, 0, 1)
                inputs.append(self._real(f"{name}/constant", values, op.constant[1]))
            if isinstance(op, Multiply) or op.signs == (1, 1):
                return self.add("Add" if isinstance(op, Add) else "Mul", name, *inputs)
            return self.add("Sub", name, *inputs[:: op.signs[0]])
        if isinstance(op, Pool) and type(op) in (MaxPool, AveragePool, Mean):
            window = _window(op, source, node)
            if op.fill is not None:
                inputs = [self._pad(f"{name}/pad", inputs[0], source, op.fill, window.pop("pads"))]
            if isinstance(op, MaxPool):
                return self.add("MaxPool", name, *inputs, **window)
            if set(window.pop("dilations")) == {1}:
                return self.add("AveragePool", name, *inputs, **window)
        if isinstance(op, Join) and op.fill is None:
            axis = (2, 3, 1)[int(np.argmax(op.corners[-1]))]
            return self.add("Concat", name, *inputs, axis=axis)
        if isinstance(op, Join) and len(inputs) == 1 and shape.channels == source.shape.channels:
            after = np.subtract(shape, source.shape) - op.corners[0]
            return self._pad(
                name, inputs[0], source, op.fill or 0, [*op.corners[0][:2], *after[:2]]
            )
        if isinstance(op, Reshape):
            last = self.add("Transpose", f"{name}/last", *inputs, perm=(0, 2, 3, 1))
            reshaped = self.add("Reshape", name, last, [1, *shape])
            return self.add("Transpose", f"{name}/first", reshaped, perm=(0, 3, 1, 2))
        if type(op) is Softmax and op.beta == 1:
            return self.add("Softmax", name, *inputs, axis=1)
        raise RowcastError(
            f"The base's layer {node.name!r} ({op.label}) cannot be written to ONNX. "
            "Give --base a model of convolutions, pools, sums, products and activations."
        )

    def _filters(self, name: str, op: Convolution, source: float, result: float) -> list[str]:
        scales = np.broadcast_to(op.factors * result / source, len(op.weights)).astype(np.float32)
        weights = op.weights.transpose(0, 3, 1, 2).astype(np.int16)
        # The weights of an old uint8 model fit int8 only with a zero point.
        zeros = np.clip(0, -128 - weights.min(axis=(1, 2, 3)), 127 - weights.max(axis=(1, 2, 3)))
        parts = {
            "weights": ((weights.T + zeros).T.astype(np.int8), scales, zeros.astype(np.int8)),
            "bias": (op.bias.astype(np.int32), scales * np.float32(source)),
        }
        return [self.add("DequantizeLinear", f"{name}/{k}", *v, axis=0) for k, v in parts.items()]

    def _pad(self, name: str, real: str, source: Tensor, fill: int, pads: Sequence[int]) -> str:
        value = np.float32((fill - source.zero_point) * source.scale)
        return self.add("Pad", name, real, [0, 0, *pads[:2], 0, 0, *pads[2:]], value)

    def _look_up(self, node: Node, name: str, tables: Int8Array, groups: Any) -> str:
        """ONNX counts a negative index from the end, so each table's halves swap."""
        rolled = np.roll(tables, 128, axis=1).astype(np.int8)[..., None]
        own = self.add("Gather", f"{name}/tables", rolled, groups.astype(np.int64)[None])
        reals = self._real(f"{name}/values", own, node.tensor)
        _, width, channels = node.tensor.shape
        columns = self.add("Expand", f"{name}/columns", reals, [1, channels, 256, width])
        places = self.add(
            "Cast", f"{name}/cast", self.levels[node.sources[0]], to=TensorProto.INT32
        )
        return self.add("GatherElements", name, columns, places, axis=2)


def _window(op: WindowOp, source: Tensor, node: Node) -> dict[str, list[int]]:
    spans = op.window.rows, op.window.columns
    before, after = zip(*op.padding(source.shape, node.tensor.shape), strict=True)
    return {
        "kernel_shape": [span.taps for span in spans],
        "strides": [span.stride for span in spans],
        "dilations": [span.dilation for span in spans],
        "pads": [*map(int, before + after)],
    }
