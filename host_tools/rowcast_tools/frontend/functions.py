"""Functions of real values, as the model formats define them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

erf = np.vectorize(math.erf, otypes=[np.float64])


def squared_difference(first: Any, second: Any) -> Any:
    return np.square(first - second)


BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "squared_difference": squared_difference,
}
# Some values that these can give are so large that a range for them all would hide the usual ones.
STEEP = ("div", "exp", "log", "reciprocal", "rsqrt")


def rsqrt(x: Any) -> Any:
    return 1 / np.sqrt(x)


def logistic(x: Any) -> Any:
    return np.exp(-np.logaddexp(0, -x))


def swish(x: Any, alpha: float = 1.0) -> Any:
    return x * logistic(alpha * x)


def hard_sigmoid(x: Any, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return np.clip(alpha * x + beta, 0, 1)


def hard_swish(x: Any) -> Any:
    return x * hard_sigmoid(x, 1 / 6)


def leaky_relu(x: Any, alpha: Any = 0.01) -> Any:
    return np.where(x < 0, alpha * x, x)


def elu(x: Any, alpha: float = 1.0) -> Any:
    return np.where(x < 0, alpha * np.expm1(np.minimum(x, 0)), x)


def celu(x: Any, alpha: float = 1.0) -> Any:
    return alpha * elu(x / alpha)


def selu(x: Any, alpha: float = 1.6732632, gamma: float = 1.050701) -> Any:
    return gamma * elu(x, alpha)


def gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + erf(x / math.sqrt(2))) / 2


def softplus(x: Any) -> Any:
    return np.logaddexp(x, 0)


def softsign(x: Any) -> Any:
    return x / (1 + np.abs(x))


def mish(x: Any) -> Any:
    return x * np.tanh(softplus(x))
