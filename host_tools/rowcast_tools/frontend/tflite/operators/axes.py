"""Reads the operators that work along whole axes."""

from collections.abc import Collection
from functools import partial

from ...floats.moves import Transpose
from ...floats.reductions import ArgMax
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
