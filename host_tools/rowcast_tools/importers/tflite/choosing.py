"""Converters for comparisons and selections. They join the table of a per-value chain."""

from functools import partial

import numpy as np

from ...ops.scaling import Scaling
from ..arithmetic import rescaled
from ..builder import Value
from ..layers import check_factor
from ..tables import Chain, add_chain, common_chain, not_one_tensor
from ..values import TRUTH
from .operands import Converter, Int8Operands
from .real_functions import COMPARISONS, PER_VALUE, SELECTS

_COMPARED_BITS = 8  # TFLite Micro rounds the real values to this many fraction bits
_LOGIC = ("LOGICAL_AND", "LOGICAL_NOT", "LOGICAL_OR")


def _choose(arity: int, operands: Int8Operands) -> Value:
    kind, builder = operands.operator.kind, operands.builder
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


_NOTES = "On functions of one tensor, and single numbers"
_BOOL = ("bool",)
CONVERTERS = {
    **dict.fromkeys(COMPARISONS, Converter(partial(_choose, 2), "a table", _NOTES, results=_BOOL)),
    **{
        kind: Converter(partial(_choose, 2 - ("NOT" in kind)), "a table", _NOTES, _BOOL, _BOOL)
        for kind in _LOGIC
    },
    **dict.fromkeys(SELECTS, Converter(partial(_choose, 3), "a table", _NOTES, _BOOL)),
}
