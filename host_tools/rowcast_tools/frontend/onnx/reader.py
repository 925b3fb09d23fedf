"""Reads an ONNX file, and settles which tensors go in and come out."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from ..limits import MAX_FILE_BYTES, MAX_OPERATORS
from ..problems import Problem, printable

_FETCH_AGAIN = "Download or export the model again."


def read_model(data: bytes, folder: Path) -> onnx.ModelProto:
    """`folder` holds any files of weights that the model names."""
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        raise Problem("The ONNX file is truncated or damaged", _FETCH_AGAIN) from None
    if not (model.graph.output and model.opset_import):
        raise Problem("The ONNX file is truncated or damaged", _FETCH_AGAIN)
    try:
        _check_external_size(model, folder)
        onnx.load_external_data_for_model(model, str(folder))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise Problem(
            f"The weights are in a separate file that cannot be read: {printable(str(error))}",
            "Put the .data file that was exported with the model beside it.",
        ) from None
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    # Quantisation nodes outnumber the layers that they surround.
    if len(model.graph.node) > 4 * MAX_OPERATORS:
        raise Problem(f"The model has over {4 * MAX_OPERATORS:,} nodes", "Use a smaller model.")
    return model


def _check_external_size(model: onnx.ModelProto, folder: Path) -> None:
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    paths = {folder / str(entry.value) for entry in entries if entry.key == "location"}
    if sum(path.stat().st_size for path in paths) > MAX_FILE_BYTES:
        raise Problem(
            f"The weights are over the limit of {MAX_FILE_BYTES >> 20} MB", "Use a smaller model."
        )


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: value_of(each) for each in node.attribute}


def value_of(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return printable(value) if isinstance(value, bytes) else value


def inputs_of(graph: onnx.GraphProto, nodes: Sequence[onnx.NodeProto]) -> list[onnx.ValueInfoProto]:
    constants = {tensor.name for tensor in graph.initializer}
    read = {name for node in nodes for name in _reads(node)}
    inputs: list[onnx.ValueInfoProto] = [
        each for each in graph.input if each.name in read - constants
    ]
    if not inputs:
        raise Problem("The model has no input")
    return inputs


def needed_nodes(graph: onnx.GraphProto, outputs: Sequence[str]) -> list[onnx.NodeProto]:
    """The nodes that these tensors depend on, each after those that it reads."""
    makers = {name: node for node in graph.node for name in node.output if name}
    for name in outputs:
        if name not in makers:
            raise Problem(
                f"No node computes the output {printable(name)}",
                "Give --output-tensor the name of a node's output, as Netron shows it.",
            )
    places = {id(node): place for place, node in enumerate(makers.values())}
    needed, pending = {}, list(outputs)
    while pending:
        node = makers.get(pending.pop())
        if node is not None and id(node) not in needed:
            needed[id(node)] = node
            pending += _reads(node)
    return sorted(needed.values(), key=lambda node: places[id(node)])


def _reads(node: onnx.NodeProto) -> list[str]:
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return [*node.input, *(name for each in inner for name in _reads(each))]
