"""Gives a model another input shape or other outputs, and drops what they do not need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..floats.inputs import FIXED_SHAPES_ONLY
from ..layouts import Dimensions, settled_input
from ..problems import Problem
from .reader import NOT_IN_FILE, FileModel, FileOperator, FileTensor

_LONGEST_NAME_SHOWN = 40


def ending_at(model: FileModel, names: Sequence[str]) -> FileModel:
    """Makes the named tensors the outputs. Each of `names` is a tensor's name or its number."""
    if not names:
        return model
    made = [each for op in model.operators for each in op.outputs if each.index != NOT_IN_FILE]
    known = {str(each.index): each for each in made} | {each.name: each for each in made}
    for name in names:
        if name not in known:
            raise Problem(
                f"No op computes the tensor {name!a}",
                "Give --output-tensor the name or number of an op's output, as Netron shows it.",
            )
    outputs = tuple(known[name] for name in names)
    needed, kept, count = set(outputs), set[FileOperator](), -1
    while count != (count := len(kept)):
        for operator in reversed(model.operators):
            # A variable that is read must also be assigned, and that may need more.
            gives = operator.inputs[2:] if operator.kind == "ASSIGN_VARIABLE" else operator.outputs
            if not needed.isdisjoint(gives):
                needed.update(filter(None, operator.inputs))
                kept.add(operator)
    inputs = tuple(each for each in model.inputs if each in needed)
    return FileModel(tuple(each for each in model.operators if each in kept), inputs, outputs)


def handle_of(tensor: FileTensor) -> str:
    """The tensor's name for --output-tensor, or its number if the name is too long to type."""
    return tensor.name if 0 < len(tensor.name) <= _LONGEST_NAME_SHOWN else str(tensor.index)


def with_input(model: FileModel, given: Dimensions | None) -> FileModel:
    """Fixes the input's shape. If that changes it, the file's other shapes no longer hold."""
    if not model.inputs or len(set(model.inputs)) < len(model.inputs):
        raise Problem("The model has no input, or lists one twice")
    if any(each.data for each in model.inputs[1:]):
        raise Problem("An input is a constant")
    tensor, *others = model.inputs
    if not (given or any(each.free_axes for each in model.inputs)):
        return model
    if others:
        raise FIXED_SHAPES_ONLY
    stated = [0 if at in tensor.free_axes else n for at, n in enumerate(tensor.dimensions)]
    changed: dict[FileTensor | None, FileTensor] = {
        each: replace(each, is_loose=True) for op in model.operators for each in op.outputs
    }
    changed[tensor] = replace(tensor, dimensions=settled_input(stated, given))
    operators = tuple(
        replace(
            op,
            inputs=tuple(changed.get(each, each) for each in op.inputs),
            outputs=tuple(changed[each] for each in op.outputs),
        )
        for op in model.operators
    )
    outputs = tuple(changed.get(each, each) for each in model.outputs)
    return FileModel(operators, (changed[tensor],), outputs)
