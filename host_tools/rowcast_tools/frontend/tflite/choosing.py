"""Converters for comparisons and selections. They join the table of a per-value chain."""

from functools import partial

import numpy as np

from ...ir.ops.scaling import Scaling
from ..int8.arithmetic import Operand, maximum, minimum, rescaled
from ..int8.builder import Constant, Value
from ..int8.layers import check_factor
from ..int8.tables import Chain, add_chain, common_chain, not_one_tensor
from ..int8.values import TRUTH
from .operands import Converter, Int8Operands
from .real_functions import COMPARISONS, PER_VALUE, SELECTS
from .tensors import stored_values

_COMPARED_BITS = 8  # TFLite Micro rounds the real values to this many fraction bits
_LOGIC = ("LOGICAL_AND", "LOGICAL_NOT", "LOGICAL_OR")


def _choose(arity: int, operands: Int8Operands) -> Value:
    kind, builder = operands.operator.kind, operands.builder
    if kind in SELECTS and operands.tensor(0).data:
        return _masked(operands)
    given = [operands.operand(place) for place in range(arity)]
    if kind in SELECTS:
        given[1:] = (rescaled(builder, each, operands.result) for each in given[1:])
    if (common := common_chain(builder, given)) is None:
        raise not_one_tensor(kind)
    root, axes, tables = common
    steps = [
        t.astype(np.int64) - e.quantization.zero_point for t, e in zip(tables, given, strict=True)
    ]
    if kind in SELECTS:
        table, quantization = np.where(steps[0], *tables[1:]), operands.result.quantization
    else:
        check_factor(max(each.quantization.scale for each in given) * 2**16)
        reals = (
            Scaling.of(each.quantization.scale).apply(own << _COMPARED_BITS)
            for each, own in zip(given, steps, strict=True)
        )
        table, quantization = PER_VALUE[kind](*reals) + TRUTH.zero_point, TRUTH
    chain = Chain(root, table.astype(np.int8))
    return add_chain(builder, chain, operands.name, quantization).transposed(axes)


def _masked(operands: Int8Operands) -> Value:
    """Under a constant mask, each choice is the least int8 value wherever the other is taken."""
    builder, result = operands.builder, operands.result
    mask = stored_values(operands.tensor(0), "mask", "bool")
    parts: list[Operand] = []
    for place, taken in ((1, mask), (2, ~mask)):
        choice = rescaled(builder, operands.operand(place), result)
        limits = Constant(np.where(taken, 127, -128).astype(np.int8), result.quantization)
        if isinstance(choice, Constant):
            with operands.suiting(mask.shape):
                parts.append(limits._replace(values=np.minimum(choice.values, limits.values)))
        else:
            parts.append(
                minimum(builder, choice, limits, result._replace(name=f"{result.name}/part"))
            )
    return maximum(builder, parts[0], parts[1], result)


_NOTES = "On functions of one tensor, and single numbers"
_BOOL = ("bool",)
CONVERTERS = {
    **dict.fromkeys(COMPARISONS, Converter(partial(_choose, 2), "a table", _NOTES, results=_BOOL)),
    **{
        kind: Converter(partial(_choose, 2 - ("NOT" in kind)), "a table", _NOTES, _BOOL, _BOOL)
        for kind in _LOGIC
    },
    **dict.fromkeys(
        SELECTS,
        Converter(
            partial(_choose, 3),
            "a table, or arithmetic",
            f"{_NOTES}; or with a constant mask",
            _BOOL,
        ),
    ),
}
