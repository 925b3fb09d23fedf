"""Translates the ONNX ops that quantise, dequantise or compute on integers.

An op such as QLinearConv is read as what it means: it dequantises its inputs, runs the float op,
and quantises the result.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from ...ir.tensors import STORED_OFFSET
from ..floats.arithmetic import Affine
from ..floats.steps import Identity, Input
from ..int8.builder import Quantization
from ..problems import Problem
from . import arithmetic, shapes, windows
from .operands import Call, Constant, Operand
from .tables import gather_elements
from .views import View, channels_last

_STANDARD = "Quantise the model to 8 bits, or pass the float model with --calibrate."
_FLOAT_OPS = {**arithmetic.TRANSLATORS, **shapes.TRANSLATORS, **windows.TRANSLATORS}


def _parameters(call: Call, dtype: str | None = None) -> tuple[Any, Any, str]:
    """The scales and zero points, shaped to broadcast over input 0, and the integers' type."""
    if call.attributes.get("block_size"):
        raise Problem("The quantisation field block_size is not supported", _STANDARD)
    axis, stated = call.attributes.get("axis", 1), call.attributes.get("output_dtype")
    scales, zeros = call.constant(1).values, np.zeros((), np.uint8)
    if call.optional(2) is not None:
        zeros = call.constant(2).values
    elif stated:
        zeros = zeros.astype(helper.tensor_dtype_to_np_dtype(stated))
    dtype = dtype or zeros.dtype.name
    is_constant = isinstance(call.operand(0), Constant)
    if dtype not in ("int8", "uint8", *["int32"] * is_constant):
        cause = (
            "This is a 16-bit model" if "int16" in dtype else f"A tensor is quantised to {dtype}"
        )
        raise Problem(cause, _STANDARD)
    shape: tuple[int, ...] = ()
    if scales.size > 1:
        if not is_constant:
            raise Problem("An activation lacks a single scale and zero point", _STANDARD)
        rank = len(call.operand(0).shape)
        shape = (-1,) + (1,) * (rank - 1 - (range(rank)[axis] if rank > 1 else 0))
    zeros = np.broadcast_to(zeros.ravel(), scales.size)
    return scales.astype(np.float64).reshape(shape), zeros.astype(np.int64).reshape(shape), dtype


def _quantization(scale: Any, zero_point: Any, dtype: str) -> Quantization:
    if not 0 < scale < math.inf:
        raise Problem(f"An activation has a scale of {scale}", _STANDARD)
    return Quantization(float(scale), int(zero_point) - STORED_OFFSET * (dtype == "uint8"))


def _quantize(call: Call) -> View | Constant:
    source = call.operand(0)
    scales, zeros, dtype = _parameters(call)
    if isinstance(source, Constant):
        steps = np.rint(source.values.astype(np.float32) / scales.astype(np.float32))
        limits = np.iinfo(dtype)
        return Constant(np.clip(steps + zeros, limits.min, limits.max).astype(dtype))
    quantization = _quantization(scales, zeros, dtype)
    if source.step.quantization != quantization:
        source = call.each(Identity(), source, quantization=quantization)
    return replace(source, dtype=dtype)


def _dequantize(call: Call) -> View | Constant:
    source = call.operand(0)
    if isinstance(source, Constant):
        scales, zeros, dtype = _parameters(call, source.values.dtype.name)
        is_shared = scales.size == 1 and scales > 0 and dtype != "int32"
        shared = _quantization(scales, zeros, dtype) if is_shared else None
        reals = np.asarray((source.values - zeros) * scales)
        return Constant(reals, np.broadcast_to(scales, source.shape), shared)
    wanted, root = _quantization(*_parameters(call, source.dtype)), source.quantized
    assert root.quantization is not None
    scale, zero_point = root.quantization
    if isinstance(root.operation, Input) and not root.operation.is_scaled:
        # An integer input gets its meaning from the node that dequantises it.
        root.quantization, root.operation = wanted, replace(root.operation, is_scaled=True)
    elif wanted != root.quantization:
        offset = (zero_point - wanted.zero_point) * wanted.scale
        rescaling = Affine(np.array(wanted.scale / scale), np.array(offset))
        source = call.each(rescaling, source, quantization=wanted)
    return replace(source, dtype="float32")


