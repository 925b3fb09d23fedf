"""Activation functions as tables, equal to TFLite Micro's fixed-point kernels at every value."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ...ir.ops.elementwise import EVERY_VALUE
from ...ir.ops.fixed_point import ONE, exp_of_negative, inverse_root_of, reciprocal
from ...ir.scaling import Clamp, Scaling, rounded_shift
from ...ir.tensors import Int64Array
from .. import functions
from .builder import GraphBuilder, Quantization, Value
from .layers import PROBABILITIES, UNIT_RANGE, Result, check_factor
from .tables import look_up

RealFunction = Callable[[NDArray[np.floating]], NDArray[np.floating]]

_FRACTION_BITS = 27  # of the argument of a logistic or tanh
_ROOT_BITS = 20
_INT16 = (-(1 << 15), (1 << 15) - 1)


def real_function(
    builder: GraphBuilder, source: Value, function: RealFunction, result: Result
) -> Value:
    """Tabulates any function of one real value, to the nearest step. NaN becomes zero."""
    with np.errstate(all="ignore"):
        reals = np.nan_to_num(function(_centred(source) * source.quantization.scale))
        levels = result.quantization.quantize(reals)
    return _steps(builder, source, levels.astype(np.int64) - result.quantization.zero_point, result)


def clamp_to(low: float, high: float, quantization: Quantization) -> Clamp:
    """The range of int8 values that stands for the real values from `low` to `high`."""
    return Clamp(*quantization.quantize(np.array([low, high], float)).tolist())


def clip(builder: GraphBuilder, source: Value, low: float, high: float, result: Result) -> Value:
    """Limits the values to a range, as ReLU and ReLU6 do."""
    limits = clamp_to(low, high, result.quantization)
    levels = _ratio(source, result).apply(_centred(source)) + result.quantization.zero_point
    steps = levels.clip(*limits) - result.quantization.zero_point
    return _steps(builder, source, steps, result)


def absolute(builder: GraphBuilder, source: Value, result: Result) -> Value:
    return _steps(builder, source, _ratio(source, result).apply(abs(_centred(source))), result)


def inverse_root(builder: GraphBuilder, source: Value, result: Result) -> Value:
    """1 / sqrt(x). An input of zero or less gives the largest value."""
    centred, (scale, _) = _centred(source), source.quantization
    multiplier, exponent = inverse_root_of(centred.clip(1))
    roots = Scaling(multiplier, exponent + _ROOT_BITS).apply(1)
    factor = _float32_ratio(1.0, 1.0, np.sqrt(np.float32(scale)) * result.quantization.scale, 4096)
    steps = Scaling(factor.multiplier, factor.exponent - _ROOT_BITS).apply(roots)
    return _steps(builder, source, np.where(centred > 0, steps, 255), result)


def leaky_relu(builder: GraphBuilder, source: Value, result: Result, slope: float) -> Value:
    centred = _centred(source)
    leaked = _ratio(source, result, abs(slope)).apply(centred) * (-1 if slope < 0 else 1)
    steps = np.where(centred < 0, leaked, _ratio(source, result).apply(centred))
    return _steps(builder, source, steps, result)


def logistic(builder: GraphBuilder, source: Value, result: Result) -> Value:
    if result.quantization != PROBABILITIES:
        return real_function(builder, source, functions.logistic, result)
    argument, saturated = _argument(source)
    above = _inverse_of_one_plus(exp_of_negative(-abs(argument), _FRACTION_BITS))
    shares = np.select([argument > 0, argument < 0], [above, ONE - above], 1 << 30)
    steps = np.where(saturated, 256 * saturated, rounded_shift(shares, 23))
    return _steps(builder, source, steps, result)


def tanh(builder: GraphBuilder, source: Value, result: Result) -> Value:
    if result.quantization != UNIT_RANGE:
        return real_function(builder, source, np.tanh, result)
    argument, saturated = _argument(source)
    inverse = _inverse_of_one_plus(exp_of_negative(-abs(argument), _FRACTION_BITS - 1))
    steps = np.sign(argument) * rounded_shift(2 * inverse - (1 << 31), 24)
    return _steps(builder, source, np.where(saturated, 256 * saturated, steps), result)


def _argument(source: Value) -> tuple[Int64Array, Int64Array]:
    """Each input with 27 fraction bits, and the sign of each that is too large for that."""
    check_factor(source.quantization.scale)
    centred, scaling = _centred(source), Scaling.of(source.quantization.scale * 2**_FRACTION_BITS)
    radius = math.floor((15 << _FRACTION_BITS) / 2.0 ** int(scaling.exponent))
    saturated = np.select([centred <= -radius, centred >= radius], [-1, 1])
    return scaling.apply(centred * (saturated == 0)), saturated


def _inverse_of_one_plus(fraction: Int64Array) -> Int64Array:
    return reciprocal((fraction + ONE + 1) >> 1)


def hard_swish(builder: GraphBuilder, source: Value, result: Result) -> Value:
    """x * clip(x / 6 + 1 / 2, 0, 1), in 16-bit arithmetic."""
    check_factor(source.quantization.scale)
    fine, fine_scale = _centred(source) << 7, source.quantization.scale / 128
    multiplier, exponent = _multiplier_16(fine_scale, result.quantization.scale)
    if exponent > 0:
        return real_function(builder, source, functions.hard_swish, result)
    gate_multiplier, gate_exponent = _multiplier_16(fine_scale, 3 / 32768)
    gate = (fine << max(gate_exponent - 1, 0)).clip(*_INT16)
    gate = (gate * gate_multiplier + (1 << 14)) >> 15
    gate = (2 * gate).clip(*_INT16) if gate_exponent > 0 else rounded_shift(gate, -gate_exponent)
    product = ((gate + (1 << 15)) >> 1) * ((fine * multiplier + (1 << 14)) >> 15)
    truncated = np.sign(product) * (abs(product) >> 15)
    return _steps(builder, source, rounded_shift(truncated, -exponent), result)


def _multiplier_16(scale: float, result_scale: float) -> tuple[int, int]:
    multiplier, exponent = _float32_ratio(scale, 1.0, result_scale)
    return min((int(multiplier) + (1 << 15)) >> 16, _INT16[1]), int(exponent)


def _centred(source: Value) -> Int64Array:
    return EVERY_VALUE.astype(np.int64) - source.quantization.zero_point


def _ratio(source: Value, result: Result, gain: float = 1.0) -> Scaling:
    return _float32_ratio(source.quantization.scale, gain, result.quantization.scale)


def _float32_ratio(scale: float, gain: float, result_scale: float, most: int = 512) -> Scaling:
    with np.errstate(all="ignore"):
        ratio = np.float32(scale) * np.float32(gain) / np.float32(result_scale)
    check_factor(float(ratio))
    # From `most` up every value but zero saturates, and the products would outgrow 64 bits.
    return Scaling.of(min(ratio, np.float32(most)))


def _steps(builder: GraphBuilder, source: Value, steps: Int64Array, result: Result) -> Value:
    """Adds a table. `steps` holds each input's result, counted from the result's zero point."""
    table = result.clamp.apply(steps + result.quantization.zero_point)
    return look_up(builder, source, table, result.name, result.quantization)
