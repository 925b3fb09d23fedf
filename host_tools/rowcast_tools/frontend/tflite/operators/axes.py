"""Reads the operators that work along whole axes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ....ir.ops.cumulative_sum import CumulativeSum
from ...floats.moves import Transpose
from ...floats.reductions import ArgMax
from ...floats.steps import Floats, Operation
from ...int8.builder import GraphBuilder, Value
from ...int8.layers import Result, over_channels
from ...layouts import Dimensions
from ..form import Form, Operator, T
from ..tensors import EDGE_DTYPES, INDEX_DTYPES


def _without(dimensions: Dimensions, axes: Collection[int]) -> Dimensions:
    return tuple(size for axis, size in enumerate(dimensions) if axis not in axes)


def _reduce(kind: str, form: Form[T]) -> T:
    source = form.source()
    axes = {form.axis(each, source.dimensions) for each in form.integers(1, "axes")}
    value = form.reduce(kind, source, tuple(sorted(axes)))
    dropped = () if form.option("KeepDims") else axes
    return form.as_output(value, _without(value.dimensions, dropped))


def _arg_max(smallest: bool, form: Form[T]) -> T:
    source = form.source()
    axis = form.axis(form.integer(1, "axis"), source.dimensions)
    others = _without(tuple(range(len(source.dimensions))), [axis])
    value = form.apply(ArgMax(smallest), form.apply(Transpose((*others, axis)), source))
    return form.as_output(value, value.dimensions[:-1])


@dataclass(frozen=True)
class _Sums(Operation):
    """Cumulative sums along the last axis."""

    op: CumulativeSum

    def evaluate(self, *values: Floats) -> Any:
        return self.op.sums(values[0])

    def reach(self, sources: Sequence[Value]) -> Any:
        return None

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        return over_channels(builder, self.op, sources[0], result)


def _cumulative_sum(form: Form[T]) -> T:
    source = form.source()
    axis = form.axis(form.integer(1, "axis"), source.dimensions)
    order = list(range(len(source.dimensions)))
    order[axis], order[-1] = order[-1], order[axis]
    swap = Transpose(tuple(order))
    sums = _Sums(CumulativeSum(bool(form.option("Exclusive")), bool(form.option("Reverse"))))
    return form.apply(swap, form.apply(sums, form.apply(swap, source)))


def _reduction(kind: str) -> Operator:
    return Operator(partial(_reduce, kind), "a pool", "Over any axes")


def _search(smallest: bool) -> Operator:
    notes = "Any axis; as an output"
    return Operator(partial(_arg_max, smallest), "a search", notes, EDGE_DTYPES, INDEX_DTYPES)


OPERATORS = {
    "MEAN": _reduction("mean"),
    "SUM": _reduction("sum"),
    "REDUCE_MAX": _reduction("max"),
    "REDUCE_MIN": _reduction("min"),
    "ARG_MAX": _search(smallest=False),
    "ARG_MIN": _search(smallest=True),
    "CUMSUM": Operator(
        _cumulative_sum,
        "a cumulative sum",
        "Any axis; the real sums, rounded",
        is_rounded=True,
        example=_Sums(CumulativeSum()),
    ),
    "SOFTMAX": Operator(lambda form: form.softmax(form.source(), form.option("Beta")), "a softmax"),
    "LOG_SOFTMAX": Operator(
        lambda form: form.log_softmax(form.source()),
        "a softmax",
        "Up to 2,048 classes",
        is_rounded=True,
    ),
    "L2_NORMALIZATION": Operator(
        lambda form: form.unit_length(form.source()), "a normalisation", "Up to 8,192 channels"
    ),
}