def _cast(call: Call) -> View | Constant:
    view = call.view()
    dtype = helper.tensor_dtype_to_np_dtype(call.attributes.get("to", TensorProto.FLOAT))
    if view.dtype in ("int8", "uint8") and (dtype.kind == "f" or dtype.name in ("int32", "int64")):
        real = _dequantize(replace(call, inputs=[view, Constant(np.ones(()))], attributes={}))
        assert isinstance(real, View)
        return real if dtype.kind == "f" else replace(real, dtype=dtype.name)
    if view.dtype == dtype.name or (dtype.kind == "f" and view.dtype == "float32"):
        return view
    if view.dtype == "bool" and dtype.kind == "f":
        return replace(view, dtype="float32")
    if view.dtype in ("int32", "int64") and dtype.name in ("int32", "int64", "float32"):
        return replace(view, dtype=dtype.name)
    raise Problem(f"Cast turns {view.dtype} values into {dtype}", "Keep activations as floats.")


def _real(call: Call, place: int, axis: int = 0) -> Operand:
    """Dequantises an input by the two inputs that follow it."""
    inputs = [call.optional(place + offset) for offset in range(3)]
    return _dequantize(replace(call, inputs=inputs, attributes={"axis": axis}))


def _as_float(call: Call, kind: str, inputs: list[Any], result: int) -> View | Constant:
    """Runs the float op. Input `result` is the output's scale, and the next is its zero point."""
    order = channels_last(len(inputs[0].shape)) if call.attributes.get("channels_last") else None
    if order:
        inputs[0] = inputs[0].moved(inputs[0].places.transpose(np.argsort(order)))
    opset = call.attributes.get("opset", call.opset)
    real = _FLOAT_OPS[kind](replace(call, kind=kind, opset=opset, inputs=inputs))
    if order:
        real = real.moved(real.places.transpose(order))
    if call.optional(result) is None:
        return real  # type: ignore[no-any-return]
    dtype = next(each.dtype for each in call.inputs if isinstance(each, View))
    zero_point = call.optional(result + 1) or Constant(np.zeros((), dtype))
    return _quantize(replace(call, inputs=[real, call.inputs[result], zero_point], attributes={}))


def _bias(call: Call, place: int) -> Constant | None:
    if call.optional(place) is None:
        return None
    scales = call.constant(1).values.astype(np.float64) * call.constant(4).values
    return Constant(call.constant(place).values * scales)


def _conv(call: Call) -> View | Constant:
    return _as_float(call, "Conv", [_real(call, 0), _real(call, 3), _bias(call, 8)], 6)


def _gemm(call: Call) -> View | Constant:
    weights = _real(call, 3, axis=0 if call.attributes.get("transB") else 1)
    bias = _bias(call, 6)
    scaled = bias and Constant(bias.values * call.attributes.get("alpha", 1))
    return _as_float(call, "Gemm", [_real(call, 0), weights, scaled], 7)


def _unary(kind: str, call: Call) -> View | Constant:
    return _as_float(call, kind, [_real(call, 0)], 3)


def _binary(kind: str, call: Call) -> View | Constant:
    return _as_float(call, kind, [_real(call, 0), _real(call, 3, axis=-1)], 6)


def _concat(call: Call) -> View | Constant:
    inputs = [_real(call, place) for place in range(2, len(call.inputs), 3)]
    return _as_float(call, "Concat", inputs, 0)


_UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "ReduceMean", "Sigmoid", "Softmax")
TRANSLATORS: dict[str, Callable[[Call], Any]] = {
    **{f"QLinear{kind}": partial(_unary, kind) for kind in _UNARY},
    **{f"QLinear{kind}": partial(_binary, kind) for kind in ("Add", "MatMul", "Mul")},
    "Cast": _cast,
    "DequantizeLinear": _dequantize,
    "GatherElements": gather_elements,
    "QGemm": _gemm,
    "QLinearConcat": _concat,
    "QLinearConv": _conv,
    "QuantizeLinear": _quantize,
}
