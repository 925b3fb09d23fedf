"""Walks an ONNX file's nodes, and gathers either a network or every problem."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...ir.inputs import InputPlace
from ..cuts import Visit, advice_to_cut
from ..floats.inputs import FIXED_SHAPES_ONLY, sketch_of
from ..floats.steps import Input, Network, Output, Sketch, Step
from ..layouts import Dimensions, check_size, settled_input
from ..metadata import Metadata, from_properties
from ..problems import Problem, Problems, printable
from ..quantizer.fusion import fused
from ..settings import Settings
from . import arithmetic, grids, loops, normalizing, quantized, recurrent, shapes, windows
from .attributes import refuse_unread
from .operands import Call, Constant, Operand
from .reader import attributes_of, inputs_of, needed_nodes, read_model
from .remedies import unsupported
from .views import View, channels_last, held

TRANSLATORS = {
    **arithmetic.TRANSLATORS,
    **grids.TRANSLATORS,
    **loops.TRANSLATORS,
    **normalizing.TRANSLATORS,
    **quantized.TRANSLATORS,
    **recurrent.TRANSLATORS,
    **shapes.TRANSLATORS,
    **windows.TRANSLATORS,
}
_DOMAINS = ("", "ai.onnx", "com.microsoft")
# These translators take constants too. Any other op on constants goes to ONNX's own evaluator.
_FOR_CONSTANTS = {"QuantizeLinear", "DequantizeLinear", *shapes.REARRANGEMENTS}
_ONLY_COMPARE = ("ArgMax", "ArgMin", "Clip", "MaxPool", "Relu")
_FOR_INTEGERS = {*quantized.TRANSLATORS, *shapes.TRANSLATORS, *_ONLY_COMPARE}
_CHANGE_AXES = ("Flatten", "Reshape", "Shape", "Squeeze", "Transpose", "Unsqueeze")
_SHAPE_ARITHMETIC = {"ConstantOfShape", "If", "Loop", "Mod", "Range"}
# What a node with the wrong inputs or attributes raises in numpy or in a translator.
_MALFORMED = (ValueError, TypeError, IndexError, KeyError, ArithmeticError, AttributeError)


def onnx_metadata(data: bytes) -> Metadata:
    """For a file that `read_onnx` has accepted."""
    properties = onnx.load_model_from_string(data).metadata_props
    return from_properties({each.key: each.value for each in properties})


def read_onnx(
    data: bytes, path: Path, input_shape: Dimensions | None = None, outputs: Sequence[str] = ()
) -> Network:
    problems = Problems()
    try:
        model = read_model(data, path.parent)
        names = outputs or [each.name for each in model.graph.output]
        translation = _Translation(model, needed_nodes(model.graph, names), input_shape, problems)
        problems.advice = advice_to_cut(translation.visits, list(map(printable, names)))
        if not problems:
            return fused(translation.sketch, [translation.output(name) for name in names])
    except Problem as problem:
        problems.add(problem, "the model")
    except _MALFORMED:
        problems.add(Problem("The ONNX file has a malformed tensor"), "the model")
    raise problems.error(str(path))


class _Translation:
    def __init__(
        self,
        model: onnx.ModelProto,
        nodes: Sequence[onnx.NodeProto],
        input_shape: Dimensions | None,
        problems: Problems,
    ) -> None:
        self._model, self._problems = model, problems
        self._opset = max(
            (each.version for each in model.opset_import if each.domain in _DOMAINS[:2]), default=1
        )
        # None marks a tensor whose node has a problem.
        self._operands: dict[str, Operand | None] = {}
        self.sketch = Sketch("", (1,))
        self.visits: list[Visit] = []
        try:
            self._start(nodes, input_shape)
        except Problem as problem:
            problems.add(problem, "the input")
            self._operands.update(dict.fromkeys(each.name for each in model.graph.input))
        self._walk(model.graph, nodes)

    def output(self, name: str) -> Output:
        view = self._operands[name]
        if not isinstance(view, View):
            raise Problem(f"The output {printable(name)} is not an activation", "Remove it.")
        return Output(printable(name), held(self.sketch, view), view.dtype)

    def _start(self, nodes: Sequence[onnx.NodeProto], input_shape: Dimensions | None) -> None:
        tensors = inputs_of(self._model.graph, nodes)
        places = [_settle(each, input_shape, len(tensors) == 1) for each in tensors]
        planar = [_is_channels_first(each.name, nodes) for each in tensors]
        if len(places) == 1:
            self.sketch = Sketch(*places[0][:3], planar[0])
            steps = [self.sketch.input]
        else:
            self.sketch, steps = sketch_of(places)
        for tensor, place, step, channels_first in zip(tensors, places, steps, planar, strict=True):
            view = View.of(step)
            if channels_first:
                # It becomes channels-last at once, so any normalisation streams by rows too.
                order = channels_last(len(place.shape))
                view = View.of(held(self.sketch, view, order), order)
            self._operands[tensor.name] = replace(view, dtype=place.dtype)

    def _walk(self, graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
        for tensor in graph.initializer:
            self._operands[tensor.name] = Constant(numpy_helper.to_array(tensor))
        for node in nodes:
            name = printable(node.name or "".join(node.output[:1]))
            results: Sequence[Operand | None] = ()
            try:
                results = self._translate(node, name)
            except Problem as problem:
                self._problems.add(problem, f"node {name}")
            except _MALFORMED:
                cause = f"{printable(node.op_type)} does not suit its inputs or attributes"
                remedy = "Check the size of the model's input, or export the model again."
                self._problems.add(Problem(cause, remedy), f"node {name}")
            if not all(isinstance(each, Constant) for each in results or [None]):
                reads = [n for n in node.input if not isinstance(self._operands.get(n), Constant)]
                self.visits.append(
                    Visit([*map(printable, reads)], [*map(printable, node.output)], not results)
                )
            if not results:
                results = [self._stand_in(output) for output in node.output]
            self._operands.update(zip(node.output, results, strict=False))

    def _translate(self, node: onnx.NodeProto, name: str) -> Sequence[Operand | None]:
        kind = node.op_type
        if node.domain not in _DOMAINS:
            raise unsupported(printable(kind), is_custom=True)
        for each in node.input:
            if each and each not in self._operands:
                raise Problem(
                    f"The tensor {printable(each)} is read, but no earlier node gives it",
                    "Export the model again, and read only the first output of a pool.",
                )
        inputs = [self._operands[each] if each else None for each in node.input]
        given = [operand for each, operand in zip(node.input, inputs, strict=True) if each]
        if any(operand is None for operand in given):
            # An earlier problem hides this node's input, which might be a constant.
            if kind in TRANSLATORS or kind in _SHAPE_ARITHMETIC:
                return ()
            raise unsupported(printable(kind))
        if kind == "Loop":
            call = Call(self.sketch, name, kind, self._opset, inputs, attributes_of(node))
            return loops.unrolled(call, partial(self._round, call.attributes["body"]))
        if all(isinstance(operand, Constant) for operand in given) and kind not in _FOR_CONSTANTS:
            return self._branch(node) if kind == "If" else self._fold(node)
        if kind not in TRANSLATORS:
            raise unsupported(printable(kind), is_custom=node.domain == "com.microsoft")
        first = given[0]
        dtype = first.dtype if isinstance(first, View) else "float32"
        if dtype not in ("float32", "bool") and kind not in _FOR_INTEGERS:
            raise Problem(f"{kind} computes on {dtype} values", "Dequantise them first.")
        attributes = Settings(attributes_of(node))
        call = Call(self.sketch, name, kind, self._opset, inputs, attributes, len(node.output))
        results = TRANSLATORS[kind](call)
        refuse_unread(kind, self._opset, attributes)
        return results if isinstance(results, list) else [results]

    def _constant(self, name: str) -> Any:
        operand = self._operands[name]
        assert isinstance(operand, Constant)
        return operand.values

    def _branch(self, node: onnx.NodeProto) -> list[Operand | None]:
        taken = "then_branch" if self._constant(node.input[0]).item() else "else_branch"
        graph = attributes_of(node)[taken]
        self._walk(graph, graph.node)
        return [self._operands[each.name] for each in graph.output]

    def _round(self, body: onnx.GraphProto, given: Sequence[Operand]) -> list[Operand] | None:
        visits, problems = len(self.visits), len(self._problems)
        self._operands.update(zip((each.name for each in body.input), given, strict=True))
        self._walk(body, body.node)
        del self.visits[visits:]  # A model cannot be cut inside a loop.
        results = [operand for each in body.output if (operand := self._operands[each.name])]
        is_whole = len(results) == len(body.output) and len(self._problems) == problems
        return results if is_whole else None

    def _fold(self, node: onnx.NodeProto) -> list[Constant]:
        if node.op_type == "Constant" and "value" in (attributes := attributes_of(node)):
            return [Constant(attributes["value"])]
        from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

        if node.op_type.startswith("Random"):
            raise unsupported(node.op_type)
        inputs = {name: self._constant(name) for name in node.input if name}
        if node.op_type in ("ConstantOfShape", "Expand", "Tile"):
            check_size(tuple(inputs[node.input[-1]].clip(1).tolist()))
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        given = [helper.make_empty_tensor_value_info(name) for name in inputs]
        try:
            graph = helper.make_graph([node], "constant", given, outputs)
            results = ReferenceEvaluator(graph, opsets={"": self._opset}).run(None, inputs)
        except RuntimeError:
            raise unsupported(printable(node.op_type)) from None
        return [Constant(np.asarray(result)) for result in results]

    def _stand_in(self, name: str) -> View | None:
        """Stands in for a failed node's output, so that its readers can report problems too."""
        tensor = self._inferred.get(name)
        sizes = tuple(axis.dim_value for axis in tensor.shape.dim) if tensor else ()
        if not (tensor and sizes and tensor.elem_type == onnx.TensorProto.FLOAT):
            return None
        try:
            check_size(sizes)
        except Problem:
            return None
        return View.of(Step(name, Input(), (), sizes))

    @cached_property
    def _inferred(self) -> dict[str, Any]:
        try:
            graph = onnx.shape_inference.infer_shapes(self._model).graph
        except onnx.shape_inference.InferenceError:
            return {}
        return {each.name: each.type.tensor_type for each in graph.value_info}


