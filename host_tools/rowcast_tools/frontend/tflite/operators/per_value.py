"""Reads the operators that work value by value."""

from functools import partial, reduce

from ...floats.arithmetic import Binary
from ...int8 import activations
from ..form import Form, Int8Layer, Operator, T
from ..operands import ACTIVATION_RANGES
from ..real_functions import COMPARISONS, PER_VALUE, SELECTS, function_of
from ..tensors import EDGE_DTYPES, QUANTIZED_DTYPES


def _function(form: Form[T], exact: Int8Layer | None = None) -> T:
    return form.per_value(function_of(form), exact)


def _leaky_relu(form: Form[T]) -> T:
    return _function(form, partial(activations.leaky_relu, slope=form.option("Alpha")))


def _clip(form: Form[T]) -> T:
    return form.clip(form.source(), *ACTIVATION_RANGES[form.kind])


def _compare(form: Form[T]) -> T:
    return form.compare(function_of(form))


def _select(form: Form[T]) -> T:
    return form.select(form.tensor(0), form.tensor(1), form.tensor(2))


def _binary(form: Form[T]) -> T:
    return form.binary(form.kind.lower(), form.tensor(0), form.tensor(1))


def _add_all(form: Form[T]) -> T:
    return reduce(partial(form.apply, Binary("add")), form.sources())


def _exact(layer: Int8Layer) -> Operator:
    return Operator(partial(_function, exact=layer), _TABLE)


_TABLE = "a table"
_BOOL = ("bool",)
_OF_ONE_TENSOR = "On functions of one tensor, and single numbers"
_ROUNDED = Operator(_function, _TABLE, "The real function, rounded", is_rounded=True)
_COMPARISON = Operator(_compare, _TABLE, _OF_ONE_TENSOR, results=_BOOL)
_SELECT = Operator(
    _select, "a table, or arithmetic", f"{_OF_ONE_TENSOR}; or with a constant mask", _BOOL
)
_ARITHMETIC = Operator(
    _binary, "arithmetic, or a table", "Either operand may be a constant, and either may broadcast"
)

OPERATORS = {
    # Every real function works in floats. The entries below add what works in int8 too.
    **dict.fromkeys(PER_VALUE, Operator(_function)),
    "ADD_N": Operator(_add_all),
    **dict.fromkeys(("COS", "ELU", "EXP", "GELU", "LOG", "NEG", "SIN", "SQRT", "SQUARE"), _ROUNDED),
    "POW": _ROUNDED._replace(notes="With one constant; the real function, rounded"),
    **dict.fromkeys(ACTIVATION_RANGES, Operator(_clip, _TABLE)),
    "ABS": _exact(activations.absolute),
    "HARD_SWISH": _exact(activations.hard_swish),
    "LEAKY_RELU": Operator(_leaky_relu, _TABLE),
    "LOGISTIC": _exact(activations.logistic),
    "RSQRT": _exact(activations.inverse_root),
    "TANH": _exact(activations.tanh),
    **dict.fromkeys(("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM"), _ARITHMETIC),
    "DIV": _ARITHMETIC._replace(is_rounded=True),
    "PRELU": _ARITHMETIC._replace(notes="Slopes of any shape that broadcasts"),
    **dict.fromkeys(COMPARISONS, _COMPARISON),
    **dict.fromkeys(
        ("LOGICAL_AND", "LOGICAL_NOT", "LOGICAL_OR"), _COMPARISON._replace(dtypes=_BOOL)
    ),
    **dict.fromkeys(SELECTS, _SELECT),
    "CAST": Operator(
        lambda form: form.cast(form.tensor(0)),
        "nothing",
        "From bytes to floats",
        dtypes=(*QUANTIZED_DTYPES, "bool"),
        results=("float32",),
    ),
    "QUANTIZE": Operator(
        lambda form: form.quantize(form.source()),
        "a table, or nothing",
        "At the edges or inside",
        dtypes=EDGE_DTYPES,
        results=EDGE_DTYPES,
    ),
    "DEQUANTIZE": Operator(
        lambda form: form.dequantize(form.source()),
        "nothing",
        "The board gives real values on request",
        results=EDGE_DTYPES,
    ),
}
