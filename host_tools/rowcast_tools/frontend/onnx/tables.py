"""Translates GatherElements, where it looks values up in a constant table for each channel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..floats.arithmetic import Affine
from ..floats.steps import Floats, Operation
from ..int8.builder import GraphBuilder, Value
from ..int8.layers import Result
from ..problems import Problem
from ..quantizer.coding import AS_IT_IS, ChannelTables
from .operands import Call
from .views import View

_REMEDY = "Use it only to look up int8 values, in a table for each channel."


@dataclass(frozen=True, eq=False)
class _Tables(Operation):
    """`tables` has a row for each channel. `index` turns the source's values into places in it."""

    tables: Floats
    index: Callable[[Floats], Floats]

    def evaluate(self, *values: Floats) -> Any:
        channels, length = self.tables.shape
        places = np.rint(self.index(values[0])).astype(np.intp) % length
        return self.tables[np.arange(channels), places]

    def reach(self, sources: Sequence[Value]) -> Any:
        return self.tables

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        return ChannelTables(self.evaluate, AS_IT_IS, AS_IT_IS).lower(builder, sources, result)


def gather_elements(call: Call) -> View:
    data, view = call.constant(0).values, call.view(1)
    step, axis = view.step, call.axis(data.ndim, 0)
    if data.dtype.kind != "f":
        raise Problem("GatherElements reads a table of integers", "Dequantise the table first.")
    # Along the other axes, ONNX wants a table for every place. Most are copies.
    for other in set(range(data.ndim)) - {axis}:
        if (data == (first := data.take([0], other))).all():
            data = first
    rows = np.moveaxis(data, axis, -1).reshape(-1, data.shape[axis])
    numbers = np.arange(len(rows)).reshape(*data.shape[:axis], 1, *data.shape[axis + 1 :])
    chosen = view.laid_like_step(numbers).astype(np.intp)
    if chosen.size not in (1, *chosen.shape[-1:]) or view.places.size != np.prod(step.dimensions):
        raise Problem("GatherElements has tables that differ along a map's sides", _REMEDY)
    tables = rows[chosen.ravel()].astype(np.float32)
    # A cast from int8 only rescales, which the tables can do at no cost.
    if isinstance(step.operation, Affine) and step.operation.is_per_value:
        found = call.add(_Tables(tables, replace(step).evaluate), *step.sources)
    else:
        found = call.add(_Tables(tables, np.asarray), step)
    return View(found, view.places)