def _settle(tensor: onnx.ValueInfoProto, given: Dimensions | None, is_alone: bool) -> InputPlace:
    """Fixes the input's shape, in the model too."""
    kind = tensor.type.tensor_type.elem_type
    dtype = helper.tensor_dtype_to_np_dtype(kind).name
    stated = [max(0, axis.dim_value) for axis in tensor.type.tensor_type.shape.dim]
    if not is_alone and (given or not stated or not all(stated[1:])):
        raise FIXED_SHAPES_ONLY
    # Half and double precision mean the same real values.
    dtype = "float32" if dtype in ("float16", "float64") else dtype
    dimensions = settled_input(stated, given)
    tensor.type.CopyFrom(helper.make_tensor_type_proto(kind, dimensions))
    return InputPlace(printable(tensor.name), dimensions, dtype, 1.0, -128 * (dtype == "uint8"))


def _is_channels_first(name: str, nodes: Iterable[onnx.NodeProto]) -> bool:
    """Whether the input reaches a window with its axes as they are."""
    unmoved = {name}
    for node in nodes:
        if unmoved.intersection(node.input):
            if any(word in node.op_type for word in ("Conv", "Pool", "Sample", "ToDepth")):
                return True
            if node.op_type not in _CHANGE_AXES:
                unmoved.update(node.output)
    return False
