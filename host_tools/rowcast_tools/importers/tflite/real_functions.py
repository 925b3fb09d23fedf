"""What the per-value operators compute on real numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .operands import ACTIVATION_RANGES


def _clipping(low: float, high: float) -> Callable[..., Any]:
    return lambda x: np.clip(x, low, high)


UNARY: dict[str, Callable[..., Any]] = {
    **{kind: _clipping(*limits) for kind, limits in ACTIVATION_RANGES.items()},
    "ABS": np.abs,
    "CEIL": np.ceil,
    "COS": np.cos,
    "ELU": lambda x: np.where(x < 0, np.exp(x) - 1, x),
    "EXP": np.exp,
    "FLOOR": np.floor,
    "GELU": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "LOG": np.log,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "NEG": np.negative,
    "ROUND": np.rint,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SIN": np.sin,
    "SQRT": np.sqrt,
    "SQUARE": np.square,
    "TANH": np.tanh,
}
BINARY: dict[str, Callable[..., Any]] = {
    "ADD": np.add,
    "DIV": np.divide,
    "FLOOR_DIV": np.floor_divide,
    "FLOOR_MOD": np.mod,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "MUL": np.multiply,
    "POW": np.power,
    "SQUARED_DIFFERENCE": lambda first, second: np.square(first - second),
    "SUB": np.subtract,
}
