"""What each TFLite operator is as steps of a network of real values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from .. import functions
from ..floats import moves
from ..floats.arithmetic import Binary, mapped, with_constant
from ..floats.formulas import log_softmax, smallest
from ..floats.reductions import ArgMax, Pool, Reduce, Softmax, UnitLength
from ..floats.steps import Identity, Operation, Sketch, Step
from ..floats.weighted import Conv, Dense, Reals, TransposedConv
from ..layouts import check_size, image_shape
from ..problems import Problem
from ..tflite.convolving import check_matrix, slides_of
from ..tflite.indexing import PICKS, REARRANGEMENTS, Picks, reshaped_dimensions, splits
from ..tflite.moving import bilinear_positions, nearest_positions
from ..tflite.operands import ACTIVATION_RANGES, Operands
from ..tflite.reader import FileTensor
from ..tflite.real_functions import PER_VALUE, SELECTS, function_of
from ..tflite.tensors import ON_INDICES, real_values, weight_scales

_RESHAPES = ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")


@dataclass(frozen=True)
class RealOperands(Operands):
    """Its activations are steps of a network."""

    sketch: Sketch
    step_of: Callable[[FileTensor], Step]

    @property
    def name(self) -> str:
        return "".join(each.name for each in self.operator.outputs[:1]) or self.default_name

    def step(self, place: int = 0) -> Step:
        if self.tensor(place).data:
            return self.add(moves.Literal(self.reals(place)), self.sketch.input)
        if self.tensor(place).dtype in ("int32", "int64") and self.operator.kind not in _RESHAPES:
            raise ON_INDICES
        return self.step_of(self.tensor(place))

    def reals(self, place: int) -> Reals:
        tensor = self.tensor(place)
        values = real_values(tensor, "float32", "float16", "int8", "uint8", "int32", "bool")
        scales = tensor.scales if tensor.dtype == "int32" and len(tensor.scales) else 1
        with np.errstate(invalid="ignore"):  # a NaN is refused where it is used
            return np.asarray(values, np.float64) * scales

    def add(self, operation: Operation, *sources: Step, **fields: Any) -> Step:
        return self.sketch.add(self.name, operation, *sources, **fields)


def _filters(operands: RealOperands, axis: int = 0, bias: int = 2) -> tuple[Reals, Reals, Any]:
    """`axis` holds the output channels in the file. Hybrid weights keep their integers."""
    weights, tensor = operands.reals(1).swapaxes(0, axis), operands.tensor(1)
    outputs, scales = len(weights), None
    if tensor.dtype == "int8":
        scales = np.broadcast_to(weight_scales(tensor, axis), outputs)
    offsets = (
        operands.reals(bias).reshape(outputs) if operands.optional(bias) else np.zeros(outputs)
    )
    return weights, offsets, scales


def _conv(axis: int, operands: RealOperands) -> Step:
    source, filters = operands.step(), _filters(operands, axis)
    slides = slides_of(
        operands, filters[0].shape[1:3], image_shape(source.dimensions), dilated=True
    )
    return operands.add(Conv(*filters, *slides), source)


def _transposed_conv(operands: RealOperands) -> Step:
    source, filters = operands.step(2), _filters(operands, bias=3)
    sizes = image_shape(tuple(operands.integers(0, "output shape")))[:2]
    slides = slides_of(operands, filters[0].shape[1:3], sizes, dilated=False)
    rows, columns = (
        slide._replace(after=(inputs - 1) * slide.stride + slide.taps - slide.before - size)
        for slide, inputs, size in zip(slides, source.dimensions[1:3], sizes, strict=True)
    )
    return operands.add(TransposedConv(*filters, rows, columns), source)


def _dense(operands: RealOperands) -> Step:
    if operands.option("WeightsFormat"):
        raise Problem("FULLY_CONNECTED has shuffled weights", "Export the default weights format.")
    source, filters = operands.step(), _filters(operands)
    if not operands.option("KeepNumDims"):
        source = _reshaped(operands, source, (-1, filters[0].shape[1]))
    return operands.add(Dense(*filters), source)


def _batch_matmul(operands: RealOperands) -> Step:
    source = operands.step()
    check_matrix(operands, source.dimensions)
    matrix = operands.reals(1).reshape(operands.tensor(1).dimensions[-2:])
    weights = matrix if operands.option("AdjY") else matrix.T
    if operands.option("AdjX"):
        *batches, rows, columns = range(len(source.dimensions))
        source = operands.add(moves.Transpose((*batches, columns, rows)), source)
    return operands.add(Dense(weights, np.zeros(len(weights)), None), source)


def _reshaped(operands: RealOperands, source: Step, dimensions: Sequence[int]) -> Step:
    return operands.sketch.move(moves.Reshape(tuple(dimensions)), source)


def _pool(kind: str, operands: RealOperands) -> Step:
    source = operands.step()
    taps = operands.positive("FilterHeight"), operands.positive("FilterWidth")
    slides = slides_of(operands, taps, image_shape(source.dimensions), dilated=False)
    return operands.add(Pool(kind, *slides).simplest(source.dimensions), source)


def _reduce(kind: str, operands: RealOperands) -> Step:
    source = operands.step()
    over = {operands.axis(each, source.dimensions) for each in operands.integers(1, "axes")}
    if kind == "min":
        step = smallest(operands.sketch, operands.name, source, tuple(sorted(over)))
    else:
        step = operands.add(Reduce(kind, tuple(sorted(over))), source)
    if operands.operator.kind == "SUM":
        count = np.prod(source.dimensions) / np.prod(step.dimensions)
        step = with_constant(operands.sketch, operands.name, "mul", step, np.array(count))
    kept = [size for axis, size in enumerate(step.dimensions) if axis not in over]
    return step if operands.option("KeepDims") else _reshaped(operands, step, kept)


def _arg_max(operands: RealOperands) -> Step:
    source = operands.step()
    axis = operands.axis(operands.integer(1, "axis"), source.dimensions)
    others = [each for each in range(len(source.dimensions)) if each != axis]
    step = operands.add(
        ArgMax(operands.operator.kind == "ARG_MIN"),
        operands.add(moves.Transpose((*others, axis)), source),
    )
    return _reshaped(operands, step, step.dimensions[:-1])


def _binary(kind: str, operands: RealOperands) -> Step:
    is_first = bool(operands.tensor(0).data)
    if kind != "prelu" and not is_first and not operands.tensor(1).data:
        return operands.add(Binary(kind), operands.step(0), operands.step(1))
    source, constant = operands.step(int(is_first)), operands.reals(int(not is_first))
    source = _reshaped(
        operands, source, (1,) * (constant.ndim - len(source.dimensions)) + source.dimensions
    )
    return with_constant(operands.sketch, operands.name, kind, source, constant, is_first)


def _sum(operands: RealOperands) -> Step:
    steps = map(operands.step, range(len(operands.operator.inputs)))
    return reduce(partial(operands.add, Binary("add")), steps)


def _function(operands: RealOperands) -> Step:
    function = function_of(operands)
    places = range(len(operands.operator.inputs))
    given = [operands.reals(at) if operands.tensor(at).data else operands.step(at) for at in places]
    return mapped(operands.sketch, operands.name, operands.operator.kind, function, given)


def _select(operands: RealOperands) -> Step:
    if not operands.tensor(0).data:
        return _function(operands)
    mask, combine = operands.reals(0), partial(with_constant, operands.sketch, operands.name)
    steps, fixed = [], np.zeros(())
    for place, shares in ((1, mask), (2, 1 - mask)):
        if operands.tensor(place).data:
            fixed = np.where(shares, operands.reals(place), 0)
        else:
            steps.append(combine("mul", operands.step(place), shares))
    return operands.add(Binary("add"), *steps) if steps[1:] else combine("add", steps[0], fixed)


def _cast(operands: RealOperands) -> Step:
    source = operands.tensor(0)
    if len(source.scales) or not operands.output.dtype.startswith("float"):
        raise Problem(
            f"CAST turns {source.dtype} values into {operands.output.dtype}",
            "Keep activations as floats.",
        )
    return operands.step()


def _clip(operands: RealOperands) -> Step:
    bounds = ACTIVATION_RANGES[operands.operator.kind]
    return operands.add(Identity(), operands.step(), bounds=bounds)


def _reshape(operands: RealOperands) -> Step:
    source = operands.step()
    return _reshaped(operands, source, reshaped_dimensions(operands, source.dimensions))


def _transpose(operands: RealOperands) -> Step:
    source = operands.step()
    order = (operands.axis(each, source.dimensions) for each in operands.integers(1, "order"))
    return operands.add(moves.Transpose(tuple(order)), source)


def _taken(operands: RealOperands, source: Step, picks: Picks) -> Step:
    sizes = enumerate(source.dimensions)
    indices = [picks.indices.get(axis, np.arange(size)).ravel() for axis, size in sizes]
    step = operands.add(moves.Take(indices), source)
    return step if picks.dimensions is None else _reshaped(operands, step, picks.dimensions)


def _pick(operands: RealOperands) -> Step:
    source = operands.step()
    return _taken(operands, source, PICKS[operands.operator.kind](operands, source.dimensions))


def _rearrange(operands: RealOperands) -> Step:
    source = operands.step()
    places = np.arange(np.prod(source.dimensions)).reshape(source.dimensions)
    moved = REARRANGEMENTS[operands.operator.kind](operands, places)
    return operands.add(moves.Rearrange.of(moved), source)


def _split(operands: RealOperands) -> list[Step]:
    source = operands.step(int(operands.operator.kind == "SPLIT"))
    return [_taken(operands, source, picks) for picks in splits(operands, source.dimensions)]


def _concatenate(operands: RealOperands) -> Step:
    """For CONCATENATION and PACK."""
    sources = [operands.step(place) for place in range(len(operands.operator.inputs))]
    axis = int(operands.option("Axis"))
    if operands.operator.kind == "PACK":
        raised = np.expand_dims(np.broadcast_to(0, sources[0].dimensions), axis).shape
        sources = [_reshaped(operands, each, raised) for each in sources]
    return operands.add(moves.Concatenate(operands.axis(axis, sources[0].dimensions)), *sources)


def _pad(operands: RealOperands) -> Step:
    source, value = operands.step(), operands.reals(2).item() if operands.optional(2) else 0
    amounts = operands.paddings(1, len(source.dimensions))
    return operands.add(moves.Pad(tuple(amounts), value), source)


def _resize(positions: Callable[..., Any], operands: RealOperands) -> Step:
    source, counts = operands.step(), operands.integers(1, "size", 2)
    check_size(tuple(counts))
    rows, columns = map(partial(positions, operands), source.dimensions[1:3], counts)
    return operands.add(moves.resizing(source.dimensions, rows, columns), source)


TRANSLATORS: dict[str, Callable[[RealOperands], Step | list[Step]]] = {
    **dict.fromkeys(PER_VALUE, _function),
    **{kind.upper(): partial(_binary, kind) for kind in (*functions.BINARY, "prelu")},
    **dict.fromkeys(ACTIVATION_RANGES, _clip),
    **dict.fromkeys(PICKS, _pick),
    **dict.fromkeys(REARRANGEMENTS, _rearrange),
    **dict.fromkeys(("CONCATENATION", "PACK"), _concatenate),
    **dict.fromkeys(("DEQUANTIZE", "QUANTIZE"), RealOperands.step),
    **dict.fromkeys(_RESHAPES, _reshape),
    **dict.fromkeys(("PAD", "PADV2"), _pad),
    **dict.fromkeys(("SPLIT", "SPLIT_V", "UNPACK"), _split),
    **dict.fromkeys(SELECTS, _select),
    "ADD_N": _sum,
    "ARG_MAX": _arg_max,
    "ARG_MIN": _arg_max,
    "BATCH_MATMUL": _batch_matmul,
    "CAST": _cast,
    "L2_NORMALIZATION": lambda each: each.add(UnitLength(), each.step()),
    "REDUCE_MIN": partial(_reduce, "min"),
    "AVERAGE_POOL_2D": partial(_pool, "mean"),
    "CONV_2D": partial(_conv, 0),
    "DEPTHWISE_CONV_2D": partial(_conv, 3),
    "FULLY_CONNECTED": _dense,
    "LOG_SOFTMAX": lambda each: log_softmax(each.sketch, each.name, each.step()),
    "MAX_POOL_2D": partial(_pool, "max"),
    "MEAN": partial(_reduce, "mean"),
    "REDUCE_MAX": partial(_reduce, "max"),
    "RESIZE_BILINEAR": partial(_resize, bilinear_positions),
    "RESIZE_NEAREST_NEIGHBOR": partial(_resize, nearest_positions),
    "SOFTMAX": lambda each: each.add(Softmax(each.option("Beta")), each.step()),
    "SUM": partial(_reduce, "mean"),
    "TRANSPOSE": _transpose,
    "TRANSPOSE_CONV": _transposed_conv,
}
