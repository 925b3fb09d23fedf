"""Restores dilated convolutions that an exporter wrote as SPACE_TO_BATCH_ND and back.

The first op becomes a PAD and the last a SLICE, and the tensors between lose their batches.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tflite

from .reader import NOT_IN_FILE, FileModel, FileOperator, FileTensor
from .real_functions import BINARY, UNARY
from .tensors import constant

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_BETWEEN = {*_CONVOLUTIONS, *UNARY, *BINARY, "RESHAPE", "EXPAND_DIMS", "SQUEEZE", "QUANTIZE"}


def restore_dilations(model: FileModel) -> FileModel:
    computed = set(model.inputs)
    for operator in model.operators:
        if not computed.isdisjoint(operator.inputs):
            computed.update(operator.outputs)
    rewritten: dict[FileOperator, FileOperator] = {}
    for operator in model.operators:
        if operator.kind == "SPACE_TO_BATCH_ND" and (chain := _chain(model, operator, computed)):
            rewritten.update(zip(chain, _unbatched(chain), strict=False))
    return replace(model, operators=tuple(rewritten.get(each, each) for each in model.operators))


def _chain(model: FileModel, start: FileOperator, computed: set[FileTensor]) -> list[FileOperator]:
    """The ops up to the BATCH_TO_SPACE_ND, if each feeds only the next."""
    chain = [start]
    for operator in model.operators[start.index + 1 :]:
        inner = {tensor for each in chain for tensor in each.outputs}
        if chain[-1].kind == "BATCH_TO_SPACE_ND":
            inner -= set(chain[-1].outputs)
        if inner.isdisjoint(operator.inputs):
            continue
        first, *others = operator.inputs
        if (
            chain[-1].outputs != (first,)
            or operator.kind not in {*_BETWEEN, "BATCH_TO_SPACE_ND"}
            or not computed.isdisjoint(others)
        ):
            return []
        chain.append(operator)
    is_closed = chain[-1].kind == "BATCH_TO_SPACE_ND" and all(len(op.outputs) == 1 for op in chain)
    return (
        chain if is_closed and all(op.outputs[0] not in model.outputs for op in chain[:-1]) else []
    )


def _unbatched(chain: Sequence[FileOperator]) -> list[FileOperator]:
    """Rewrites the ops without batches, if they hold one convolution with no stride or padding."""
    first, *between, last = chain
    convolutions = [each for each in between if each.kind in _CONVOLUTIONS]
    (blocks, paddings), (same_blocks, crops) = _integers(first), _integers(last)
    if len(convolutions) != 1 or len(blocks) not in (1, 2) or blocks != same_blocks:
        return []
    options, inputs = convolutions[0].options, convolutions[0].inputs
    wanted = {"Padding": tflite.Padding.VALID, "StrideH": 1, "StrideW": 1}
    wanted |= {"DilationHFactor": 1, "DilationWFactor": 1}
    if not wanted.items() <= options.items() or not len(paddings) == len(crops) == 2 * len(blocks):
        return []
    is_one_row = inputs[0] is not None and inputs[0].dimensions[1:2] == (1,)
    gaps = blocks if len(blocks) == 2 else [1, *blocks] if is_one_row else [*blocks, 1]

    def unbatched(tensor: FileTensor) -> FileTensor:
        sizes = tensor.dimensions[1:]
        factors = [*(gaps if len(sizes) == 3 else blocks), *[1] * len(sizes)]
        grown = (size * factor for size, factor in zip(sizes, factors, strict=False))
        return replace(tensor, index=NOT_IN_FILE, dimensions=(1, *grown), is_loose=False)

    tensors = [unbatched(each.outputs[0]) for each in chain[:-1]]
    amounts = _constant(tensors[0], [0, 0, *paddings, 0, 0])
    made = [replace(first, kind="PAD", inputs=(first.inputs[0], amounts), outputs=(tensors[0],))]
    for operator, source, result in zip(between, tensors, tensors[1:], strict=False):
        made.append(replace(operator, inputs=(source, *operator.inputs[1:]), outputs=(result,)))
        if operator.kind in _CONVOLUTIONS:
            dilated = {**options, "DilationHFactor": gaps[0], "DilationWFactor": gaps[1]}
            made[-1] = replace(made[-1], options=dilated)
    sizes = zip(tensors[-1].dimensions[1:], crops[::2], crops[1::2], strict=False)
    box = [0, *crops[::2], 0], [1, *(size - before - after for size, before, after in sizes), -1]
    operands = (tensors[-1], *(_constant(tensors[-1], each) for each in box))
    return [*made, replace(last, kind="SLICE", inputs=operands)]


def _integers(operator: FileOperator) -> tuple[list[int], list[int]]:
    """The operator's block sizes, and its paddings or crops."""
    found = [
        constant(each, "block or padding", "int32").ravel().tolist()
        for each in operator.inputs[1:]
        if each and each.data
    ]
    return (found[0], found[1]) if len(found) == 2 else ([], [])


def _constant(like: FileTensor, values: list[int]) -> FileTensor:
    return replace(
        like,
        dimensions=(len(values),),
        dtype="int64",
        data=memoryview(np.array(values, "<i8").tobytes()),
        zero_points=like.zero_points[:0],
    )
