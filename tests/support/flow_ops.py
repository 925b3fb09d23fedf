"""More operators for a `Flow`. Keyword arguments that are not named go to `Flow.then`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tflite
from numpy.typing import ArrayLike

from model_making.flow import Floats, Flow, activation_tensor
from model_making.tflite_writer import TensorSpec
from rowcast_tools.frontend.tflite.real_functions import BINARY, COMPARISONS, UNARY

_FIXED_RESULTS = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}
_OPTIONS = {"ADD": "AddOptions", "SUB": "SubOptions", "MUL": "MulOptions", "DIV": "DivOptions"}


def constant(flow: Flow, values: ArrayLike, **result: Any) -> Flow:
    """A constant, by default of `flow`'s dtype."""
    reals, dtype = np.asarray(values, np.float64), result.get("dtype", flow.tensor.dtype)
    tensor = activation_tensor(flow.writer, reals[None], dtype, result.get("quantization"))
    stored = reals
    if dtype not in ("float32", "bool"):
        limits = np.iinfo(dtype)
        steps = np.rint(reals / np.asarray(tensor.scale)) + np.asarray(tensor.zero_point)
        stored = steps.clip(limits.min, limits.max)
    tensor.data = stored.astype(dtype).tobytes()
    return Flow(flow.writer, tensor, np.broadcast_to(reals, (len(flow.samples), *reals.shape)))


def unary(flow: Flow, kind: str, **result: Any) -> Flow:
    fixed = flow.quantization if kind == "RELU6" else _FIXED_RESULTS.get(kind)
    return flow.then(kind, UNARY[kind](flow.samples), **{"quantization": fixed, **result})


def leaky_relu(flow: Flow, slope: float, **result: Any) -> Flow:
    samples = np.where(flow.samples < 0, flow.samples * slope, flow.samples)
    return flow.then("LEAKY_RELU", samples, (), "LeakyReluOptions", {"Alpha": slope}, **result)


def binary(kind: str, first: Flow, second: Flow, **result: Any) -> Flow:
    rank = max(len(first.shape), len(second.shape))
    left, right = (
        each.samples.reshape(-1, *(1,) * (rank - len(each.shape)), *each.shape)
        for each in (first, second)
    )
    if kind in ("MAXIMUM", "MINIMUM"):
        result = {"quantization": first.quantization, **result}
    leaked = np.where(left < 0, left * right, left)
    samples = leaked if kind == "PRELU" else BINARY[kind](left, right)
    if kind in COMPARISONS:
        result = {"dtype": "bool"}
    return first.then(kind, samples, [second.tensor], _OPTIONS.get(kind, ""), **result)


def select(mask: Flow, chosen: Flow, other: Flow) -> Flow:
    """`other` may be a single number."""
    samples = np.where(mask.samples.T, chosen.samples.T, other.samples.T).T
    operands = [chosen.tensor, other.tensor]
    return mask.then("SELECT_V2", samples, operands, dtype="int8", quantization=chosen.quantization)


def unit_length(flow: Flow) -> Flow:
    samples = flow.samples / np.linalg.norm(flow.samples, axis=-1, keepdims=True)
    return flow.then("L2_NORMALIZATION", samples, (), "L2NormOptions", quantization=(1 / 128, 0))


def moved(
    flow: Flow,
    kind: str,
    move: Callable[[Floats], Floats],
    operands: Sequence[ArrayLike | TensorSpec] = (),
    table: str = "",
    options: Mapping[str, float] | None = None,
) -> Flow:
    """An operator that does to each sample what `move` does, and keeps the quantisation."""
    tensors = [each if isinstance(each, TensorSpec) else flow.integers(each) for each in operands]
    same = None if flow.tensor.dtype == "float32" else flow.quantization
    samples = np.stack([move(sample) for sample in flow.samples])
    return flow.then(kind, samples, tensors, table, options, quantization=same)


def transpose(flow: Flow, *order: int) -> Flow:
    return moved(flow, "TRANSPOSE", lambda sample: sample.transpose(order), [order])


def sliced(flow: Flow, begins: Sequence[int], sizes: Sequence[int]) -> Flow:
    box = [slice(at, None if n < 0 else at + n) for at, n in zip(begins, sizes, strict=True)]
    return moved(flow, "SLICE", lambda sample: sample[*box], [begins, sizes])


