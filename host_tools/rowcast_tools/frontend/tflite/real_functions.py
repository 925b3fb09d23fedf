"""What the per-value operators compute on real numbers. Truth is 1, and falsehood 0."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import functions
from .operands import ACTIVATION_RANGES, Operands

UNARY: dict[str, Callable[..., Any]] = {
    **{
        kind: partial(np.clip, a_min=low, a_max=high)
        for kind, (low, high) in ACTIVATION_RANGES.items()
    },
    "ABS": np.abs,
    "CEIL": np.ceil,
    "COS": np.cos,
    "ELU": functions.elu,
    "EXP": np.exp,
    "FLOOR": np.floor,
    "GELU": functions.gelu,
    "HARD_SWISH": functions.hard_swish,
    "LEAKY_RELU": functions.leaky_relu,
    "LOG": np.log,
    "LOGICAL_NOT": np.logical_not,
    "LOGISTIC": functions.logistic,
    "NEG": np.negative,
    "ROUND": np.rint,
    "RSQRT": functions.rsqrt,
    "SIGN": np.sign,
    "SIN": np.sin,
    "SQRT": np.sqrt,
    "SQUARE": np.square,
    "TANH": np.tanh,
}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "NOT_EQUAL": np.not_equal,
}
BINARY: dict[str, Callable[..., Any]] = {
    **{kind.upper(): function for kind, function in functions.BINARY.items()},
    **COMPARISONS,
    "FLOOR_DIV": np.floor_divide,
    "FLOOR_MOD": np.mod,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_OR": np.logical_or,
    "POW": np.power,
}
SELECTS = ("SELECT", "SELECT_V2")
PER_VALUE: dict[str, Callable[..., Any]] = {**UNARY, **BINARY, **dict.fromkeys(SELECTS, np.where)}


def function_of(operands: Operands) -> Callable[..., Any]:
    """What an operator of `PER_VALUE` computes under its options."""
    kind = operands.kind
    if kind == "GELU":
        form = "tanh" if operands.option("Approximate") else "none"
        return partial(functions.gelu, approximate=form)
    if kind == "LEAKY_RELU":
        return partial(functions.leaky_relu, alpha=operands.option("Alpha"))
    return PER_VALUE[kind]
