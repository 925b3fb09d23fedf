"""Float operators inside an int8 model, where a converter had no int8 kernel for them.

Between a DEQUANTIZE and a QUANTIZE, per-value operators see only 256 different floats. So the
whole stretch is one table.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graph import Shape, Tensor
from ...ops.elementwise import EVERY_VALUE, quantize
from ..builder import Value
from ..tables import look_up
from .operands import ACTIVATION_RANGES, Operands
from .reader import FileTensor
from .real_functions import BINARY, UNARY
from .tensors import real_values


class _Floats(NamedTuple):
    """`table[v + 128]` for each int8 value `v` of `root`."""

    root: Value
    table: NDArray[np.float32]


class FloatStretches:
    def __init__(self) -> None:
        self._floats: dict[FileTensor, _Floats] = {}

    def __contains__(self, tensor: FileTensor | None) -> bool:
        return tensor in self._floats

    def start(self, tensor: FileTensor, root: Value) -> None:
        scale, zero_point = root.quantization
        reals = (EVERY_VALUE.astype(np.int64) - zero_point) * scale
        self._floats[tensor] = _Floats(root, reals.astype(np.float32))

    def extend(self, operands: Operands) -> bool:
        """Whether the operator is a function of one tensor of a stretch, and so now part of it."""
        operator = operands.operator
        function = (UNARY if len(operator.inputs) == 1 else BINARY).get(operator.kind)
        roots = {self._floats[each].root for each in operator.inputs if each in self._floats}
        if not function or len(roots) != 1 or len(operator.inputs) > 2:
            return False
        tables = []
        for tensor in map(operands.tensor, range(len(operator.inputs))):
            if tensor in self._floats:
                tables.append(self._floats[tensor].table)
            elif tensor.data and (reals := real_values(tensor, "float32")).size == 1:
                tables.append(reals.ravel())
            else:
                return False
        limits = ACTIVATION_RANGES.get(operands.activation, (-np.inf, np.inf))
        with np.errstate(all="ignore"):
            table = np.clip(function(*tables), *limits).astype(np.float32)
        self._floats[operands.output] = _Floats(roots.pop(), table)
        return True

    def end(self, operands: Operands) -> Value:
        """For a QUANTIZE of a tensor of a stretch."""
        (root, reals), result = self._floats[operands.tensor(0)], operands.result
        table = quantize(reals, Tensor(Shape(1, 1, len(reals)), *result.quantization))
        return look_up(operands.builder, root, table, result.name, result.quantization)