def strided_slice(flow: Flow, *index: Any) -> Flow:
    """`index` is as numpy takes it."""
    spans = [
        slice(at, at + 1) if isinstance(at, int) else at if isinstance(at, slice) else slice(0, 0)
        for at in index
    ]
    masks = {
        "Begin": [span.start is None for span in spans],
        "End": [span.stop is None for span in spans],
        "ShrinkAxis": [isinstance(at, int) for at in index],
        "NewAxis": [at is None for at in index],
        "Ellipsis": [at is ... for at in index],
    }
    options = {
        f"{name}Mask": sum(b << i for i, b in enumerate(bits)) for name, bits in masks.items()
    }
    operands = np.array([(span.start or 0, span.stop or 0, span.step or 1) for span in spans]).T
    table = "StridedSliceOptions"
    return moved(flow, "STRIDED_SLICE", lambda each: each[index], list(operands), table, options)


def split(flow: Flow, axis: int, parts: int | Sequence[int]) -> list[Flow]:
    """Into that many equal parts, or into those sizes, of which one may be -1."""
    if isinstance(parts, int):
        sizes = [flow.shape[axis] // parts] * parts
        kind, operands = "SPLIT", [flow.integers(axis), flow.tensor]
    else:
        sizes = [flow.shape[axis] - sum(parts) - 1 if size < 0 else size for size in parts]
        kind, operands = "SPLIT_V", [flow.tensor, flow.integers(parts), flow.integers(axis)]
    pieces = np.split(flow.samples, np.cumsum(sizes)[:-1], axis % len(flow.shape) + 1)
    table = "SplitOptions" if kind == "SPLIT" else "SplitVOptions"
    return _several(flow, kind, pieces, operands, table, {"NumSplits": len(sizes)})


def unpack(flow: Flow, axis: int) -> list[Flow]:
    pieces = list(np.moveaxis(flow.samples, axis + 1, 0))
    options = {"Num": len(pieces), "Axis": axis}
    return _several(flow, "UNPACK", pieces, [flow.tensor], "UnpackOptions", options)


def _several(
    flow: Flow,
    kind: str,
    pieces: Sequence[Floats],
    operands: Sequence[TensorSpec],
    table: str,
    options: Mapping[str, float],
) -> list[Flow]:
    parts = [
        flow.then(kind, each, (), table, options, quantization=flow.quantization) for each in pieces
    ]
    flow.writer.operators[-len(parts) :] = [
        replace(
            flow.writer.operators[-1],
            inputs=[each.index for each in operands],
            outputs=[part.tensor.index for part in parts],
        )
    ]
    return parts


def concatenate(flows: Sequence[Flow], axis: int, pack: bool = False, **result: Any) -> Flow:
    """`pack` joins them along a new axis."""
    first, others = flows[0], [each.tensor for each in flows[1:]]
    join = np.stack if pack else np.concatenate
    samples = join([each.samples for each in flows], axis + (axis >= 0))
    kind, table = ("PACK", "PackOptions") if pack else ("CONCATENATION", "ConcatenationOptions")
    options = {"Axis": axis, **({"ValuesCount": len(flows)} if pack else {})}
    result = {"quantization": first.quantization, **result}
    return first.then(kind, samples, others, table, options, **result)


def pad(flow: Flow, amounts: Sequence[tuple[int, int]], value: float | None = None) -> Flow:
    """Before and after every axis. With a `value`, it is PADV2."""
    fill = [] if value is None else [constant(flow, value, quantization=flow.quantization).tensor]
    return moved(
        flow,
        "PADV2" if fill else "PAD",
        lambda sample: np.pad(sample, amounts, constant_values=value or 0),
        [amounts, *fill],
    )


def mirror_pad(flow: Flow, amounts: Sequence[tuple[int, int]], symmetric: bool = False) -> Flow:
    return moved(
        flow,
        "MIRROR_PAD",
        lambda sample: np.pad(sample, amounts, "symmetric" if symmetric else "reflect"),
        [amounts],
        "MirrorPadOptions",
        {"Mode": symmetric},
    )


def gather(flow: Flow, indices: ArrayLike, axis: int) -> Flow:
    picks, options = np.array(indices), {"Axis": axis}
    return moved(flow, "GATHER", lambda x: x.take(picks, axis), [picks], "GatherOptions", options)


def shuffle_blocks(flow: Flow, kind: str, block: int) -> Flow:
    """DEPTH_TO_SPACE or SPACE_TO_DEPTH. Only the samples' range matters, not their order."""
    _, height, width, _ = flow.shape
    grows = kind == "DEPTH_TO_SPACE"
    sides = (side * block if grows else side // block for side in (height, width))
    shape, table = (1, *sides, -1), kind.title().replace("_", "") + "Options"
    return moved(flow, kind, lambda sample: sample.reshape(shape), (), table, {"BlockSize": block})


def resize(flow: Flow, kind: str, height: int, width: int, **options: bool) -> Flow:
    """`kind` is BILINEAR or NEAREST_NEIGHBOR. The options are AlignCorners and HalfPixelCenters."""
    rows = np.arange(height) * flow.shape[1] // height
    columns = np.arange(width) * flow.shape[2] // width
    table = f"Resize{kind.title().replace('_', '')}Options"
    return moved(
        flow,
        f"RESIZE_{kind}",
        lambda x: x[:, rows][:, :, columns],
        [[height, width]],
        table,
        options,
    )


def transposed_conv(
    flow: Flow,
    weights: Floats,
    bias: Floats | None = None,
    *,
    stride: tuple[int, int] = (2, 2),
    padding: str = "SAME",
    weight_scale: ArrayLike | None = None,
    **result: Any,
) -> Flow:
    real, offsets, operands = flow.filters(weights, bias, weight_scale)
    spread = [size * step for size, step in zip(flow.shape[1:3], stride, strict=True)]
    extra = [max(0, taps - step) for taps, step in zip(real.shape[1:3], stride, strict=True)]
    sums = np.zeros((len(flow.samples), 1, *np.add(spread, real.shape[1:3]), len(real)))
    for y, x in np.ndindex(real.shape[1:3]):
        under = sums[:, :, y : y + spread[0] : stride[0], x : x + spread[1] : stride[1]]
        under += flow.samples @ real[:, y, x].T
    top, left = (each // 2 * (padding == "SAME") for each in extra)
    height, width = spread if padding == "SAME" else np.add(spread, extra).tolist()
    samples = sums[:, :, top : top + height, left : left + width] + offsets
    options = {
        "Padding": getattr(tflite.Padding, padding),
        "StrideH": stride[0],
        "StrideW": stride[1],
    }
    made = flow.then("TRANSPOSE_CONV", samples, operands, "TransposeConvOptions", options, **result)
    source, filters, *rest = flow.writer.operators[-1].inputs
    flow.writer.operators[-1].inputs = [flow.integers(made.shape).index, filters, source, *rest]
    return made


def reduce_max(flow: Flow, *axes: int, keep_dims: bool = False, kind: str = "MAX") -> Flow:
    """`kind` may also be MIN."""
    return moved(
        flow,
        f"REDUCE_{kind}",
        lambda sample: getattr(sample, kind.lower())(axes, keepdims=keep_dims),
        [axes],
        "ReducerOptions",
        {"KeepDims": keep_dims},
    )


def arg_max(flow: Flow, axis: int, kind: str = "ARG_MAX", dtype: str = "int32") -> Flow:
    samples = flow.samples.argmax(axis + (axis >= 0)).astype(np.float64)
    table, options = kind.title().replace("_", "") + "Options", {}
    options["OutputType"] = getattr(tflite.TensorType, dtype.upper())
    return flow.then(kind, samples, [flow.integers(axis)], table, options, dtype=dtype)


def total(flow: Flow, *axes: int) -> Flow:
    samples = flow.samples.sum(tuple(axis + 1 for axis in axes))
    return flow.then("SUM", samples, [flow.integers(axes)], "ReducerOptions")


def log_softmax(flow: Flow) -> Flow:
    samples = flow.samples - np.logaddexp.reduce(flow.samples, axis=-1, keepdims=True)
    return flow.then("LOG_SOFTMAX", samples, (), "LogSoftmaxOptions", quantization=(1 / 16, 127))


def with_uint8_weights(flow: Flow, zero_point: int) -> Flow:
    """Rewrites a model's per-tensor weights as old exporters did: from 0 to 255, off centre."""
    for tensor in flow.writer.tensors:
        if tensor.data and tensor.dtype == "int8":
            stored = np.frombuffer(tensor.data, np.int8).astype(np.int16) + zero_point
            stored[[0, -1]] = 0, 255
            tensor.data = stored.clip(0, 255).astype(np.uint8).tobytes()
            tensor.dtype, tensor.zero_point, tensor.axis = "uint8", zero_point, 0
    return flow
