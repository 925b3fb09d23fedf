"""Float operators inside an int8 model, where a converter had no int8 kernel for them.

Between a DEQUANTIZE and a QUANTIZE, per-value operators see only 256 different floats. So the
whole stretch is one table. Floats that end the model are quantised to span their own range.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..int8 import layers
from ..int8.builder import GraphBuilder, Value
from ..int8.layers import Result
from ..int8.tables import look_up
from ..int8.values import TRUTH, levels_of, quantization_for
from .indexing import PICKS, REARRANGEMENTS, RESHAPES
from .int8_form import Int8Form
from .operators import OPERATORS
from .reader import FileTensor
from .real_functions import PER_VALUE, function_of
from .tensors import IN_FLOATS, real_values

SOFTMAXES = ("SOFTMAX", "LOG_SOFTMAX")
_MOVES = {*PICKS, *REARRANGEMENTS, *RESHAPES, "TRANSPOSE", "SPLIT", "SPLIT_V", "UNPACK"}


class _Floats(NamedTuple):
    """A float tensor that holds `table[v + 128]` wherever `root` holds the int8 value `v`."""

    root: Value
    table: NDArray[np.float32]


def _is_coarse(reals: NDArray[np.float32], step: float) -> bool:
    """Whether a few huge values, as from EXP, leave no precision for many of the others.

    Only samples can then tell which of them matter.
    """
    errors = np.abs(np.rint(reals / step) * step - reals)
    return bool(np.sum(errors > np.maximum(np.abs(reals) / 4, 1 / 128)) > len(reals) / 8)


class FloatStretches:
    def __init__(self) -> None:
        self._floats: dict[FileTensor, _Floats] = {}

    def __contains__(self, tensor: FileTensor | None) -> bool:
        return tensor in self._floats

    def is_only_dequantized(self, tensor: FileTensor) -> bool:
        """Whether its floats are just its root's values, dequantised."""
        root, reals = self._floats[tensor]
        return np.array_equal(reals, levels_of(root.quantization))

    def start(self, tensor: FileTensor, root: Value) -> None:
        self._floats[tensor] = _Floats(root, levels_of(root.quantization))

    def extend(self, form: Int8Form) -> bool:
        """Adds the operator to a stretch if it is a function of one tensor. Says whether it is."""
        operator = form.operator
        roots = {self._floats[each].root for each in operator.inputs if each in self._floats}
        if operator.kind not in PER_VALUE or len(roots) != 1:
            return False
        tables = []
        for tensor in form.tensors:
            if tensor in self._floats:
                tables.append(self._floats[tensor].table)
            elif tensor.dtype == "float32" and len(tensor.data) == 4:
                tables.append(real_values(tensor, "float32").ravel())
            else:
                return False
        with form.suiting((256,)), np.errstate(all="ignore"):
            table = np.clip(function_of(form)(*tables), *form.bounds).astype(np.float32)
        self._floats[form.output] = _Floats(roots.pop(), table)
        return True

    def move(self, form: Int8Form) -> bool:
        """Moves the int8 values instead if the operator only moves floats, and says if it did."""
        operator = form.operator
        if operator.kind not in _MOVES or operator.is_custom:
            return False
        entry = OPERATORS[operator.kind]
        source = form.tensor(entry.source)
        if source not in self._floats or source.dtype != "float32":
            return False
        root, table = self._floats[source]
        with form.suiting(source.dimensions):
            roots = entry.describe(replace(form, value_of=lambda _: root))
            for output, each in zip(operator.outputs, roots, strict=True):
                self._floats[output] = _Floats(replace(each, dtype=root.dtype), table)
        return True

    def end(self, form: Int8Form) -> Value:
        """Ends a stretch at a QUANTIZE, with one table for all of it."""
        return self._quantized(form.builder, form.tensor(0), form.result)

    def spanning(self, builder: GraphBuilder, tensor: FileTensor) -> Value:
        """Quantises the tensor in 256 steps from its lowest value to its highest."""
        root, reals = self._floats[tensor]
        quantization = root.quantization
        if tensor.dtype == "bool":
            quantization = TRUTH
        elif not self.is_only_dequantized(tensor):
            finite = reals[np.isfinite(reals)]
            quantization = quantization_for(finite.min(initial=0), finite.max(initial=0))
            if _is_coarse(finite, quantization.scale):
                raise IN_FLOATS
        result = Result(tensor.name or "floats", quantization)
        return replace(self._quantized(builder, tensor, result), dtype=tensor.dtype)

    def softmax(self, form: Int8Form) -> Value:
        builder, name = form.builder, form.name
        source = self.spanning(builder, form.tensor(0))
        if form.kind == "LOG_SOFTMAX":
            return layers.log_softmax(builder, source, Result(name, layers.LOG_PROBABILITIES))
        beta = form.option("Beta")
        return layers.softmax(builder, source, beta, Result(name, layers.PROBABILITIES))

    def root_of(self, tensor: FileTensor) -> Value:
        return self._floats[tensor].root

    def _quantized(self, builder: GraphBuilder, tensor: FileTensor, result: Result) -> Value:
        root, reals = self._floats[tensor]
        table = result.quantization.quantize(reals)
        return look_up(builder, root, table, result.name, result.quantization)
